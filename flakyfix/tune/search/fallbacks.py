"""The ever safer settings to fall back on when a guard rejects the best one."""

import math
from collections.abc import Callable

import numpy as np

from flakyfix.core.ranges import MAX_CURE, is_count
from flakyfix.tune.search.space import Point, SettingSpace

# Factors of work. Each rejection says that the margins mislead, so the steps grow.
_STEPS = (1.5, 2.2, 3, 4, 5, 5)
# Near the end of the range, go a little over half of the remaining way in logs, but
# far enough to reach the next round value.
_SHARE_OF_REMAINING_WAY = 0.55
_LEAST_LOG_STEP = 0.25
# Rates and batch sizes return more slowly than the work does, so that steps times
# rate grows at every step.
_RETURN_OF_RATES = 0.6

# A cure that fails its confirmation fails about 1% of runs, and has to fail far fewer.
_STEPS_OF_CURE = (2, 3, 4, 5, 5)
# A setting this near to the dearest is not worth a confirmation of its own.
_LEAST_LAST_STEP = 1.5
# A lowered rate falls more slowly than the work rises, so that steps times rate grows.
_FALL_OF_RATES = 0.6
_FACTORS_TO_TRY = 50  # they lie closer together than the round values do


def of_cut(space: SettingSpace, best: Point) -> list[Point]:
    """More and more work, with rates going part of the way back to the original's."""
    whole_way = -math.log(space.work(best))
    found: list[Point] = []
    last = best
    for factor in _STEPS:
        remaining = -math.log(space.work(last))
        longest = max(_SHARE_OF_REMAINING_WAY * remaining, _LEAST_LOG_STEP)
        safer = space.with_work(last, math.exp(min(math.log(factor), longest)))
        if safer == last:
            break
        way_gone = math.log(space.work(safer) / space.work(best)) / whole_way
        safer = _with_rates_eased(space, safer, best, _RETURN_OF_RATES * way_gone)
        if safer == space.original or not space.allows(safer):
            break
        found.append(safer)
        last = safer
    return found


def of_cure(
    space: SettingSpace, best: Point, is_affordable: Callable[[Point], bool]
) -> list[Point]:
    """More and more work, up to the most that a cure may add."""
    last = dearest(space, best, is_affordable)
    found = [best]
    for factor in _STEPS_OF_CURE:
        safer = space.with_work(found[-1], factor)
        if space.work(safer) * _LEAST_LAST_STEP > space.work(last):
            break
        found.append(safer)
    safer_ones = list(dict.fromkeys([*found, last]))[1:]
    return [_with_lower_rates(space, point, best) for point in safer_ones]


def dearest(
    space: SettingSpace, point: Point, is_affordable: Callable[[Point], bool]
) -> Point:
    """`point` with the most work that a cure may add, or else `point` itself."""
    factors = np.geomspace(1, MAX_CURE, _FACTORS_TO_TRY)
    larger = dict.fromkeys(space.with_work(point, factor) for factor in factors)
    allowed = [each for each in larger if space.allows(each) and is_affordable(each)]
    return max([point, *allowed], key=space.work)


def _with_lower_rates(space: SettingSpace, point: Point, best: Point) -> Point:
    """Where a lower rate helped, it is the rate that sets the noise."""
    factor = (space.work(best) / space.work(point)) ** _FALL_OF_RATES
    lowered: list[float] = []
    for knob, value in zip(space.knobs, point, strict=True):
        was_lowered = knob.kind == "rate" and value < knob.value
        lowered.append(value * factor if was_lowered else value)
    return space.nearest(lowered)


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
