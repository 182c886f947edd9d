"""What goes into one run of a test, and what comes out of it."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol, TypeVar

from flakyfix.core.check_forms import has_fixed_relative_bound
from flakyfix.core.edits import Edit

_Key = TypeVar("_Key", bound=Hashable)

Stage = Literal["baseline", "search", "guard", "confirm"]
STAGES: tuple[Stage, ...] = ("baseline", "search", "guard", "confirm")
# "failed" is an assertion, "errored" any other exception, and "faulted" the machine.
Status = Literal["passed", "failed", "errored", "timed out", "skipped", "faulted"]
# probed:    seeds vary, and assertions report their operands.
# traced:    as probed, and the branches taken are recorded too.
# stepped:   as traced, but by a slow tracer, for code that bears no counters.
# timed:     seeds vary, but nothing slows the test.
# committed: a fresh process, the test's own seeds, nothing instrumented.
Mode = Literal["probed", "traced", "stepped", "timed", "committed"]
Arc = tuple[str, int, int, int]  # path, from line, to line, hits
# Where a run may get random numbers that we can neither see nor vary.
HiddenSource = Literal["child-process", "entropy", "compiled-code", "device"]

KEPT_RUNS = (
    400  # for a report; further ones are only counted, so that memory stays flat
)
# More than all attempts at the strictest --max-flake can use.
_SEEDS_PER_STAGE = 10_000_000
_STAGE_RANGES = 3  # of seeds, for each master seed


def seed_of(master: int, stage: Stage, index: int) -> int:
    """The search shares the baseline's seeds. The other stages have their own."""
    ranges = {"baseline": 0, "search": 0, "guard": 1, "confirm": 2}
    return (_STAGE_RANGES * master + ranges[stage]) * _SEEDS_PER_STAGE + index


@dataclass(frozen=True)
class Span:
    """A stretch of source. All count from 1, and columns are in characters."""

    first_line: int
    first_column: int
    last_line: int
    last_column: int

    def holds(self, line: int, column: int) -> bool:
        first = self.first_line, self.first_column
        return first <= (line, column) <= (self.last_line, self.last_column)


@dataclass(frozen=True)
class Case:
    """One collected test."""

    id: str
    function: str  # the id without parameters
    # Among the function's cases. It identifies the case when an edit changes the id.
    position: int = 0
    family: str = ""  # a digest of the ids of all the function's cases
    numbers: tuple[float, ...] = ()  # found in its parameters
    selected: bool = True  # False if -k or -m left it out
    dormant: bool = False  # skipped or expected to fail wherever it runs
    # The code of its own file that its parameters keep it from using.
    unused: tuple[Span, ...] = field(default=(), compare=False, repr=False)
    # Where pytest would run it. That order sets each shared fixture up least often.
    order: int = field(default=0, compare=False, repr=False)

    @property
    def path(self) -> str:
        return self.function.partition("::")[0]


def grouped(
    cases: Iterable[Case], key: Callable[[Case], _Key]
) -> dict[_Key, list[Case]]:
    """The groups, and the cases in each, keep the order of `cases`."""
    groups: dict[_Key, list[Case]] = {}
    for case in cases:
        groups.setdefault(key(case), []).append(case)
    return groups


@dataclass(frozen=True)
class Seeding:
    """How much of a test is varied and observed."""

    held: tuple[str, ...] = ()  # lines whose seeds are not varied; "*" for all
    # Seeds that are varied in the source, as they reach no generator that we know.
    literals: tuple[int, ...] = ()
    # False for a test that does not survive having its assertions read.
    instrumented: bool = True


# The test's own seeds stay as they are. Only an unseeded generator gets one.
OWN_SEEDS = ("*",)


class Wrap(NamedTuple):
    """A fault in what one call in test code returns."""

    path: str
    callee: str
    ordinal: int  # among the file's calls of that callee, which no edit changes
    operation: str  # a function of probe/faults.py
    amount: float


@dataclass(frozen=True)
class Trial:
    case: Case
    edits: tuple[Edit, ...]
    seed: int
    stage: Stage
    limit: float  # seconds
    mode: Mode = "probed"
    seeding: Seeding = Seeding()
    # Edits inside functions of the library, which are switched on in the run's own
    # process. Unlike `edits`, they cost no new import.
    faults: tuple[Edit, ...] = ()
    wraps: tuple[Wrap, ...] = ()

    @property
    def has_faults(self) -> bool:
        return bool(self.faults or self.wraps)

    @property
    def is_on_confirming_seed(self) -> bool:
        return self.seed % (_STAGE_RANGES * _SEEDS_PER_STAGE) >= seed_of(
            0, "confirm", 0
        )

    @property
    def uses_compilation_cache(self) -> bool:
        """A run whose time is compared with another's has to compile for itself.

        Besides the timed runs, those are the runs on the seed of the original's first.
        """
        is_on_first_seed = self.seed % (_STAGE_RANGES * _SEEDS_PER_STAGE) == 0
        return self.mode not in ("timed", "committed") and not is_on_first_seed


