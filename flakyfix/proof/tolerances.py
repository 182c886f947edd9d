"""Compares the bounds that assertions were held to, before and after a change."""

import statistics
from collections.abc import Sequence

from flakyfix.core.margins import by_check
from flakyfix.core.remarks import Remark, remark
from flakyfix.core.subject import RunSeries
from flakyfix.core.trials import Check, Outcome
from flakyfix.proof.baseline import SPREAD_RUNS

_ROUNDING = 1e-3  # relative; a computed bound may move this much unnoticed
# The original is run further only while a bound still looks looser.
_ORIGINAL_RUNS = (1, 3, SPREAD_RUNS)


def named(check: Check) -> Remark:
    return remark("plain.check", text=check.text, where=check.where)


def loosened(original: RunSeries, after: Sequence[Outcome]) -> Remark | None:
    """How a bound has moved to the looser side, if one has."""
    for name, new in by_check(after).items():
        # A bound that is the same on every seed needs no more runs to be known.
        is_fixed = len(new) > 1 and len({check.bound for check in new}) == 1
        for count in _ORIGINAL_RUNS[:1] if is_fixed else _ORIGINAL_RUNS:
            old = by_check(original.at_least(count)).get(name)
            if not old or not _is_looser(old, new):
                break
        else:
            assert old
            return remark(
                "bounds.looser",
                check=named(old[0]),
                before=statistics.median(check.bound for check in old),
                after=statistics.median(check.bound for check in new),
            )
    return None


def _is_looser(old: Sequence[Check], new: Sequence[Check]) -> bool:
    if _keeps_rule(old, new):
        return False
    sign = 1 if old[0].upper else -1
    bounds = [sign * check.bound for check in old]
    # A bound that differs from seed to seed has to leave its old range by far.
    loosest = max(bounds) + (max(bounds) - min(bounds)) / 2
    now = statistics.median(sign * check.bound for check in new)
    return now > loosest + _ROUNDING * abs(loosest)


def _keeps_rule(old: Sequence[Check], new: Sequence[Check]) -> bool:
    """A fixed relative tolerance gives each run a bound of its own, yet is the same."""
    if not all(check.is_relative for check in (*old, *new)):
        return False
    before = {check.rule or check.text for check in old}
    return len(before) == 1 and before == {check.rule or check.text for check in new}
