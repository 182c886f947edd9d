"""What every format says about how near an assertion came to its bound."""

import math
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

from flakyfix.core.results import Assertion, Spread, TestResult
from flakyfix.report import wording

# 0.1.0 stored this, with either sign, for NaN and for infinity.
_STORED_FOR_NOT_FINITE = 1e30
# A share this large was computed from such a stand-in. It is no measurement.
_LARGEST_REAL_SHARE = 1e20

_FEWEST_DIGITS = 3
_ALL_DIGITS = 17  # tell any two floats apart

When = Literal["before", "after"]


@dataclass(frozen=True)
class Margin:
    """One assertion's runs before or after a change, ready to be shown."""

    when: When
    points: list[tuple[float, float]]  # the value and bound of each finite run
    bounds: list[float]
    used: float | None  # the largest share of the allowance in `points`
    not_finite: list[str]  # such as "NaN in 3 runs"


def of(assertion: Assertion) -> list[Margin]:
    """Before and after the change, as far as either was measured."""
    margins = []
    if assertion.before:
        margins.append(_margin("before", assertion.before))
    if assertion.after:
        margins.append(_margin("after", assertion.after))
    return [margin for margin in margins if margin.points or margin.not_finite]


def closest(test: TestResult) -> list[Assertion]:
    """The assertions that were measured, the nearest to failing first."""
    measured = [assertion for assertion in test.assertions if of(assertion)]
    return sorted(measured, key=_nearness, reverse=True)


def sentences(assertion: Assertion) -> list[str]:
    """One sentence, or one for before and one for after the change."""
    lines = []
    for margin in of(assertion):
        line = _closeness(assertion, margin)
        if assertion.after:
            line = f"{margin.when}: {line}"
        lines.append(line)
    return lines


def is_real_share(used: float) -> bool:
    """False for a share of the allowance that stands for NaN or infinity."""
    return abs(used) < _LARGEST_REAL_SHARE


def share(used: float | None) -> str:
    """A share of the allowance, for a table."""
    if used is None:
        return "not read"
    if not is_real_share(used):
        return "NaN or far beyond"
    return wording.percent(used, 2)


def _margin(when: When, spread: Spread) -> Margin:
    counts = {"NaN": spread.nans, "infinite": spread.infinities, "NaN or infinite": 0}
    points = []
    for value, bound in zip_longest(spread.values, spread.bounds):
        if value is None or bound is None:
            break
        if math.isnan(value):
            counts["NaN"] += 1
        elif math.isinf(value):
            counts["infinite"] += 1
        elif abs(value) == _STORED_FOR_NOT_FINITE:
            counts["NaN or infinite"] += 1
        else:
            points.append((value, bound))
    not_finite = [
        f"{kind} in {wording.count(runs, 'run')}"
        for kind, runs in counts.items()
        if runs
    ]
    used = None
    if points and is_real_share(spread.used):
        used = spread.used
    return Margin(when, points, spread.bounds, used, not_finite)


def _nearness(assertion: Assertion) -> float:
    latest = of(assertion)[-1]
    if latest.not_finite or latest.used is None:
        return math.inf
    return latest.used


def _closeness(assertion: Assertion, margin: Margin) -> str:
    values = [value for value, _ in margin.points]
    digits = _digits_needed(values, margin.bounds)
    parts = list(margin.not_finite)
    if values and margin.not_finite:
        parts.append(f"otherwise {_span(values, digits)}")
    elif values:
        parts.append(_span(values, digits))
    if margin.bounds:
        direction = {"upper": "under", "lower": "over"}[assertion.side]
        parts.append(f"must stay {direction} {_span(margin.bounds, digits)}")
    sentence = ", ".join(parts)
    if margin.used is None:
        return sentence
    worst = "the worst finite run" if margin.not_finite else "the worst run"
    return f"{sentence}; {worst} used {share(margin.used)} of the allowance"


def _digits_needed(values: list[float], bounds: list[float]) -> int:
    """Enough that neither end of the values reads the same as its bound."""
    if not values:
        return _FEWEST_DIGITS
    return max(
        _digits_to_tell_apart(min(values), min(bounds)),
        _digits_to_tell_apart(max(values), max(bounds)),
    )


def _digits_to_tell_apart(value: float, bound: float) -> int:
    for digits in range(_FEWEST_DIGITS, _ALL_DIGITS):
        if value == bound or f"{value:.{digits}g}" != f"{bound:.{digits}g}":
            return digits
    return _ALL_DIGITS


def _span(values: list[float], digits: int) -> str:
    low = _figure(min(values), digits)
    high = _figure(max(values), digits)
    return low if low == high else f"{low} to {high}"


def _figure(value: float, digits: int) -> str:
    # Through float, so that 1500 is not printed as 1.5e+03.
    return repr(float(f"{value:.{digits}g}")).removesuffix(".0")
