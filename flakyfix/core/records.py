"""What is known of the original tests, of a change, and of a whole call.

These records hold no way to run anything, so each can be stored, shown or merged.
"""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from flakyfix.core.findings import FailureCount, GuardResult, Support, Timing
from flakyfix.core.knobs import Knob, Number, Values
from flakyfix.core.remarks import Refusal, Remark
from flakyfix.core.trials import Case, Mode, Outcome, Seeding, Trial, may_be_random

# Under this time, runs of the original cost less than the doubts that they remove.
CHEAP_SECONDS = 1.0


@dataclass(frozen=True)
class Baseline:
    """The original test: one look at it as committed, and any runs on other seeds."""

    look: Outcome
    seeding: Seeding = field(default_factory=Seeding)  # for runs on other seeds
    runs: tuple[Outcome, ...] = ()  # on the first seeds of the baseline
    failing_seeds: frozenset[int] = frozenset()  # of later stages
    look_index: int = 0  # of the look's seed; a flaky test may pass only on a later one
    tracing: Mode = "traced"  # of its traced runs; "probed" if it bears no tracing
    untraced_seconds: float | None = None  # on the look's seed

    @property
    def failures(self) -> int:
        return sum(not run.passed for run in self.runs)

    @property
    def fails_at_times(self) -> bool:
        return bool(self.failures or self.failing_seeds or self.look_index)

    @property
    def seeds_itself(self) -> bool:
        """Whether every run in its project's CI draws the same numbers."""
        look = self.look
        return bool(look.seed_sites or look.unused_seeds) and not look.drawn

    @property
    def random(self) -> bool:
        return may_be_random(self.runs or [self.look])

    @property
    def seconds(self) -> float:
        """The usual time. A run that fails may have stopped early."""
        if self.untraced_seconds is not None:
            return self.untraced_seconds
        passing = [run for run in self.runs if run.passed] or [self.look]
        return statistics.median(run.total_seconds for run in passing)

    @property
    def is_cheap(self) -> bool:
        return self.seconds < CHEAP_SECONDS


@dataclass(frozen=True)
class Attempt:
    """A confirmation's entry in the ledger, which an export has to name."""

    number: int
    test: str  # a case's id, or a function's where its cases share one bound
    trial: Trial  # the confirming run on the seed of index 0
    is_tightest: bool


@dataclass(frozen=True)
class ReachedTest:
    """One test that a change reaches."""

    case: Case
    values: Values  # the changes that reach it
    baseline: Baseline
    sample: FailureCount  # of the changed test, before the confirmation
    is_random: bool
    attempt: Attempt | None  # None if it gets no failure bound


class Decision(Enum):
    CONFIRMED = auto()
    REFUSED = auto()
    DRAFT = auto()  # nothing speaks against it, but some evidence is missing


@dataclass(frozen=True)
class Proof:
    """What the guards found of one change."""

    values: Values
    tests: tuple[ReachedTest, ...] = ()  # the tuned one first
    results: tuple[GuardResult, ...] = ()
    unfinished: tuple[str, ...] = ()  # the guards that were not applied to the end
    # The earlier changes that its tests ran with.
    base: Values = field(default_factory=dict)

    @property
    def cause(self) -> GuardResult | None:
        """What refuses the change, or else what first lacked evidence."""
        for support in (Support.FAILED, Support.NO_EVIDENCE):
            for result in self.results:
                if result.finding.support is support:
                    return result
        return None

    @property
    def decision(self) -> Decision:
        """No evidence is never a pass."""
        cause = self.cause
        if cause and cause.finding.support is Support.FAILED:
            return Decision.REFUSED
        return Decision.DRAFT if cause or self.unfinished else Decision.CONFIRMED

    @property
    def missing(self) -> list[str]:
        """The guards that have not passed, by name."""
        open_results = [r for r in self.results if r.finding.reason]
        return list(dict.fromkeys([*(r.name for r in open_results), *self.unfinished]))

    def timing_of(self, test: str) -> Timing | None:
        timings = (r.finding.timing for r in self.results if r.test == test)
        return next(filter(None, timings), None)

    def count_of(self, test: str) -> FailureCount | None:
        """The runs of the test's confirmation, finished or not."""
        counts = (r.finding.count for r in self.results if r.test == test)
        return next(filter(None, counts), None)


@dataclass(frozen=True)
class TriedSetting:
    values: Values
    seconds: float  # of all the tests of its unit
    margin: float | None  # the largest share of an allowance that a run used
    runs: int
    failures: int


@dataclass(frozen=True, eq=False)
class Tuning:
    """What came of some numbers and their tests, however far the tuning got."""

    cases: tuple[Case, ...]  # that were asked for; the result speaks of the first
    refusal: Refusal | None = None  # why there is no change, if there is no `proof`
    proof: Proof | None = None  # of a confirmed change or a draft
    is_cure: bool = False
    tried: tuple[TriedSetting, ...] = ()
    # What spoke against settings. The last is what `refusal` rests on, if any does.
    rejections: tuple[tuple[Values, GuardResult], ...] = ()
    attempts: tuple[Attempt, ...] = ()  # of all its confirmations, failed ones too
    savings: Mapping[Case, float] = field(default_factory=dict)  # seen in the search
    notes: tuple[Remark, ...] = ()
    seconds_to_finish: float | None = None  # wall time that a draft's proof still needs
    spent_seconds: float = 0.0

    @property
    def case(self) -> Case:
        return self.cases[0]

    @property
    def confirmed(self) -> Proof | None:
        is_confirmed = self.proof and self.proof.decision is Decision.CONFIRMED
        return self.proof if is_confirmed else None

    @property
    def draft(self) -> Proof | None:
        return None if self.confirmed else self.proof


@dataclass(frozen=True)
class SuiteTuning:
    """All that a call of `tune` has found so far."""

    cases: Sequence[Case]  # in the order chosen
    tunings: Sequence[Tuning]  # in the order in which they ended
    changes: Sequence[Tuning]  # those that make the patch, and then those of the draft
    seconds: Mapping[str, float]  # of one run of each original, by id, where known
    notes: tuple[Remark, ...] = ()

    @property
    def accepted(self) -> Values:
        return joined(tuning.confirmed for tuning in self.changes)

    @property
    def drafted(self) -> Values:
        return joined(tuning.draft for tuning in self.changes)


def joined(proofs: Iterable[Proof | None]) -> dict[Knob, Number]:
    return {k: v for proof in proofs if proof for k, v in proof.values.items()}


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
    proof: Proof = field(default_factory=lambda: Proof({}))
    # The edited knobs that reach it, each with its old value if it had one.
    edited: tuple[tuple[Knob, Number | None], ...] = ()
    obstacle: Refusal | None = None  # why the guards could not be applied
    notes: tuple[Remark, ...] = ()

    @property
    def decision(self) -> Decision:
        decision = self.proof.decision
        return (
            Decision.DRAFT
            if self.obstacle and decision is Decision.CONFIRMED
            else decision
        )


@dataclass(frozen=True)
class Verification:
    reviews: tuple[Review, ...] = ()
    diff: bytes = b""
    notes: tuple[Remark, ...] = ()
