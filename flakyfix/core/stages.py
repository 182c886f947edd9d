"""The record that each stage of a tuning returns, in the order of the stages.

They hold no way to run anything, so each can be stored, shown or merged.
"""

import statistics
from dataclasses import dataclass
from enum import Enum, auto

from flakyfix.core.findings import FailureCount, GuardResult, Support, Timing
from flakyfix.core.knobs import Knob, Values
from flakyfix.core.remarks import Refusal, Remark
from flakyfix.core.trials import Case, Outcome, Seeding, may_be_random

# Under this time, runs of the original cost less than the doubts that they remove.
# Over it, the original is run only when a decision needs it.
CHEAP_SECONDS = 1.0


@dataclass(frozen=True)
class Baseline:
    """Runs of the original test, on the first seeds of the baseline."""

    seeding: Seeding
    runs: tuple[Outcome, ...]

    @property
    def failures(self) -> int:
        return sum(not run.passed for run in self.runs)

    @property
    def random(self) -> bool:
        return may_be_random(self.runs)

    @property
    def seconds(self) -> float:
        """The usual time. A run that fails may have stopped early."""
        passing = [run for run in self.runs if run.passed]
        return statistics.median(run.total_seconds for run in passing or self.runs)

    @property
    def longest_seconds(self) -> float:
        """For time limits, which have to hold for a fresh run too."""
        return max(run.total_seconds + run.lazy_import_seconds for run in self.runs)

    @property
    def is_cheap(self) -> bool:
        return self.seconds < CHEAP_SECONDS


@dataclass(frozen=True)
class Effect:
    """What the screen saw when it moved one knob."""

    knob: Knob
    saving: float  # as a share of the time
    shows: bool  # in the values asserted on, or in how the run ends


@dataclass(frozen=True)
class Finalist:
    values: Values
    seconds: float  # predicted, for one run


@dataclass(frozen=True)
class TriedSetting:
    values: Values
    seconds: float
    margin: float | None  # the largest share of an allowance that a run used
    runs: int
    failures: int


@dataclass(frozen=True)
class SearchResult:
    finalists: tuple[Finalist, ...] = ()  # the best first, then ever safer ones
    tried: tuple[TriedSetting, ...] = ()


@dataclass(frozen=True)
class ReachedTest:
    """One test that a change reaches, with the runs made of it outside the guards."""

    case: Case
    values: Values  # the changes that reach it
    baseline: Baseline
    sample: FailureCount  # of the changed test, on seeds that the search never saw
    random: bool

    @property
    def seconds_after(self) -> float:
        """From the sample, which has to have a run."""
        return statistics.median(run.total_seconds for _, run in self.sample.kept)


class Decision(Enum):
    CONFIRMED = auto()
    REJECTED = auto()
    UNCONFIRMED = auto()  # nothing speaks against it, but some evidence is missing


@dataclass(frozen=True)
class Assessment:
    """What the guards found of one candidate."""

    values: Values
    decision: Decision
    tests: tuple[ReachedTest, ...] = ()  # the tuned one first
    results: tuple[GuardResult, ...] = ()
    cause: GuardResult | None = None  # what rejected it, or first lacked evidence
    # The guards for which the budget did not last, by name.
    unfinished: tuple[str, ...] = ()

    def timing_of(self, test: str) -> Timing | None:
        for result in self.results:
            if result.test == test and result.finding.timing:
                return result.finding.timing
        return None

    def count_of(self, test: str) -> FailureCount | None:
        """The runs of the test's confirmation, finished or not."""
        for result in self.results:
            if result.test == test and result.finding.count:
                return result.finding.count
        return None

    @property
    def missing(self) -> list[str]:
        """The guards that have not passed, by name."""
        blocking = [
            result.name
            for result in self.results
            if result.finding.support is not Support.PASSED and result.finding.reason
        ]
        return list(dict.fromkeys([*blocking, *self.unfinished]))


@dataclass(frozen=True)
class Tuning:
    """All that is known of one test, however far its tuning got."""

    case: Case
    baseline: Baseline | None = None
    curing: bool = False
    search: SearchResult = SearchResult()
    assessments: tuple[Assessment, ...] = ()  # in the order tried
    refusal: Refusal | None = None  # None once a change is confirmed
    draft: Assessment | None = None
    needed_budget: float | None = None  # seconds with which a later call can finish
    expected_seconds: float | None = None  # of one run with the change that is quoted
    notes: tuple[Remark, ...] = ()
    known_seconds: float | None = None  # of one run, from the ranking
    spent_seconds: float = 0.0
    searched_on: Case | None = None  # the tightest of the cases that share the knobs

    @property
    def confirmed(self) -> Assessment | None:
        if self.assessments and self.assessments[-1].decision is Decision.CONFIRMED:
            return self.assessments[-1]
        return None


@dataclass(frozen=True)
class Measurement:
    """What `measure` found of one test."""

    case: Case
    baseline: Baseline | None = None
    count: FailureCount | None = None
    refusal: Refusal | None = None
    notes: tuple[Remark, ...] = ()
    replayed_seed: int | None = None


@dataclass(frozen=True)
class Review:
    """What `verify` found of one test."""

    test: str
    decision: Decision
    assessment: Assessment | None = None
    # The edited knobs that reach it, each with its old value if it had one.
    edited: tuple[tuple[Knob, int | float | None], ...] = ()
    refusal: Refusal | None = None
    notes: tuple[Remark, ...] = ()
