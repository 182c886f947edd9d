"""The round settings that could become the patch, each with the settings that its headroom depends on."""

import itertools
import math
import warnings
from collections.abc import Iterable, Sequence

import numpy as np
from skopt.space import Integer, Space

from flakyfix.core.knobs import Knob, Number, Values
from flakyfix.core.ranges import (
    MAX_CURE,
    changed,
    consistent,
    edges,
    is_count,
    round_values,
)
from flakyfix.search.models import Array

Point = tuple[Number, ...]  # a value for every knob
_LISTED_IN_FULL = 1500
_SAMPLED = 600
# In log time: an edit has to buy this much. A rate is the harder one to review.
_PRICE_OF_COUNT, _PRICE_OF_OTHER, _PRICE_OF_DISTANCE = 0.1, 0.35, 0.06


class Answers:
    def __init__(
        self, knobs: Sequence[Knob], curing: bool, headroom: float, seed: int
    ) -> None:
        self.knobs = list(knobs)
        self.original: Point = tuple(knob.value for knob in knobs)
        self.points: list[Point] = []
        self.edges: list[list[Point]] = []
        self.prices: list[float] = []
        self._headroom = headroom
        self._seen = {self.original}
        self._grids = [round_values(knob, curing) for knob in knobs]
        if math.prod(map(len, self._grids)) <= _LISTED_IN_FULL:
            self.add(itertools.product(*self._grids))
        else:
            self.add(self._sample(seed))
            self.add_around(self.original)

    def values(self, point: Point) -> dict[Knob, Number]:
        return changed(dict(zip(self.knobs, point, strict=True)))

    def point(self, values: Values) -> Point:
        return tuple(values.get(knob, knob.value) for knob in self.knobs)

    def logs(self, points: Sequence[Point]) -> Array:
        return np.asarray(
            np.log(np.array(points, float).reshape(-1, len(self.knobs)) / self.original)
        )

    def nearest(self, point: Sequence[float]) -> Point:
        pairs = zip(self._grids, point, strict=True)
        return tuple(
            min(grid, key=lambda value: abs(math.log(value / wanted)))
            for grid, wanted in pairs
        )

    def work(self, point: Point) -> float:
        """Relative to the original."""
        return math.prod(
            v / k.value
            for k, v in zip(self.knobs, point, strict=True)
            if is_count(k) and not k.below
        )

    def with_work(self, point: Point, factor: float) -> Point:
        """The round setting with `factor` times the work, put on the first counts that can take it."""
        for index, knob in enumerate(self.knobs):
            if is_count(knob) and not knob.below and abs(math.log(factor)) > 0.1:
                moved = self.nearest(
                    [*point[:index], point[index] * factor, *point[index + 1 :]]
                )
                factor, point = factor * point[index] / moved[index], moved
        return point

    def add(self, points: Iterable[Point]) -> None:
        for point in points:
            if point in self._seen:
                continue
            self._seen.add(point)
            values = self.values(point)
            work = math.prod(
                value / knob.value
                for knob, value in values.items()
                if knob.kind != "rate"
            )
            if work <= MAX_CURE and consistent(values, self.knobs):
                self.points.append(point)
                self.edges.append(
                    [
                        self.point(edge)
                        for edge in edges(values, self.knobs, self._headroom)
                    ]
                    or [point]
                )
                self.prices.append(sum(map(_price, values.items())))

    def add_around(self, point: Point) -> None:
        """Every line through `point`, and its near neighbours, each also with one edit undone."""
        near = []
        for index, grid in enumerate(self._grids):
            self.add((*point[:index], value, *point[index + 1 :]) for value in grid)
            at = grid.index(point[index])
            near.append({*grid[max(0, at - 1) : at + 2], self.original[index]})
        self.add(
            itertools.islice(itertools.product(*map(sorted, near)), _LISTED_IN_FULL)
        )

    def _sample(self, seed: int) -> Iterable[Point]:
        space = Space([Integer(0, max(1, len(grid) - 1)) for grid in self._grids])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            draws = space.rvs(_SAMPLED, random_state=seed % 2**32)
        for count, draw in enumerate(draws):
            point = tuple(
                grid[min(index, len(grid) - 1)]
                for grid, index in zip(self._grids, draw, strict=True)
            )
            undone = count % len(point)
            yield point
            yield (*point[:undone], self.original[undone], *point[undone + 1 :])


def _price(edit: tuple[Knob, Number]) -> float:
    knob, value = edit
    fixed = _PRICE_OF_COUNT if is_count(knob) else _PRICE_OF_OTHER
    return fixed + _PRICE_OF_DISTANCE * abs(math.log(value / knob.value))
