"""What crosses between the runner and a worker, which may be on another machine."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Protocol, TypeVar

from flakyfix.core.edits import Edit
from flakyfix.core.profiles import Observation, Profile
from flakyfix.core.trials import Case, Outcome, Trial

T = TypeVar("T")


class Cancelled(Exception):
    """Nobody waits for this work any more."""


class Warmth(IntEnum):
    """How much is done once, before forking, rather than in every run."""

    FRESH = 0
    PACKAGES = 1  # installed packages are imported
    LIBRARY = 2  # the project's library too
    COLLECTED = 3  # pytest has collected the test too


@dataclass(frozen=True)
class Warming:
    """How the runs of one test function start. A fresh run tells what goes in here."""

    warmth: Warmth = Warmth.FRESH
    packages: tuple[str, ...] = ()  # installed modules to import ahead
    library: tuple[str, ...] = ()  # the project's modules to import ahead
    uses_hashes: bool = False  # the project's code may depend on the hash seed
    # The test may depend on it, and its assertions show no value that would tell. It
    # then counts as random, with the hash seed as what it draws.
    draws_hash_seed: bool = False


@dataclass(frozen=True)
class Layout:
    """How the project is run, the same for every worker."""

    checkout: str
    cwd: str  # relative to the repository
    packages: dict[str, str]  # importable name -> its file in the repository
    test_code: frozenset[str]
    pytest_args: tuple[str, ...]
    hash_seed: str | None  # the user's PYTHONHASHSEED
    max_memory: int | None  # in MiB


@dataclass(frozen=True)
class Job:
    """A trial, and how to run it."""

    trial: Trial
    warming: Warming = Warming()
    learn: bool = False  # report what was imported
    observe: bool = False  # report where the time goes, and what the test calls
    alone: bool = False  # nothing else runs, so it may take all the memory
    hash_seed: int | None = None  # for a fresh run, in place of its seed's own
    # Trials of the same file that the same process runs afterwards.
    followers: tuple[Trial, ...] = ()


@dataclass(frozen=True)
class Done:
    """What became of a job."""

    outcome: Outcome
    warmth: Warmth = Warmth.FRESH  # as it was used, which may be less than was asked
    # Lower than the highest if the test can never be forked from a warmer process.
    max_warmth: Warmth = Warmth.COLLECTED
    hash_seed: int | None = None
    cpu_seconds: float = 0.0
    stuck: bool = False  # it timed out while using almost no CPU
    learnt: Warming | None = None
    observation: Observation | None = None
    follower_outcomes: tuple[Outcome, ...] = ()  # empty if they gave no result


@dataclass(frozen=True)
class TimedRun:
    """Cases to time in one process."""

    ids: frozenset[str]
    limit: float  # seconds for each. One that is stopped gets an infinite time.
    # A worker of this machine fills it in as it goes, so progress can be read from it.
    seconds: dict[str, float] = field(default_factory=dict)
    profiles: dict[str, Profile] = field(default_factory=dict)  # of slow functions


@dataclass(frozen=True)
class Collection:
    """What pytest found."""

    cases: list[Case]
    errors: list[str]
    skipped: list[str]  # why whole files were skipped
    seconds: dict[str, float]  # by id, for the cases that were timed
    stop_output: str | None = None  # what pytest printed, if it stopped early
    learnt: Warming | None = None  # from the imports, if it had only a few files
    profiles: dict[str, Profile] = field(default_factory=dict)  # as in `TimedRun`


@dataclass(frozen=True)
class ProbeTask:
    """A call of `run(request, loader)` in one of the probe's modules."""

    module: str
    request: dict[str, Any]
    edits: tuple[Edit, ...]
    limit: float  # seconds


class Executor(Protocol):
    """What a worker can be asked. Each result comes with the CPU time that it took."""

    def run(self, job: Job) -> Done: ...
    def run_task(self, task: ProbeTask) -> tuple[dict[str, Any] | None, float]: ...
    def collect(
        self, targets: Sequence[str], timed: TimedRun | None
    ) -> tuple[Collection, float]: ...


class Backend(Protocol):
    """The workers of this machine, or those of a cluster."""

    width: int  # runs at a time
    backlog: int  # further runs to hand over early, to hide the way there and back

    def use(
        self, work: Callable[[Executor], T], cancel: threading.Event, path: str = ""
    ) -> T:
        """Call `work`, which has to be picklable, with a worker that is free.

        One that has last run the test file `path` is likely to be warm for it.
        """

    def close(self) -> None: ...
