"""A run of a test in the terms of a tuning: values and faults, not edits and seeds."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from flakyfix.core.edits import Edit
from flakyfix.core.knobs import Values
from flakyfix.core.remarks import Remark
from flakyfix.core.trials import Case, Mode, Outcome, Seeding, Stage, Trial, Wrap


class FaultKind(Enum):
    NUMERIC = auto()  # a value is a little or grossly off
    STRUCTURE = auto()  # a statement, an element or an axis is wrong
    SCALE = auto()  # it shows only with enough data
    NAMED_BUG = auto()


@dataclass(frozen=True)
class Fault:
    """An error that is put into the code on purpose, to see whether a test notices."""

    kind: FaultKind
    description: Remark = field(compare=False)
    # Its place in the library. A test that never runs that line is not tried on it.
    line: tuple[str, int] | None = None
    splice: Edit | None = None  # inside a function of the library
    wrap: Wrap | None = None  # around a call in test code
    edits: tuple[Edit, ...] = ()  # anywhere, at the cost of importing the project again


@dataclass(frozen=True)
class Request:
    values: Values | None  # None is the original test
    stage: Stage
    index: int = 0  # of the seed, within the stage
    mode: Mode = "probed"
    faults: tuple[Fault, ...] = ()
    limit: float | None = None  # seconds; by default it follows the original's time
    # The test's own seeds stay, as in its project's CI. `index` counts from the look.
    as_committed: bool = False
    seeding: Seeding | None = None  # in place of the one that suits the test


class Run(NamedTuple):
    case: Case
    request: Request
    outcome: Outcome


@dataclass(frozen=True)
class Witness:
    """Two runs that differ only in the change. `flakyfix replay` makes them again."""

    changed: Trial
    original: Trial
    files: tuple[str, ...] = ()  # if given, these are run whole instead of the test
