"""Frozen records that describe runs, and `Subject`: all that the search and the guards see of a test."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, Protocol

from flakyfix.model import Edit, Values

Stage = Literal["baseline", "search", "guard", "confirm"]
STAGES: tuple[Stage, ...] = ("baseline", "search", "guard", "confirm")
Status = Literal["passed", "failed", "errored", "timed out", "skipped", "faulted"]
# probed: margins are read. traced: branches too. timed: seeds vary, but nothing slows the test.
# committed: a fresh process, the test's own seeds, nothing instrumented.
Mode = Literal["probed", "traced", "timed", "committed"]
Arc = tuple[str, int, int, int]  # path, from line, to line, hits

MANY_WORKERS = 8  # from here on, runs are started before it is sure that they are needed
_SEEDS_PER_STAGE = 10_000_000


def seed_of(master: int, stage: Stage, index: int) -> int:
    """The search shares the baseline's seeds. The guards and the confirmation each have a range of their own."""
    return (3 * master + max(0, STAGES.index(stage) - 1)) * _SEEDS_PER_STAGE + index


@dataclass(frozen=True)
class Case:
    """One collected test."""

    id: str
    function: str  # the id without parameters
    position: int = 0  # among the function's cases; it identifies the case when an edit changes the id
    family: str = ""  # a digest of the ids of all the function's cases
    numbers: tuple[float, ...] = ()  # found in its parameters
    selected: bool = True  # False if -k or -m left it out
    dormant: bool = False  # skipped or expected to fail wherever it runs

    @property
    def path(self) -> str:
        return self.function.partition("::")[0]


@dataclass(frozen=True)
class Seeding:
    held: tuple[str, ...] = ()  # lines whose seeds are not varied; "*" for all
    literals: tuple[int, ...] = ()  # seeds that are varied in the source, as they reach no generator that we know
    instrumented: bool = True  # False for a test that does not survive having its assertions read


@dataclass(frozen=True)
class Trial:
    case: Case
    edits: tuple[Edit, ...]
    seed: int
    stage: Stage
    limit: float  # seconds
    mode: Mode = "probed"
    seeding: Seeding = Seeding()


@dataclass(frozen=True)
class Check:
    """The nearest that one assertion came to its bound in one run."""

    id: str
    value: float
    bound: float
    upper: bool = True
    where: str = ""
    text: str = ""
    role: str = ""  # "statistic" for a p-value or test statistic, "distance" for an error

    @property
    def slack(self) -> float:
        return self.bound - self.value if self.upper else self.value - self.bound


@dataclass(frozen=True)
class Outcome:
    status: Status
    seconds: float
    error: str = ""
    checks: tuple[Check, ...] = ()
    reached: dict[str, str] = field(default_factory=dict)  # id -> place and text, of each assertion that ran
    fingerprint: int = 0  # of the values that were asserted on
    drawn: bool = False  # whether a varied generator was used
    seed_sites: tuple[str, ...] = ()
    unused_seeds: tuple[int, ...] = ()
    arcs: tuple[Arc, ...] = ()
    host: str = ""  # times compare only within one
    repeats: dict[str, int] = field(default_factory=dict)  # id -> how often, of each assertion that ran more than once

    @property
    def passed(self) -> bool:
        return self.status == "passed"


@dataclass(frozen=True)
class Request:
    values: Values | None  # None is the original test
    stage: Stage
    index: int  # of the seed, within the stage
    mode: Mode = "probed"
    fault: Edit | None = None
    limit: float | None = None
    shared_seed: bool = False  # take the baseline's seed of this index, to compare run by run


class Pending(Protocol):
    def result(self) -> list[Outcome]: ...
    def cancel(self) -> None: ...


@dataclass(frozen=True)
class Subject:
    id: str
    submit: Callable[[Sequence[Request]], Pending]  # one worker runs the requests in turn
    width: int = 1  # runs at a time
    _early: dict[str, Pending] = field(default_factory=dict)

    @contextmanager
    def starting(self, groups: Iterable[Sequence[Request]]) -> Iterator[None]:
        """Give idle workers runs that will probably be asked for within the block."""
        try:
            self._early.update((repr(list(group)), self.submit(group)) for group in groups)
            yield
        finally:
            while self._early:
                self._early.popitem()[1].cancel()

    def _pending(self, group: Sequence[Request]) -> Pending:
        early = self._early.pop(repr(list(group)), None) if self._early else None
        return early or self.submit(group)

    def groups(self, groups: Iterable[Sequence[Request]]) -> Generator[list[Outcome], None, None]:
        """Results in order, with enough queued to keep every worker busy. Closing it cancels the rest."""
        waiting = iter(groups)
        queue: deque[Pending] = deque()
        try:
            queue.extend(map(self._pending, islice(waiting, 4 * self.width)))
            while queue:
                outcomes = queue[0].result()
                queue.popleft()
                queue.extend(map(self._pending, islice(waiting, 1)))
                yield outcomes
        finally:
            for pending in reversed(queue):
                pending.cancel()

    def run(self, requests: Iterable[Request], until: Callable[[Outcome], bool] = lambda _: False) -> list[Outcome]:
        """Outcomes in order, up to and including the first that satisfies `until`."""
        outcomes = []
        results = self.groups([request] for request in requests)
        try:
            for (outcome,) in results:
                outcomes.append(outcome)
                if until(outcome):
                    break
        finally:
            results.close()
        return outcomes


def failed(outcome: Outcome) -> bool:
    return not outcome.passed


def shows_randomness(outcomes: Sequence[Outcome]) -> bool:
    return any(run.drawn for run in outcomes) or len({(run.status, run.fingerprint) for run in outcomes}) > 1
