"""The round settings that could become the patch."""

import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from skopt.space import Integer, Space

from flakyfix.core import ranges
from flakyfix.core.knobs import Knob, Number, Values
from flakyfix.tune.search.models import Array

Point = tuple[Number, ...]  # a value for every knob

# The models score this many candidates in a few milliseconds. A larger grid is
# sampled, and filled in around the settings that look promising.
_LISTED_IN_FULL = 1500
_SAMPLED = 600
# What an edit has to buy, in log time: a count 10%, a rate or any size about 30%,
# since those are harder to review. A far move has to buy more than a near one.
_PRICE_OF_COUNT = 0.1
_PRICE_OF_OTHER = 0.35
_PRICE_OF_DISTANCE = 0.06
# In log work. A remainder of under 10% is not worth an edit of a further count.
_NEGLIGIBLE_WORK = 0.1


@dataclass(frozen=True)
class Candidate:
    point: Point
    edges: list[Point]  # the settings that have to pass for it to have headroom
    price: float  # of its edits, in log time
    cuts: int  # the counts that it lowers, without those that follow another


class SettingSpace:
    def __init__(
        self, knobs: Sequence[Knob], curing: bool, headroom: float, seed: int
    ) -> None:
        self.knobs = list(knobs)
        self.original: Point = tuple(knob.value for knob in knobs)
        self.grids = [ranges.round_values(knob, curing) for knob in knobs]
        self.candidates: list[Candidate] = []
        self._headroom = headroom
        self._seen = {self.original}
        if math.prod(map(len, self.grids)) <= _LISTED_IN_FULL:
            self.add(itertools.product(*self.grids))
        else:
            self.add(self._sample(seed))
            self.add_around(self.original)

    def values(self, point: Point) -> dict[Knob, Number]:
        return ranges.changed(dict(zip(self.knobs, point, strict=True)))

    def point(self, values: Values) -> Point:
        return tuple(values.get(knob, knob.value) for knob in self.knobs)

    def logs(self, points: Sequence[Point]) -> Array:
        """One row for each point: log(value / original value)."""
        table = np.array(points, float).reshape(-1, len(self.knobs))
        return np.asarray(np.log(table / self.original))

    def nearest(self, point: Sequence[float]) -> Point:
        pairs = zip(self.grids, point, strict=True)
        return tuple(_nearest(grid, wanted) for grid, wanted in pairs)

    def work(self, point: Point) -> float:
        """Relative to the original."""
        pairs = zip(self.knobs, point, strict=True)
        return math.prod(
            value / knob.value for knob, value in pairs if ranges.is_free_count(knob)
        )

    def with_work(self, point: Point, factor: float) -> Point:
        """About `factor` times the work, put on the counts that have moved most."""
        moved = list(self.nearest(point))
        moves = np.abs(self.logs([point])[0])
        for index in np.argsort(-moves, kind="stable"):
            knob = self.knobs[index]
            if ranges.is_free_count(knob) and abs(math.log(factor)) > _NEGLIGIBLE_WORK:
                moved[index] = _nearest(self.grids[index], point[index] * factor)
                factor *= point[index] / moved[index]
        return tuple(moved)

    def with_followers(self, point: Point) -> Point:
        """Cut each burn-in as far as the count that it has to stay under."""
        pairs = list(zip(self.knobs, point, strict=True))
        shares = {knob.place: value / knob.value for knob, value in pairs}
        moved = []
        for knob, value in pairs:
            leading = [shares[place] for place in knob.below if place in shares]
            moved.append(value * min([1, *leading]))
        return self.nearest(moved)

    def allows(self, point: Point) -> bool:
        values = self.values(point)
        sizes = [knob for knob in values if knob.kind != "rate"]
        work = math.prod(values[knob] / knob.value for knob in sizes)
        return work <= ranges.MAX_CURE and ranges.consistent(values, self.knobs)

    def add(self, points: Iterable[Point]) -> None:
        for point in points:
            if point not in self._seen and self.allows(point):
                self.candidates.append(self._candidate(point))
            self._seen.add(point)

    def add_around(self, point: Point) -> None:
        """Every line through `point`, and its neighbours, also with edits undone."""
        near = []
        for index, grid in enumerate(self.grids):
            self.add((*point[:index], value, *point[index + 1 :]) for value in grid)
            at = grid.index(point[index])
            near.append(sorted({*grid[max(0, at - 1) : at + 2], self.original[index]}))
        self.add(itertools.islice(itertools.product(*near), _LISTED_IN_FULL))

    def _candidate(self, point: Point) -> Candidate:
        values = self.values(point)
        settings = ranges.headroom_settings(values, self.knobs, self._headroom)
        edges = [self.point(setting) for setting in settings]
        price = sum(_price(knob, value) for knob, value in values.items())
        return Candidate(point, edges or [point], price, len(ranges.cut_counts(values)))

    def _sample(self, seed: int) -> Iterator[Point]:
        """Random settings, each also with one of its edits undone."""
        # scikit-optimize refuses a dimension with a single value.
        space = Space([Integer(0, max(1, len(grid) - 1)) for grid in self.grids])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            draws = space.rvs(_SAMPLED, random_state=seed % 2**32)
        for number, draw in enumerate(draws):
            pairs = zip(self.grids, draw, strict=True)
            point = tuple(grid[min(index, len(grid) - 1)] for grid, index in pairs)
            yield point
            undone = number % len(point)
            yield (*point[:undone], self.original[undone], *point[undone + 1 :])


def _nearest(grid: Sequence[Number], wanted: float) -> Number:
    return min(grid, key=lambda value: abs(math.log(value / wanted)))


def _price(knob: Knob, value: Number) -> float:
    distance = _PRICE_OF_DISTANCE * abs(math.log(value / knob.value))
    if ranges.is_count(knob) and not knob.is_size:
        return _PRICE_OF_COUNT + distance
    return _PRICE_OF_OTHER + distance
