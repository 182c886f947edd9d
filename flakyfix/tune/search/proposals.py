"""Which setting to run next: the rungs of the climb, then the models' choice."""

from collections.abc import Collection, Iterator

import numpy as np

from flakyfix.core.ranges import is_free_count
from flakyfix.tune.search.forecast import Forecast
from flakyfix.tune.search.space import Point, SettingSpace

# With steps this large, all earlier rungs together cost a third of the last.
_CLIMB_STEP = 4
_TOP_RUNG = 0.5  # of the original's work, which is the edge of a cut by a quarter
_RUNGS_OF_A_CURE = (2.5, 8, 32, 128, 512)

# A candidate this likely to be safe is the one to beat.
_CHANCE_OF_INCUMBENT = 0.75
_LEAST_EXPECTED_GAIN = 0.03  # in log time; a setting's runs are not worth less
_GAIN_OF_ANY_CURE = 0.5  # in log time, so that even the dearest cure is worth trying
_MOST_CONSIDERED = 20  # further down the ranking, the gains are alike


def rungs(space: SettingSpace, curing: bool) -> list[list[Point]]:
    """From the least work upwards. Each rung has the plain change first.

    A rate is also tried making up for the work, and a cure tries each count alone.
    """
    factors = _RUNGS_OF_A_CURE if curing else _cut_factors(space)
    rates = [index for index, knob in enumerate(space.knobs) if knob.kind == "rate"]
    seen = {space.original}
    found = []
    for factor in factors:
        plain = space.with_followers(space.with_work(space.original, factor))
        points = [plain, *(_each_count_alone(space, factor) if curing else ())]
        for index in rates[:1]:
            rate = plain[index] / factor
            points.append(space.nearest([*plain[:index], rate, *plain[index + 1 :]]))
        new = [point for point in dict.fromkeys(points) if point not in seen]
        seen.update(new)
        if new:
            found.append(new)
    return found if curing else [*found, *_further_counts_alone(space, seen)]


def _further_counts_alone(
    space: SettingSpace, seen: Collection[Point]
) -> Iterator[list[Point]]:
    """The first count may be at its limit while another has room.

    The models cannot guess that: to them, failures with less work speak against all.
    """
    for index, knob in enumerate(space.knobs):
        if index and is_free_count(knob):
            for factor in (_TOP_RUNG / _CLIMB_STEP, _TOP_RUNG):
                point = space.with_followers(_one_scaled(space, index, factor))
                if point not in seen:
                    yield [point]


def _each_count_alone(space: SettingSpace, factor: float) -> Iterator[Point]:
    """The noise may hang on any one of them."""
    for index, knob in enumerate(space.knobs):
        if is_free_count(knob):
            yield _one_scaled(space, index, factor)


def _one_scaled(space: SettingSpace, index: int, factor: float) -> Point:
    point = list(space.original)
    point[index] *= factor
    return space.nearest(point)


def _cut_factors(space: SettingSpace) -> tuple[float, ...]:
    """They end at the top rung, and start at about the least of the first count."""
    pairs = zip(space.knobs, space.grids, strict=True)
    lowest = [grid[0] / knob.value for knob, grid in pairs if is_free_count(knob)]
    factors = [_TOP_RUNG]
    while lowest and factors[-1] > lowest[0]:
        factors.append(max(lowest[0], factors[-1] / _CLIMB_STEP))
    return tuple(reversed(factors))


def propose(
    space: SettingSpace, forecast: Forecast, excluded: Collection[Point], curing: bool
) -> Point | None:
    """An edge of the candidate with the greatest gain times chance of being safe."""
    incumbent = forecast.best(_CHANCE_OF_INCUMBENT)
    if incumbent is not None:
        to_beat = forecast.cost[incumbent]
    elif curing:
        dearest = forecast.cost[np.isfinite(forecast.cost)].max(initial=0)
        to_beat = dearest + _GAIN_OF_ANY_CURE
    else:
        to_beat = 0.0
    expected_gain = forecast.chance * np.maximum(0, to_beat - forecast.cost)
    for index in np.argsort(-expected_gain)[:_MOST_CONSIDERED]:
        edge = forecast.most_doubtful_edge(index)
        if expected_gain[index] > _LEAST_EXPECTED_GAIN and edge not in excluded:
            space.add_around(space.candidates[index].point)
            return edge
    return None
