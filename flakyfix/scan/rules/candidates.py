"""Which of the numbers that are no knobs could still govern a test's time."""

import re
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from flakyfix.core.knobs import Number
from flakyfix.scan.facts import BINDING_ROLES, Flag, Role, last_part
from flakyfix.scan.link.flow import Flow, Use
from flakyfix.scan.names import (
    ARRAYS,
    DRAWS,
    INERT_CALLEES,
    SIZE_WORDS,
    Names,
    is_counted,
    never_candidate,
    unlikely_candidate,
    words,
)
from flakyfix.scan.rules import exclusions
from flakyfix.scan.rules.randomness import is_draw_size

# A cut leaves at least 2, so a count of 3 is the least that can be cut.
_MIN_COUNT = 3
# Smaller sizes are the shapes of toy examples, which cost no time.
_MIN_NAMED_SIZE = 5
_MIN_ARRAY_SIZE = 10
# Where nothing says what a number is, smaller ones are mostly options and small data.
_MIN_UNMARKED = 10
# Each point of a grid may be a whole run.
_MIN_GRID = 4
# `x[:3]` takes coordinates or the first few, and does not cut a data set.
_MIN_SLICE = 4
# A float is a count only where it is a way to write a large one, as `1e4` is.
_MIN_FLOAT = 100
# A longer list holds data. A shorter one may be a shape.
_MAX_DIMENSIONS = 4

# These name the rows of data as often as they name repetitions.
_DATA_UNITS = re.compile("samp|point|obs|frame|member|result|candidate|individual")
_FOLDS = frozenset({"cv", "folds", "splits"})
_SEEDING_CALLEE = re.compile(r"seed|rng|random_?state|fold_in", re.IGNORECASE)
_PASSING_ROLES = (Role.KEYWORD, Role.POSITIONAL, Role.ENTRY, Role.OPTION)


class _Sign(IntEnum):
    """What one use says of a number. The greatest of its uses decides."""

    NONE = 0
    UNMARKED = 1  # it goes to code that may do anything with it
    COUNT = 2
    SIZE = 3


_REASONS = {
    _Sign.UNMARKED: "it is a round number that is passed on",
    _Sign.COUNT: "it may count repetitions",
    _Sign.SIZE: "it may be a size",
}


class Candidate(NamedTuple):
    """A number that only a measurement can judge."""

    name: str
    is_size: bool
    reason: str  # for `scan --explain`
    uses: list[Use]


class Candidates:
    """Rules out what cannot be work, and then looks for a use that could be."""

    def __init__(self, flow: Flow, names: Names) -> None:
        self._flow = flow
        self._names = names

    def classify(self, value: Number, known_uses: list[Use]) -> Candidate | None:
        """`known_uses` are those that the rules for knobs have looked at."""
        written = known_uses[0]
        if not _is_amount(value) or self._is_ruled_out(written):
            return None
        uses = known_uses
        if len(uses) == 1 or any(use.has(Flag.ARITHMETIC) for use in uses):
            uses = self._flow.follow(written, through_formulas=True)

        signs = [self._sign(value, use) for use in uses]
        sign = max(signs)
        if sign is _Sign.NONE or self._is_ruled_out_later(uses):
            return None
        if sign is _Sign.UNMARKED and not _may_be_unmarked_work(value, uses):
            return None
        name = _name(written, uses[signs.index(sign)])
        return Candidate(name, sign is not _Sign.COUNT, _REASONS[sign], uses)

    def _is_ruled_out(self, written: Use) -> bool:
        """From where the number is written."""
        if written.has(Flag.ERROR | Flag.CHECKED):
            return True
        if written.has(Flag.ARITHMETIC) and not written.has(Flag.FACTOR):
            return True
        if unlikely_candidate(written.name) or self._is_never(written):
            return True
        if unlikely_candidate(written.slot.holder):
            return True
        # An array in an assertion or in `expected` is what the result is compared with.
        if sizes_array(written) and written.has(Flag.ASSERTED):
            return True
        if written.slot.role is Role.LENGTH:
            return never_candidate(written.slot.label)
        call = written.call
        return call is not None and never_candidate(call.target)

    def _is_ruled_out_later(self, uses: Sequence[Use]) -> bool:
        """From where its value goes."""
        if exclusions.by_uses(uses, self._flow, Flag.ERROR):
            return True
        # A size may also go into a tolerance, as in `tol = 3 / n`, and stays a size.
        return any(self._is_never(use) for use in uses if not use.has(Flag.ARITHMETIC))

    def _is_never(self, use: Use) -> bool:
        meaning = self._names.meaning(use.name)
        if meaning.kind == "rate" or (meaning.never and meaning.declared):
            return True
        if never_candidate(use.name) or never_candidate(use.slot.holder):
            return True
        is_unnamed = use.slot.role is Role.POSITIONAL and not use.name
        return is_unnamed and bool(_SEEDING_CALLEE.search(use.verb))

    def _sign(self, value: Number, use: Use) -> _Sign:
        slot = use.slot
        if use.has(Flag.CHECKED | Flag.ERROR | Flag.DIVISOR):
            return _Sign.NONE
        if use.verb in INERT_CALLEES or unlikely_candidate(use.name):
            return _Sign.NONE
        if slot.role is Role.LOOP:
            return _sign_of_loop(value, use)
        if slot.role is Role.SLICE:
            is_cut = slot.label == "upper" and not use.has(Flag.ASSERTED)
            return _if(is_cut and value >= _MIN_SLICE, _Sign.SIZE)
        if slot.role is Role.LENGTH:
            return _if(value >= _MIN_ARRAY_SIZE, _Sign.SIZE)
        if use.verb in ARRAYS or use.verb in DRAWS:
            is_large = value >= (_MIN_GRID if is_grid(use) else _MIN_ARRAY_SIZE)
            if self._is_array_size(use):
                return _if(is_large and not use.has(Flag.ASSERTED), _Sign.SIZE)
            if not use.name:  # a bound or a parameter of the distribution
                return _Sign.NONE
        return self._sign_of_name(value, use) or _sign_of_passing(use)

    def _is_array_size(self, use: Use) -> bool:
        call, slot = use.call, use.slot
        assert call is not None
        if slot.role is Role.KEYWORD:
            return slot.label in ("size", "shape", "num", "steps", "repeats")
        if use.verb in ("range", "arange"):  # the stop, if there is no step
            return slot.position == call.positionals - 1 <= 1
        if use.verb in ARRAYS:
            return slot.position in ARRAYS[use.verb]
        # Any dimension of a draw, and not only the first. torch and JAX take a tuple.
        first_dimension = use._replace(slot=slot._replace(path=slot.path[:1] and (0,)))
        is_last_tuple = use.is_nested and slot.position == call.positionals - 1 > 0
        return is_draw_size(first_dimension, self._flow.program) or (
            is_last_tuple and use.verb == "randint"
        )

    def _sign_of_name(self, value: Number, use: Use) -> _Sign:
        name = last_part(use.name)
        if use.slot.role is Role.RETURN and not use.scope.fixture:
            return _Sign.NONE
        is_size = not SIZE_WORDS.isdisjoint(words(name))
        meaning = self._names.meaning(name)
        is_count = meaning.kind in ("work", "chains") and not meaning.is_vague
        if use.is_nested:
            is_short = use.slot.width <= _MAX_DIMENSIONS  # a shape, or a few counts
            is_named = is_size or is_count or is_counted(name)
            if not (is_short and is_named and value >= _MIN_NAMED_SIZE):
                return _Sign.NONE
        if is_count and not is_size and not _DATA_UNITS.search(name.lower()):
            return _if(value >= _MIN_COUNT, _Sign.COUNT)
        if not _FOLDS.isdisjoint(words(name)):
            return _if(value >= _MIN_COUNT, _Sign.SIZE)
        if is_size or meaning.kind or is_counted(name):
            return _if(value >= _MIN_NAMED_SIZE, _Sign.SIZE)
        return _Sign.NONE


