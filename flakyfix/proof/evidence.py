"""What a guard is given: one test, one change, and ways to observe both."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, Protocol, TypeVar

from flakyfix.config.settings import Settings
from flakyfix.core.findings import Finding
from flakyfix.core.knobs import Knob, Values
from flakyfix.core.named_bugs import NamedBug
from flakyfix.core.stages import Baseline
from flakyfix.core.subject import Request, RunSeries, Subject
from flakyfix.core.trials import Arc, Case, Outcome, may_be_random
from flakyfix.proof.baseline import original

# The original does a thing "always" if it does so on this many seeds out of as many.
ALWAYS = 5
# Where each use of the guards' seeds starts. They are apart, so that no run that one
# guard has seen pass is counted again by another.
TRACE_SEEDS = 100
FAULT_SEEDS = 200
SAMPLE_SEEDS = 500
HEADROOM_SEEDS = 1000
TIMING_SEEDS = 2000
CHEAPER_CURE_SEEDS = 3000
_SEEDS_PER_ATTEMPT = 200_000  # more than one attempt at the strictest limit takes

# A faulty run that takes several times as long has stopped converging.
_FAULT_LIMIT_FACTOR = 3
_FAULT_LIMIT_EXTRA = 2.0  # seconds, so that a pause of the machine ends no quick run


def seeds_of(attempt: int) -> range:
    """The indices of the confirmation's seeds that are kept for one attempt."""
    return range(attempt * _SEEDS_PER_ATTEMPT, (attempt + 1) * _SEEDS_PER_ATTEMPT)


class Attempts(Protocol):
    """The confidence ledger, as it concerns one candidate for one test."""

    def peek(self) -> int:
        """The number that the attempt has or would get. This spends nothing."""

    def spend(self, executed: Iterable[tuple[str, int]], look: int) -> int:
        """Take a share of the 5%. Each further `look` at a count takes another."""

    def failing_indices(self) -> list[int]:
        """Recorded failures, by the confirmation's numbering of seeds."""


@dataclass(frozen=True)
class Pooling:
    """Under --quick, the cases of one test function share a failure bound."""

    cases: int
    # The case nearest to failing, which gets the most runs. None for that case itself.
    tightest: "Evidence | None" = None


@dataclass(frozen=True)
class Evidence:
    """Runs are made when a guard asks for them. Asking again costs nothing."""

    case: Case
    subject: Subject
    baseline: Baseline
    values: Values  # the whole change
    knobs: Sequence[Knob]  # those that reach this test, changed or not
    settings: Settings
    attempts: Attempts
    read: Callable[[str], bytes]  # a file of the project
    named_bug: Callable[[], NamedBug | None]
    sample_size: int
    pooling: Pooling | None = None
    must_save: bool = False
    is_sibling: bool = False  # it is reached, but is not the test that is tuned
    # Someone else's change gets the letter of the promise. Our own has to clear it.
    reviewing: bool = False
    seeks_cheaper_cure: bool = False  # if this one misses a fault
    on_run: Callable[[int, int], None] = lambda done, needed: None

    @cached_property
    def original(self) -> RunSeries:
        return RunSeries(self.subject, original, self.baseline.runs)

    @cached_property
    def changed(self) -> RunSeries:
        """The changed test, on seeds that the search never saw."""
        return RunSeries(
            self.subject, lambda at: Request(self.values, "guard", SAMPLE_SEEDS + at)
        )

    @cached_property
    def draft_runs(self) -> RunSeries:
        """The first runs of the confirmation, as far as they are made ahead of it."""

        def request(at: int) -> Request:
            return Request(self.values, "confirm", seeds_of(self.attempts.peek())[at])

        return RunSeries(self.subject, request)

    @cached_property
    def original_traces(self) -> RunSeries:
        return self._traces(None)

    @cached_property
    def changed_traces(self) -> RunSeries:
        return self._traces(self.values)

    def sample(self) -> list[Outcome]:
        return self.changed.at_least(self.sample_size)

    def covered(self) -> tuple[Arc, ...]:
        """The steps that the original takes in the project's code."""
        return self.original_traces.first(1)[0].arcs

    @property
    def own_values(self) -> Values:
        """The part of the change that reaches this test."""
        return {k: value for k, value in self.values.items() if k in self.knobs}

    @property
    def random(self) -> bool:
        return self.baseline.random or may_be_random(self.changed.runs)

    @property
    def tightest(self) -> "Evidence | None":
        """The case that stands for this one in the dearer guards, if there is one."""
        return self.pooling.tightest if self.pooling else None

    @property
    def fault_limit(self) -> float:
        """Seconds for a run with an injected fault."""
        seconds = [run.total_seconds for run in self.changed.runs]
        longest = max([self.baseline.seconds, *seconds])
        return _FAULT_LIMIT_FACTOR * longest + _FAULT_LIMIT_EXTRA

    def _traces(self, values: Values | None) -> RunSeries:
        return RunSeries(
            self.subject,
            lambda at: Request(values, "guard", TRACE_SEEDS + at, "traced"),
        )


Given = TypeVar("Given")


@dataclass(frozen=True)
class Guard(Generic[Given]):
    name: str  # as in the JSON
    part: int  # of the promise
    # Returns None where the guard does not apply.
    check: Callable[[Given], Finding | None]
    # The runs that it will probably ask for, to be started by idle workers.
    likely_runs: Callable[[Given], Iterable[Sequence[Request]]] = lambda given: ()
