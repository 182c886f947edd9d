"""Turns the checks of runs into the assertions of a report."""

import math
from collections.abc import Mapping, Sequence

from flakyfix.core.margins import allowances, by_check, share_used
from flakyfix.core.results import Assertion, Spread
from flakyfix.core.trials import Check, Outcome

# These keep the JSON small. A chart shows no more than they allow.
_MOST_ASSERTIONS = 12
_MOST_RUNS = 400
_DIGITS = 6


def assertions(
    before: Sequence[Outcome], after: Sequence[Outcome] = ()
) -> list[Assertion]:
    """Those that come nearest to their bounds."""
    allowance = allowances([*before, *after])
    old, new = by_check(before[:_MOST_RUNS]), by_check(after[:_MOST_RUNS])
    found = [
        Assertion(
            where=checks[0].where,
            text=checks[0].text,
            side="upper" if checks[0].upper else "lower",
            before=_spread(old.get(name), allowance),
            after=_spread(new.get(name), allowance),
        )
        for name, checks in (old | new).items()
    ]
    return sorted(found, key=_nearness, reverse=True)[:_MOST_ASSERTIONS]


def _nearness(assertion: Assertion) -> tuple[bool, float]:
    spreads = [spread for spread in (assertion.before, assertion.after) if spread]
    has_nan = any(spread.nans for spread in spreads)
    return has_nan, max(spread.used for spread in spreads)


def _spread(
    checks: list[Check] | None, allowance: Mapping[str, float]
) -> Spread | None:
    if not checks:
        return None
    finite = [c for c in checks if math.isfinite(c.value) and math.isfinite(c.bound)]
    shares = [share_used(check, allowance.get(check.id)) for check in finite]
    return Spread(
        values=[float(f"{check.value:.{_DIGITS}g}") for check in finite],
        bounds=[float(f"{check.bound:.{_DIGITS}g}") for check in finite],
        used=max(shares, default=0.0),
        nans=sum(math.isnan(check.value) for check in checks),
        infinities=sum(math.isinf(check.value) for check in checks),
    )