def is_grid(use: Use) -> bool:
    """Whether the value goes into `linspace` or the like."""
    return use.verb in ARRAYS and use.verb.endswith("space")


def sizes_array(use: Use) -> bool:
    """Whether the value goes into a slice, or into what makes a list or an array."""
    is_length = use.slot.role in (Role.SLICE, Role.LENGTH)
    return is_length or use.verb in ARRAYS or use.verb in DRAWS


def _if(condition: bool, sign: _Sign) -> _Sign:
    return sign if condition else _Sign.NONE


def _is_amount(value: Number) -> bool:
    if isinstance(value, float) and (value < _MIN_FLOAT or not value.is_integer()):
        return False
    return _MIN_COUNT <= value <= exclusions.MAX_AMOUNT


def _sign_of_loop(value: Number, loop: Use) -> _Sign:
    """A loop that never reads its variable repeats. Any other may go through data."""
    if loop.is_nested:
        return _Sign.NONE
    if loop.slot.label not in loop.scope.uses:
        return _if(value >= _MIN_COUNT, _Sign.COUNT)
    return _if(value >= _MIN_NAMED_SIZE, _Sign.SIZE)


def _sign_of_passing(use: Use) -> _Sign:
    """Whether the value leaves the test code as it is, to be used in unknown ways."""
    slot = use.slot
    if use.has(Flag.ARITHMETIC):
        return _Sign.NONE
    if use.is_nested:
        is_shape = 1 < slot.width <= _MAX_DIMENSIONS and len(use.inner_path) == 1
        return _if(is_shape and slot.role is Role.POSITIONAL, _Sign.UNMARKED)
    if slot.role is Role.BOUND:
        return _Sign.UNMARKED
    if slot.role is Role.ENTRY:
        return _if(bool(use.name), _Sign.UNMARKED)
    is_attribute = slot.role is Role.ASSIGNMENT and "." in use.name
    is_class_setting = slot.role is Role.ASSIGNMENT and use.scope.is_member
    is_class_setting = is_class_setting and use.scope.is_statement
    is_passed = slot.role in _PASSING_ROLES or is_attribute or is_class_setting
    return _if(is_passed, _Sign.UNMARKED)


def _may_be_unmarked_work(value: Number, uses: Sequence[Use]) -> bool:
    if isinstance(value, float) or value < _MIN_UNMARKED or not _is_round(value):
        return False
    # What goes both into a model and into an assertion is a true value to recover.
    return not any(use.has(Flag.CHECKED) and not _is_length(use) for use in uses)


def _is_length(use: Use) -> bool:
    """Whether an assertion compares the value with a length, or divides by it."""
    return use.has(Flag.DIVISOR) or use.slot.label in ("len", "shape", "size")


def _is_round(value: int) -> bool:
    """People guess 250, 640 or 1001 for an amount, and 42 or 1234 for a seed."""
    is_decimal = value % 5 == 0 and not str(value).startswith("1234")
    is_grid = value % 50 == 1  # both ends are points
    return is_decimal or value % 8 == 0 or is_grid


def _name(written: Use, deciding: Use) -> str:
    """The variable that holds the number, else its name where it is used."""
    is_held = written.slot.role in BINDING_ROLES and not written.is_nested
    if is_held and written.name:
        return last_part(written.name)
    if deciding.slot.role is Role.LOOP:
        return "iterations"
    if deciding.slot.role is Role.SLICE:
        return "rows"
    return last_part(deciding.name) or last_part(written.name) or "size"