@dataclass(frozen=True)
class Check:
    """The nearest that one comparison came to its bound in one run."""

    id: str
    value: float  # may be NaN or infinite, as the test's own value may
    bound: float
    upper: bool = True  # whether the value has to stay under the bound
    where: str = ""
    text: str = ""
    # "statistic" for a p-value or test statistic, "distance" for an error.
    role: str = ""
    # The relative and the absolute tolerance, where the bound is made from them and
    # from the expected value.
    rule: tuple[float, float] | None = None
    loosest: float | None = (
        None  # of its bounds in this run, as a loop may give several
    )

    @property
    def is_relative(self) -> bool:
        """Whether the bound is a share of the expected value, which may be random."""
        if self.bound <= 0 or not self.upper:
            return False
        return self.rule is not None or has_fixed_relative_bound(self.text)

    @property
    def slack(self) -> float:
        """The distance to the bound, negative beyond it. It is always finite.

        Under a relative tolerance it is a share of the bound.
        """
        distance = self.bound - self.value if self.upper else self.value - self.bound
        if self.is_relative:
            distance /= self.bound
        if distance != distance:
            return -_LARGEST_SLACK
        return max(-_LARGEST_SLACK, min(_LARGEST_SLACK, distance))


# Beyond any real tolerance, and still safe to square and sum.
_LARGEST_SLACK = 1e30


@dataclass(frozen=True)
class Outcome:
    status: Status
    seconds: float  # set-up, call and teardown
    error: str = ""
    checks: tuple[Check, ...] = ()
    # By id, the place and text of each assertion that ran.
    reached: dict[str, str] = field(default_factory=dict)
    fingerprint: int = 0  # of the values that were asserted on
    drawn: bool = False  # whether a generator was seen to give this run its own numbers
    seed_sites: tuple[str, ...] = ()
    unused_seeds: tuple[int, ...] = ()
    arcs: tuple[Arc, ...] = ()
    host: str = ""  # times compare only within one
    # By id, how often each assertion ran, if more than once.
    repeats: dict[str, int] = field(default_factory=dict)
    # The ids of the assertions that ran and may hold a bound that was not read.
    unread: tuple[str, ...] = ()
    failed_at: str = ""  # the id of the assertion that failed the run, if one did
    hidden: tuple[HiddenSource, ...] = ()
    # Seeds that stayed the same although they should vary, each as a short phrase.
    unvaried: tuple[str, ...] = ()
    trace_broken: bool = False  # `arcs` may be incomplete
    # `path:line`, whether that line divides or only compares, and its whole numbers.
    operands: tuple[tuple[str, bool, dict[str, int]], ...] = ()
    lengths: tuple[int, ...] = ()  # of the data that the project's functions were given
    warnings: tuple[str, ...] = ()
    # By fixture, the part of `seconds` that other tests of a suite would share.
    shared_seconds: dict[str, float] = field(default_factory=dict)
    # Spent on importing the project's test code. It is no part of `seconds`.
    import_seconds: float = 0.0
    # Spent waiting for a core on a busy machine. Nor is this a part of `seconds`.
    waited_seconds: float = 0.0
    # Of a function's first run: spent on imports that warm runs have done ahead.
    lazy_import_seconds: float = 0.0

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    @property
    def total_seconds(self) -> float:
        """Work that a test's module does when it is imported counts too."""
        return self.seconds + self.import_seconds


@dataclass(frozen=True)
class FilesOutcome:
    """One run of whole test files, as committed, in one fresh pytest."""

    # By case id, in the order run. An xfail is "skipped"; a strict xpass is "failed".
    statuses: dict[str, Status]
    errors: dict[str, str]  # by case id, or by path for a file that was not collected
    finished: bool  # False if it timed out or pytest died
    seconds: float
    left_out: int = 0  # tests, by a run with a focus


@dataclass(frozen=True)
class ObservedReach:
    """The tests that were seen to use a knob's value."""

    cases: tuple[Case, ...]
    finished: bool  # False if some test could not be observed


class Pending(Protocol):
    """Runs that have been handed to a worker."""

    def result(self) -> list[Outcome]: ...
    def cancel(self) -> None: ...


def failed(outcome: Outcome) -> bool:
    return not outcome.passed


def passed(outcome: Outcome) -> bool:
    return outcome.passed


def suite_seconds(runs: Mapping[Case, Outcome]) -> float:
    """The time of some tests together. Shared set-up and imports count once."""
    own = sum(run.seconds - sum(run.shared_seconds.values()) for run in runs.values())
    once = {case.path: run.import_seconds for case, run in runs.items()}
    for run in runs.values():
        once.update(run.shared_seconds)
    return own + sum(once.values())


def shows_randomness(outcomes: Sequence[Outcome]) -> bool:
    """Whether runs of one setting were seen to differ, or to draw their own numbers."""
    if any(run.drawn for run in outcomes):
        return True
    return len({(run.status, run.fingerprint) for run in outcomes}) > 1


def may_be_random(outcomes: Sequence[Outcome]) -> bool:
    """False only with evidence: nothing differed, and nothing was out of sight."""
    unseen = any(run.hidden or run.unvaried for run in outcomes)
    return unseen or shows_randomness(outcomes)


@dataclass(frozen=True)
class OldFailures:
    """What a store of an earlier format holds against settings that it cannot name."""

    # As in `Trial.seed`. Some setting that may be one of this test's failed on each.
    seeds: tuple[int, ...] = ()
    # How many failures the test's old attempts had, while they hold their numbers.
    counted: int = 0
