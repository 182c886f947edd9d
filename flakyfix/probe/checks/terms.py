"""What the rewriter tells the hooks about each term of a condition.

A condition is a tree of `and`, `or`, `not`, `all` and the like. Its leaves are the
terms: comparisons, calls, names and other values.
"""

from __future__ import annotations

from typing import NamedTuple

# How a term bears on its condition, as three flags:
#   - whether it stands under an odd number of negations;
#   - whether all of its elements have to go right for the condition to be true;
#   - whether all of them have to go wrong for the condition to be false.
# Both outcomes are described, as a helper cannot know whether its caller asserts
# `is_close(...)` or `not is_close(...)`. A plain tuple can be a constant in bytecode.
Position = tuple[bool, bool, bool]

WHOLE: Position = (False, True, True)
NEGATED: Position = (True, True, True)
IN_ALL: Position = (False, True, False)
IN_ANY: Position = (False, False, True)


def within(outer: Position, inner: Position) -> Position:
    """The position of a term that is at `inner` in a condition that is at `outer`."""
    outer_negated, outer_for_true, outer_for_false = outer
    inner_negated, for_true, for_false = inner
    if outer_negated:
        for_true, for_false = for_false, for_true
    return (
        outer_negated != inner_negated,
        outer_for_true and for_true,
        outer_for_false and for_false,
    )


def is_negated(position: Position) -> bool:
    return position[0]


def is_required(position: Position) -> bool:
    """False for an alternative: the condition can be true without it."""
    return position[1]


class Term(NamedTuple):
    """An assertion, or one term of its condition. Hooks get it as a plain tuple."""

    id: str
    where: str  # path:line
    text: str
    position: Position = WHOLE
    role: str = ""  # as in `Check`
    bound_first: bool = False  # as in `0.1 > error`
    fixed: bool = False  # no knob can move its bound
    compares_sizes: bool = False  # between integers, it is no tolerance
    hides_bound: bool = False  # an operand counts or rounds by a bound of its own
    volatile: bool = False  # its operands differ between runs on one seed
