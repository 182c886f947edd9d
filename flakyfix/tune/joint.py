"""Lets scikit-optimize choose the settings, where several numbers or a rate matter."""

import math
import warnings
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

from flakyfix.core import ranges
from flakyfix.core.knobs import Knob, Values
from flakyfix.tune import passes
from flakyfix.tune.search import Search
from flakyfix.tune.tried import Tried

_MOST_KNOBS = 4  # more edits than these are hard to review
_PROPOSALS = 8
# Its proposals may take this many times the original's time, in runs of each.
_TIME_FACTOR = 2
# The space is narrowed to these factors around the best change.
_DOWN, _UP = 6, 2
_AROUND_RATE = 5
# Only a setting with this factor less work is worth a run. The space has to reach a
# further factor beyond that, or the optimiser could hardly draw one.
_LESS_WORK = 1.4
_ROOM = 2
# Only a run tells whether a larger or a smaller batch is quicker, so either counts.
_SHARE_FOR_A_BATCH = 0.5
# In log time. A rejected setting is worse than the best one, and more so the further
# beyond its bound it is, which shows the optimiser the way back.
_PENALTY = 0.4
_LONGEST_MISS = 4.0
_SHORTEST_SECONDS = 1e-4
_POINTS_TO_SCORE = 500


def joint_search(search: Search) -> None:
    knobs = _knobs_that_matter(search)
    if len(knobs) < 2 or (not search.is_cure and search.best.cost < 3 * search.step):
        return
    if search.bench.is_hurried and all(map(ranges.is_count, knobs)):
        return  # trading counts gains about a hundredth of the time in simulation
    space = [_range(search, knob) for knob in knobs]
    if not _can_go_on(search, knobs, space):
        return
    # Imported late, since scikit-optimize takes over a second.
    from threadpoolctl import threadpool_limits

    search.bench.progress.stage("search", ", ".join(knob.name for knob in knobs))
    others = {k: value for k, value in search.best.values.items() if k not in knobs}
    known = [t for t in search.tried if _is_inside(t.values, knobs, space)]
    left = _TIME_FACTOR * max(search.bench.seconds, _observed(search, search.best)[1])
    seed = search.bench.settings.seed + len(list(search.tried))
    points = [_point(tried.values, knobs) for tried in known]

    def is_allowed(point: Sequence[float]) -> bool:
        """The optimiser also holds what it is told to this."""
        return _has_less_work(search, knobs, point) or point in points

    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        optimizer = _optimizer(space, is_allowed, seed)
        optimizer.tell(points, [_observed(search, tried) for tried in known])
        for _ in range(_PROPOSALS):
            point = optimizer.ask()
            points.append(point)
            values = {**others, **_rounded(search, knobs, point)}
            search.consider(values)
            tried = search.tried.get(ranges.changed(values))
            score, seconds = _observed(search, tried)
            left -= seconds
            if left < 0 or not _can_go_on(search, knobs, space):
                return
            optimizer.tell(point, (score, seconds))


def _knobs_that_matter(search: Search) -> list[Knob]:
    """Trading is of use only if a count cannot simply fall further."""
    best = search.best.values
    held = [] if search.is_cure else passes.held_back(search)
    if not held and not (search.is_cure and len(best) > 1):
        return []
    others = [k for k in search.bench.knobs if k.kind in ("rate", "batch")]
    knobs = dict.fromkeys([*held[:1], *best, *held, *others])
    leaders = {place for knob in search.bench.knobs for place in knob.below}
    free = [k for k in knobs if not (k.below or k.repeats or k.place in leaders)]
    return [k for k in free if ranges.round_values(k, search.is_cure)[1:]][:_MOST_KNOBS]


def _can_go_on(
    search: Search, knobs: Sequence[Knob], space: Sequence[tuple[float, float]]
) -> bool:
    corners = product(*space)
    has_room = any(_has_less_work(search, knobs, each, _ROOM) for each in corners)
    return has_room and not search.has_searched_enough()


def _has_less_work(
    search: Search, knobs: Sequence[Knob], point: Sequence[float], room: float = 1
) -> bool:
    """Than the best change, as far as can be told without a run."""
    less = 0.0
    for knob, new, old in zip(
        knobs, point, _point(search.best.values, knobs), strict=True
    ):
        if ranges.is_count(knob):
            less += old - new
        elif knob.kind == "batch" and not search.is_cure:
            less += _SHARE_FOR_A_BATCH * abs(old - new)
    return less >= math.log(_LESS_WORK * room)


def _range(search: Search, knob: Knob) -> tuple[float, float]:
    """In logs."""
    grid = ranges.round_values(knob, search.is_cure)
    now = search.best.values.get(knob, knob.value)
    down, up = (_DOWN, _UP) if ranges.is_count(knob) else (_AROUND_RATE, _AROUND_RATE)
    return math.log(max(grid[0], now / down)), math.log(min(grid[-1], now * up))


def _optimizer(
    space: Sequence[tuple[float, float]],
    is_allowed: Callable[[Sequence[float]], bool],
    seed: int,
) -> Any:
    """`EIps` prefers proposals that are quick to run."""
    from skopt import Optimizer
    from skopt.learning import GaussianProcessRegressor
    from skopt.learning.gaussian_process.kernels import Matern

    # The name "GP" crashes with scikit-learn 1.10, where an instance works. Its length
    # scale is fixed, since a few points cannot tell one.
    kernel = Matern([0.4] * len(space), "fixed", nu=2.5)
    model = GaussianProcessRegressor(
        kernel, alpha=0.02, normalize_y=True, optimizer=None
    )
    return Optimizer(
        list(space),
        model,
        n_initial_points=1,
        acq_func="EIps",
        acq_optimizer="sampling",
        acq_optimizer_kwargs={"n_points": _POINTS_TO_SCORE},
        space_constraint=is_allowed,
        random_state=seed % 2**32,
    )


def _point(values: Values, knobs: Sequence[Knob]) -> list[float]:
    return [math.log(values.get(knob, knob.value)) for knob in knobs]


def _is_inside(
    values: Values, knobs: Sequence[Knob], space: Sequence[tuple[float, float]]
) -> bool:
    pairs = zip(_point(values, knobs), space, strict=True)
    return all(low <= value <= high for value, (low, high) in pairs)


def _rounded(search: Search, knobs: Sequence[Knob], point: Sequence[float]) -> Values:
    pairs = zip(knobs, point, strict=True)
    return {k: ranges.nearest_round(k, math.exp(x), search.is_cure) for k, x in pairs}


def _observed(search: Search, tried: Tried | None) -> tuple[float, float]:
    """What to minimise, and the run's seconds. None was not allowed to run."""
    best = math.log(max(search.best.cost, _SHORTEST_SECONDS))
    if tried is None or tried.cost == math.inf:
        return best + 2 * _PENALTY, max(search.bench.seconds, _SHORTEST_SECONDS) / 10
    seconds = max(search.bench.seconds_with(tried), _SHORTEST_SECONDS)
    if not (tried.against or tried.is_rejected):
        return math.log(max(tried.cost, _SHORTEST_SECONDS)), seconds
    miss = math.log(min(max(tried.margin or 1, 1), _LONGEST_MISS))
    return best + _PENALTY * (1 + miss), seconds
