"""Reads the operands of one comparison or call into an `Origin`. It never raises."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from . import callees, closeness, fingerprints, operands
from .assertion_record import RECORD
from .callees import Callee, Kind
from .origins import Origin
from .terms import IN_ALL, NEGATED, WHOLE, Position, Term, within

# These hold no approx, and reading them gives no warning.
_PLAIN = frozenset((bool, int, float, str, type(None)))


@contextmanager
def _reading(origin: Origin, term: Term, values: Sequence[Any]) -> Iterator[None]:
    """Fingerprints the values. Whatever goes wrong makes the term unread."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            _mix(term, values)
            yield
    except Exception:
        origin.add_unread()


def _wants_fingerprint(term: Term) -> bool:
    return not term.volatile and RECORD.wants_values(term)


def _mix(term: Term, values: Sequence[Any]) -> None:
    if not _wants_fingerprint(term):
        return
    try:
        RECORD.mix(term, [fingerprints.digest(value) for value in values])
    except Exception:
        return  # a value without a digest says nothing about any bound


def fingerprint(term: Term, value: Any) -> None:
    if not _wants_fingerprint(term):
        return  # in a loop, the filter below would cost more than the check
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        _mix(term, [value])


def read_exact(origin: Origin, term: Term, values: Sequence[Any]) -> None:
    with _reading(origin, term, values):
        origin.add(term, None)


def read_value(origin: Origin, term: Term, value: Any) -> None:
    """For a value of unknown origin: only a boolean can stand for a comparison."""
    with _reading(origin, term, [value]):
        origin.add(term, None)
        if operands.may_be_boolean(value):
            origin.add_unread()


def read_equality(
    origin: Origin, term: Term, left: Any, right: Any, position: Position = WHOLE
) -> None:
    with _reading(origin, term, [left, right]):
        pairs = closeness.approximations(left, right)
        spread = operands.widest(closeness.of_approx(*pair) for pair in pairs)
        origin.add(term, spread, within(position, IN_ALL))


def _sides(term: Term, left: Any, right: Any, is_less: bool) -> tuple[Any, Any, bool]:
    """The value, its bound, and whether that is an upper one."""
    return (right, left, not is_less) if term.bound_first else (left, right, is_less)


def read_ordering(
    origin: Origin, term: Term, left: Any, right: Any, left_is_less: bool
) -> None:
    with _reading(origin, term, [left, right]):
        value, bound, upper = _sides(term, left, right, left_is_less)
        if term.compares_sizes and all(map(operands.is_integral, (value, bound))):
            origin.add(term, None)
        else:
            origin.add(term, operands.ordering(value, bound, upper))


def read_operator(origin: Origin, term: Term, name: str, left: Any, right: Any) -> None:
    """Plain values can neither warn nor fail, so they take a cheaper way."""
    is_equality, left_is_less = name in ("eq", "ne"), name in ("lt", "le")
    if is_equality and type(left) in _PLAIN and type(right) in _PLAIN:
        _mix(term, (left, right))
        origin.add(term, None)
    elif is_equality:
        read_equality(origin, term, left, right, WHOLE if name == "eq" else NEGATED)
    elif isinstance(left, float) and isinstance(right, float):
        left, right = float(left), float(right)
        _mix(term, (left, right))
        origin.add(term, operands.of_floats(*_sides(term, left, right, left_is_less)))
    elif isinstance(left, (list, tuple)) and isinstance(right, (list, tuple)):
        # Sequences are ordered as words are, which suits versions and shapes.
        read_exact(origin, term, [left, right])
        if any(isinstance(item, float) for item in (*left, *right)):
            origin.add_unread()
    else:
        read_ordering(origin, term, left, right, left_is_less)


def read_call(
    origin: Origin,
    term: Term,
    callee: Callee,
    kind: Kind,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> None:
    """For a function that is not test code."""
    values = callees.operands_of(callee, args)[:2]
    if callee.args:
        # The source shows other operands than the function gets.
        term = term._replace(bound_first=False, compares_sizes=False)
    if kind in (Kind.UPPER, Kind.LOWER) and len(values) == 2:
        read_ordering(origin, term, values[0], values[1], kind is Kind.UPPER)
    elif kind in (Kind.CLOSE, Kind.NOT_CLOSE):
        with _reading(origin, term, values):
            spread = callees.read_closeness(callee, args, kwargs)
            origin.add(term, spread, _position_of_elements(callee, kind))
    elif kind is Kind.EXACT and not any(map(callees.is_tolerance, kwargs)):
        if len(values) == 2 and "not" not in callee.name.lower():
            read_equality(origin, term, values[0], values[1])
        else:
            read_exact(origin, term, values)
    else:
        read_exact(origin, term, values)
        origin.add_unread()


def _position_of_elements(callee: Callee, kind: Kind) -> Position:
    if kind is Kind.NOT_CLOSE:
        return within(NEGATED, IN_ALL)
    if callee.name == "isclose":
        return WHOLE  # it gives one boolean for each element
    return IN_ALL
