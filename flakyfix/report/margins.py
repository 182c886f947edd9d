"""What every format says about how near an assertion came to its bound."""

import math

from flakyfix.core.results import Assertion, Spread, TestResult
from flakyfix.report import wording

# 0.1.0 stored this, with either sign, for NaN and for infinity.
_STORED_FOR_NOT_FINITE = 1e30
_FEWEST_DIGITS = 3
_ALL_DIGITS = 17  # tell any two floats apart


def of(assertion: Assertion) -> dict[str, Spread]:
    """Its runs "before" and "after" the change, as far as either was measured."""
    spreads = {"before": assertion.before, "after": assertion.after}
    return {
        when: spread
        for when, spread in spreads.items()
        if spread and (points(spread) or _not_finite(spread))
    }


def points(spread: Spread) -> list[tuple[float, float]]:
    """The value and bound of each finite run. A forged report may lack some."""
    pairs = zip(spread.values, spread.bounds, strict=False)
    return [pair for pair in pairs if abs(pair[0]) != _STORED_FOR_NOT_FINITE]


def closest(test: TestResult) -> list[Assertion]:
    """The assertions that were measured, the nearest to failing first."""
    measured = [assertion for assertion in test.assertions if of(assertion)]
    return sorted(measured, key=_nearness, reverse=True)


def sentences(assertion: Assertion) -> list[str]:
    """One sentence, or one for before and one for after the change."""
    return [
        (f"{when}: " if assertion.after else "") + _closeness(assertion, spread)
        for when, spread in of(assertion).items()
    ]


def share(used: float | None) -> str:
    """A share of the allowance, for a table."""
    return "not read" if used is None else wording.percent(used, 2)


def _not_finite(spread: Spread) -> list[str]:
    counts = {"NaN": spread.nans, "infinite": spread.infinities}
    counts["NaN or infinite"] = [*map(abs, spread.values)].count(_STORED_FOR_NOT_FINITE)
    return [f"{kind} in {wording.count(n, 'run')}" for kind, n in counts.items() if n]


def _nearness(assertion: Assertion) -> float:
    *_, latest = of(assertion).values()
    return math.inf if _not_finite(latest) else latest.used


def _closeness(assertion: Assertion, spread: Spread) -> str:
    parts = _not_finite(spread)
    if not points(spread):
        return ", ".join(parts)
    values, bounds = [value for value, _ in points(spread)], spread.bounds
    # Enough that neither end of the values reads the same as its bound.
    digits = max(_digits_to_tell_apart(end(values), end(bounds)) for end in (min, max))
    worst = "the worst finite run" if parts else "the worst run"
    parts.append(("otherwise " if parts else "") + _span(values, digits))
    direction = {"upper": "under", "lower": "over"}[assertion.side]
    parts.append(f"must stay {direction} {_span(bounds, digits)}")
    if spread.used >= _STORED_FOR_NOT_FINITE:
        return ", ".join(parts)
    return f"{', '.join(parts)}; {worst} used {share(spread.used)} of the allowance"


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
