"""Where one run of a test spends its time, and what its code calls and reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class TimedCall:
    """A function outside the test code, with all that it calls."""

    name: str  # dotted, such as `sklearn.svm.SVC.fit`
    where: str  # `path:line` of the call in test code
    share: float  # of the run's time


@dataclass(frozen=True)
class Cost:
    """Time of a kind that flakyfix has no edit for. Kinds may overlap."""

    kind: str  # a `CostKind` of probe/protocol.py
    where: str  # `path:line` of the test code that has most of it
    share: float  # of the run's time


@dataclass(frozen=True)
class Profile:
    calls: tuple[TimedCall, ...] = ()  # the slowest first
    # By `path:line` of test code, the share of the time spent there or in its calls.
    lines: Mapping[str, float] = field(default_factory=dict)
    costs: tuple[Cost, ...] = ()  # the largest first

    @property
    def fixed_share(self) -> float:
        """The share of the time that no count governs: starting workers, compiling."""
        fixed = [c.share for c in self.costs if c.kind in ("workers", "compiling")]
        return min(1.0, sum(fixed))


# The path, first line and column, and last line and column of an expression, as `ast`
# counts them.
Span = tuple[str, int, int, int, int]


@dataclass(frozen=True)
class SeenDefault:
    """A parameter that takes a keyword, and whose default is an integer."""

    name: str
    value: int
    position: int | None  # among a call's arguments; None if it takes only a keyword


@dataclass(frozen=True)
class SeenCall:
    """A call from test code into a library."""

    span: Span  # of the callee
    defaults: tuple[SeenDefault, ...]  # whether the call overrides them or not


@dataclass(frozen=True)
class SeenValue:
    """Data with many rows that the test function read, or a large integer."""

    span: Span
    shape: tuple[int, ...]  # for an integer, its value
    can_be_sliced: bool
    rows_for_classes: int = 0  # if it holds labels, the first rows that have them all
    # An "array" or a "frame" can be sliced on any axis, and "rows" or "text" on one.
    kind: str = "rows"


@dataclass(frozen=True)
class Observation:
    """What the first run of a test showed, beside its outcome."""

    profile: Profile
    calls: tuple[SeenCall, ...]
    values: tuple[SeenValue, ...]
