"""What crosses between the runner and a worker, which may be on another machine."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Protocol, TypeVar

from flakyfix.core.trials import Outcome, Trial

if TYPE_CHECKING:
    from flakyfix.run.worker import Worker

T = TypeVar("T")


class Warmth(IntEnum):
    """How much is done once, before forking, rather than in every run."""

    FRESH = 0
    PACKAGES = 1  # installed packages are imported
    LIBRARY = 2  # the project's library too
    COLLECTED = 3  # pytest has collected the test too


@dataclass(frozen=True)
class Warming:
    warmth: Warmth = Warmth.FRESH
    packages: tuple[str, ...] = ()  # modules to import ahead, learnt from a fresh run
    library: tuple[str, ...] = ()


@dataclass(frozen=True)
class Layout:
    """How the project is run, the same for every worker."""

    checkout: str
    cwd: str  # relative to the repository
    packages: dict[str, str]  # importable name -> its file in the repository
    test_code: frozenset[str]
    pytest_args: tuple[str, ...]
    hash_seed: str | None
    max_memory: int | None


@dataclass(frozen=True)
class Job:
    trial: Trial
    warming: Warming = Warming()
    learn: bool = False  # report what was imported
    alone: bool = False  # nothing else runs, so it may take all the memory


@dataclass(frozen=True)
class Done:
    outcome: Outcome
    cpu_seconds: float
    warming: Warming  # as it was used, or as it was learnt
    stuck: bool = False


class Backend(Protocol):
    width: int  # runs at a time
    backlog: int  # further runs to hand over early, to hide the way there and back

    def use(self, task: "Callable[[Worker], T]", cancel: threading.Event) -> T: ...
    def close(self) -> None: ...
