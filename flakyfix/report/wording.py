"""Counts, times, shares and changes as every format spells them."""

from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from flakyfix.core.knobs import Number
from flakyfix.core.results import Change

# A unit starts where its figure is 1.5 or 2, so that "1.0 h" never hides a quarter.
_HOURS_FROM_SECONDS = 90 * 60
_MINUTES_FROM_SECONDS = 120
_MILLISECONDS_UNDER_SECONDS = 0.01

# This near to 1, two or three digits give "100%" and hide the side of the bound.
_NEAR_ONE = 0.01
_DIGITS_NEAR_ONE = 4
# From a million per cent on, an exponent is easier to read than the digits.
_LARGEST_WHOLE_SHARE = 1e4

_BOUND_DIGITS = 2
# Dropped before rounding up, or 0.07 (0.0700000000000000067) would become 7.1%.
_DIGITS_ABOVE_FLOAT_NOISE = 12


def count(amount: int, noun: str) -> str:
    """Such as "1 run" or "1,200 runs"."""
    return f"1 {noun}" if amount == 1 else f"{amount:,} {noun}s"


def first_few(entries: Sequence[str], most: int) -> list[str]:
    """At most `most` entries, and then how many were left out."""
    shown = list(entries[:most])
    if len(entries) > most:
        shown.append(f"and {len(entries) - most:,} more")
    return shown


def number(value: Number | None) -> str:
    """A knob's value, exactly."""
    return "(none)" if value is None else str(value)


def duration(seconds: float) -> str:
    """A time in the unit that suits it."""
    if abs(seconds) >= _HOURS_FROM_SECONDS:
        return f"{seconds / 3600:.1f} h"
    if abs(seconds) >= _MINUTES_FROM_SECONDS:
        return f"{seconds / 60:.1f} min"
    if abs(seconds) < _MILLISECONDS_UNDER_SECONDS:
        return f"{seconds * 1000:.2g} ms"
    return f"{seconds:.3g} s"


def times(*seconds: float | None) -> str:
    """Those that are known, as in "1.6 s -> 0.41 s"."""
    return " -> ".join(duration(each) for each in seconds if each is not None)


def percent(share: float, digits: int = 3) -> str:
    """A share, to `digits` significant digits."""
    if 1 - _NEAR_ONE < share < 1 + _NEAR_ONE:
        digits = _DIGITS_NEAR_ONE
    elif 1 < abs(share) < _LARGEST_WHOLE_SHARE:
        return f"{share * 100:,.0f}%"
    return f"{share * 100:.{digits}g}%"


def upper_bound(share: float) -> str:
    """Rounded up, so that the printed bound is still true."""
    return _rounded(share, ROUND_CEILING)


def lower_bound(share: float) -> str:
    """Rounded down, so that the printed bound is still true."""
    return _rounded(share, ROUND_FLOOR)


def narrowing(edit: Change) -> str:
    """What follows a change's place."""
    return ", for this test only" if edit.narrowed else ""


def change(edit: Change) -> str:
    """Such as "steps 4000 -> 1000 (test_fit.py:2)"."""
    values = f"{number(edit.old)} -> {number(edit.new)}"
    return f"{edit.name} {values} ({edit.path}:{edit.line}{narrowing(edit)})"


def _rounded(share: float, direction: str) -> str:
    context = Context(prec=_BOUND_DIGITS, rounding=direction)
    rounded = context.create_decimal(f"{share:.{_DIGITS_ABOVE_FLOAT_NOISE}g}")
    return percent(float(rounded))
