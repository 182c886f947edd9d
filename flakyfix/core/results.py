"""What `tune`, `measure` and `verify` found.

These records are the JSON output, and all that reports are made from.
"""

import json
from dataclasses import asdict, dataclass, field
from typing import Literal

from flakyfix.core.knobs import Kind, Number

SCHEMA = 1

# tune: the first five. measure: measured. verify: accepted, rejected or unconfirmed.
Verdict = Literal[
    "faster",
    "stabilised",
    "unchanged",
    "unconfirmed",
    "refused",
    "measured",
    "accepted",
    "rejected",
]
GuardOutcome = Literal["passed", "failed", "no-evidence"]


@dataclass(frozen=True)
class Change:
    path: str
    line: int
    name: str
    # None when `verify` meets a number that had no counterpart before.
    old: Number | None
    new: Number
    kind: Kind = "work"
    # The edit adds a keyword, slice, local or column, for this test alone.
    narrowed: bool = False


@dataclass(frozen=True)
class Spread:
    """One assertion over many seeds.

    The worst value of each run, and the bound that it was held to.
    """

    values: list[float]
    bounds: list[float]
    used: float  # the largest share of its allowance in `values`; above 1 is a failure
    # Runs whose value was not finite, which JSON cannot hold. `values` leaves them out.
    nans: int = 0
    infinities: int = 0


@dataclass(frozen=True)
class Assertion:
    where: str  # path:line
    text: str
    side: Literal["upper", "lower"]  # "upper": the value has to stay under the bound
    before: Spread | None = None
    after: Spread | None = None


@dataclass(frozen=True)
class Candidate:
    """A setting that the search ran.

    `margin` is the share of the allowance used by its worst run, if any was read.
    """

    values: dict[str, Number]
    seconds: float
    margin: float | None
    runs: int
    failures: int
    chosen: bool = False


@dataclass(frozen=True)
class Guard:
    """One check of the promise on one test."""

    name: str  # as in docs/promise.md
    part: int  # of the promise, 1 to 4
    test: str
    passed: bool
    detail: str  # such as "caught 11 of 12 before, 11 of 12 after"
    # `passed` is true only for "passed". Reports of 0.1.0 lack this field.
    outcome: GuardOutcome | None = None

    def __post_init__(self) -> None:
        if self.outcome is None:
            object.__setattr__(self, "outcome", "passed" if self.passed else "failed")


@dataclass(frozen=True)
class Confirmation:
    """The failure count of one reached test.

    `flake_bound` is None for a test that shows no randomness.
    """

    test: str
    runs: int
    failures: int
    flake_bound: float | None
    # Under --quick, the cases of its function that share `runs` and `flake_bound`.
    pooled_cases: int = 1
    own_runs: int | None = None  # this case's part of pooled runs


@dataclass(frozen=True)
class Draft:
    """A change against which nothing speaks yet, with its proof unfinished."""

    speedup: float | None
    runs: int  # on new seeds, none of them failed
    flake_bound: float | None  # what those runs support; None if they support none
    changes: list[Change]
    missing: list[str]  # the guards that have not passed, by name
    # The command that finishes the proof. Empty if more time would not help.
    finish: str = ""
    needed_budget: float | None = None  # the seconds that `finish` asks for


@dataclass(frozen=True)
class Replay:
    seed: int
    command: str
    message: str


@dataclass(frozen=True)
class TestResult:
    __test__ = False

    id: str
    verdict: Verdict
    reason: str | None = None  # a value of `Reason`
    # The reason as a sentence, with what was seen; may hold several lines of the test's
    # own error.
    message: str = ""
    remedy: str = ""
    speedup: float | None = None  # under 1 for a cure that adds work
    # Exact and one-sided, for `failures` out of `runs`. A confirmed change's uses its
    # attempt's share of the 5%.
    flake_bound: float | None = None
    changes: list[Change] = field(default_factory=list)
    runs: int = 0  # of the changed test if there is a change, else of the original
    failures: int = 0
    flake_interval: tuple[float, float] | None = None  # exact two-sided 95% interval
    # False: the test shows no randomness, so it has no failure bound.
    random: bool = True
    seconds: float | None = None  # one run of the original
    seconds_after: float | None = None
    baseline_runs: int = 0
    baseline_failures: int = 0
    assertions: list[Assertion] = field(default_factory=list)
    candidates: list[Candidate] = field(default_factory=list)
    guards: list[Guard] = field(default_factory=list)
    # Every test that the changes reach.
    confirmations: list[Confirmation] = field(default_factory=list)
    replays: list[Replay] = field(default_factory=list)
    # Held seeds, steps back, knobs left alone.
    notes: list[str] = field(default_factory=list)
    diff: str = ""  # of this test's changes, for display
    tuning_seconds: float = 0.0
    checks_little: bool = False  # it was not seen to catch an injected fault
    unvaried: list[str] = field(default_factory=list)  # seeds that we could not vary
    draft: Draft | None = None  # only with the verdict "unconfirmed"
    # What `message` says after its sentence, with each error cut to one line.
    detail: str = ""
    cautions: list[str] = field(default_factory=list)  # the notes that a reviewer needs
    # The parts of `seconds` and `seconds_after` that a run of the suite spends once.
    shared_seconds: float = 0.0
    shared_seconds_after: float = 0.0


@dataclass(frozen=True)
class Cost:
    """What this call spent.

    Runs answered from the store count only in `reused_runs`.
    """

    cpu_seconds: float = 0.0
    # By stage: baseline, search, guard, confirm.
    runs: dict[str, int] = field(default_factory=dict)
    stage_cpu_seconds: dict[str, float] = field(default_factory=dict)
    reused_runs: int = 0
    wall_seconds: float = 0.0


@dataclass(frozen=True)
class Report:
    schema: int = SCHEMA
    tool: str = "flakyfix"
    command: Literal["tune", "measure", "verify"] = "tune"
    patch: str | None = None  # the file written, or the file verified
    applied: bool = False
    tests: list[TestResult] = field(default_factory=list)
    cost: Cost = field(default_factory=Cost)
    # For display; bytes that are not UTF-8 are replaced, so only the patch file is fit
    # to apply.
    diff: str = ""
    # Chance that any confirmed test fails in one run of the suite, at most.
    any_failure_bound: float | None = None
    # Per run of the suite; negative when cures cost more than cuts save.
    seconds_saved: float | None = None
    # Runs of the suite after which the tuning's CPU time is paid back.
    payback_runs: int | None = None
    max_flake: float = 0.01
    headroom: float = 1.5
    environment: dict[str, str] = field(default_factory=dict)
    repeat: str = ""  # the shell command that repeats this
    notes: list[str] = field(default_factory=list)
    draft_patch: str | None = None  # the file that holds the drafts
    draft_diff: str = ""  # for display, as `diff` is
    quick: bool = False  # `max_flake` is pooled over the cases of each test function

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2, allow_nan=False)
