"""The ever safer settings to fall back on when a guard rejects the best one."""

import math

from flakyfix.core.ranges import MAX_CURE, is_count
from flakyfix.search.space import Point, SettingSpace

# Factors of work. Each rejection says that the margins mislead, so the steps grow.
_STEPS = (1.5, 2.2, 3, 4, 5, 5)
# Near the end of the range, go a little over half of the remaining way in logs, but
# far enough to reach the next round value.
_SHARE_OF_REMAINING_WAY = 0.55
_LEAST_LOG_STEP = 0.25
# Rates and batch sizes return more slowly than the work does, so that steps times
# rate grows at every step.
_RETURN_OF_RATES = 0.6


def fallbacks(space: SettingSpace, best: Point, curing: bool) -> list[Point]:
    """More and more work, with rates going part of the way back to the original's."""
    most_work = MAX_CURE if curing else 1
    whole_way = math.log(most_work / space.work(best))
    found: list[Point] = []
    last = best
    for factor in _STEPS:
        remaining = math.log(most_work / space.work(last))
        longest = max(_SHARE_OF_REMAINING_WAY * remaining, _LEAST_LOG_STEP)
        safer = space.with_work(last, math.exp(min(math.log(factor), longest)))
        if safer == last:
            break
        if not curing:
            way_gone = math.log(space.work(safer) / space.work(best)) / whole_way
            safer = _with_rates_eased(space, safer, best, _RETURN_OF_RATES * way_gone)
        if safer == space.original or not space.allows(safer):
            break
        found.append(safer)
        last = safer
    return found


def _with_rates_eased(
    space: SettingSpace, point: Point, best: Point, share: float
) -> Point:
    eased: list[float] = []
    for knob, value, best_value in zip(space.knobs, point, best, strict=True):
        if is_count(knob):
            eased.append(value)
        else:
            eased.append(best_value * (knob.value / best_value) ** share)
    return space.nearest(eased)
