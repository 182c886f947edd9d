"""What the models say of every candidate, given the runs so far."""

import math
import statistics
from collections.abc import Mapping
from itertools import permutations

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from flakyfix.core.margins import tails, worst_tail
from flakyfix.tune.search.history import History
from flakyfix.tune.search.models import Array, RiskModel, TimeModel, count_mask
from flakyfix.tune.search.risk import risk
from flakyfix.tune.search.space import Point, SettingSpace

LEAST_SPEEDUP = 1.18  # a saving of 15%, which is the least that the promise allows
# With this many runs, the spread of a setting is known to about 15%.
SETTLED_RUNS = 24

# In log time, as the prices of edits are: a modest saving beats none.
_PRICE_OF_NO_PATCH = 0.3
# The last hundredth of the time, and the last 2 ms, are not worth a risk.
_NEGLIGIBLE_SHARE = 0.01
_NEGLIGIBLE_SECONDS = 0.002
# Of the original's time. A further count is a further edit to review, and may reach
# further tests. Halving what little time is left does not pay for that.
_SHARE_FOR_FURTHER_CUT = 0.05
# How far the model is believed about runs under way: as much as a few real runs.
_VARIANCE_OF_BELIEF = 0.05

# Noise that no work removes can keep every setting near a bound. What counts then is
# getting no nearer, so a setting on that floor is scored as using this much.
_SCORE_ON_NOISE_FLOOR = math.log(0.7)
# Two settings show a floor if one has this many times the work, and still uses this
# share of what the other uses. Sampling noise would fall to 0.71 or less.
_FLOOR_WORK_RATIO = 2
_FLOOR_USE_RATIO = 0.8
_FALLING_USE_RATIO = 0.6  # under this, more work has helped beyond chance
_FLOOR_RUNS = 4  # a floor that is seen wrongly is undone by the settling runs
# After this many clean runs of the original, a check that still looks about to fail
# has a bounded spread, and says nothing of a cut.
_RUNS_TO_DISTRUST_A_CHECK = 32
_SAME_VALUE = 1e-6  # in logs


class Forecast:
    """`chance` and `cost` have one entry for each of the space's candidates."""

    def __init__(
        self,
        space: SettingSpace,
        history: History,
        deviations: float,
        random: bool,
        curing: bool,
        most_seconds: float,
    ) -> None:
        """A cure may take `most_seconds` for one run."""
        self._most_seconds = most_seconds
        self._space = space
        self._history = history
        self._deviations = deviations
        self._random = random
        self._curing = curing
        self._time = self._time_model()
        self._edges = [edge for each in space.candidates for edge in each.edges]
        self._starts = np.cumsum([0, *(len(each.edges) for each in space.candidates)])
        self._edge_chance = self._chance_of_edges()
        # Of being safe: a candidate is as safe as its most doubtful edge.
        self.chance: Array = np.minimum.reduceat(self._edge_chance, self._starts[:-1])
        # Log time plus the price of the edits. For a cut, under 0 beats no patch.
        self.cost = self._costs()

    def seconds(self, point: Point) -> float:
        return float(self._time.predict(self._space.logs([point]))[0])

    def is_affordable(self, point: Point) -> bool:
        """As a cure."""
        return self.seconds(point) <= self._most_seconds

    def most_doubtful_edge(self, candidate: int) -> Point:
        start, end = self._starts[candidate], self._starts[candidate + 1]
        return self._edges[int(start + np.argmin(self._edge_chance[start:end]))]

    def best(self, least_chance: float) -> int | None:
        """The cheapest candidate that is likely enough to be safe."""
        eligible = (self.chance >= least_chance) & np.isfinite(self.cost)
        if not self._curing:
            eligible &= self.cost < 0
        indices = np.flatnonzero(eligible)
        if not len(indices):
            return None
        return int(indices[np.argmin(self.cost[indices])])

    def likeliest(self, least_chance: float) -> int | None:
        """The affordable candidate with runs that is likeliest to be safe."""
        has_runs = [self.has_clean_runs(index) for index in range(len(self.cost))]
        chance = np.where(np.isfinite(self.cost) & has_runs, self.chance, 0)
        return int(np.argmax(chance)) if chance.max() >= least_chance else None

    def has_clean_runs(self, index: int) -> bool:
        """Far from all runs, the models only repeat their prior."""
        candidate = self._space.candidates[index]
        return any(map(self._history.is_clean, [candidate.point, *candidate.edges]))

    def _costs(self) -> Array:
        candidates = self._space.candidates
        logs = self._space.logs([each.point for each in candidates])
        seconds = self._time.predict(logs)
        original = self.seconds(self._space.original)
        negligible = _NEGLIGIBLE_SHARE * original + _NEGLIGIBLE_SECONDS
        further_cuts = np.array([max(0, each.cuts - 1) for each in candidates])
        charged = seconds + _SHARE_FOR_FURTHER_CUT * original * further_cuts
        cost = np.log((charged + negligible) / (original + negligible))
        cost += np.array([each.price for each in candidates])
        if self._curing:
            return np.where(seconds <= self._most_seconds, cost, np.inf)
        saves_enough = seconds * LEAST_SPEEDUP < original
        return np.where(saves_enough, cost - _PRICE_OF_NO_PATCH, np.inf)

    def _chance_of_edges(self) -> Array:
        history = self._history
        points = list(history.runs)
        scores, variances = self._scores(points)
        model = self._risk_model(points, scores, variances)
        edge_logs = self._space.logs(self._edges)
        mean, deviation = model.predict(edge_logs)
        chance: Array = ndtr(-mean / deviation)
        for point, score in zip(points, scores, strict=True):
            is_known = history.count(point) >= SETTLED_RUNS
            if score > 0 and (is_known or not history.is_clean(point)):
                chance[self._no_better_than(point, edge_logs)] = 0
        return chance

    def _scores(self, points: list[Point]) -> tuple[Array, Array]:
        history = self._history
        allowance = self._trusted_allowances()
        risks = [
            risk(history.runs[point], allowance, self._deviations, self._random)
            for point in points
        ]
        scores = np.array([each.score for each in risks])
        clean = np.array([history.is_clean(point) for point in points])
        floors = [points.index(point) for point in self._on_noise_floor(allowance)]
        if floors:
            excess = max(0.0, np.median(scores[floors]) - _SCORE_ON_NOISE_FLOOR)
            scores -= clean * excess
        return scores, np.array([each.variance for each in risks])

    def _trusted_allowances(self) -> dict[str, float]:
        allowance = self._history.allowances()
        original = self._history.runs[self._space.original]
        if not self._curing and len(original) >= _RUNS_TO_DISTRUST_A_CHECK:
            for name, tail in tails(original, allowance, self._deviations).items():
                if tail.use > 1:
                    del allowance[name]
        return allowance

    def _on_noise_floor(self, allowance: Mapping[str, float]) -> list[Point]:
        """Clean settings that more work would bring no further from their bounds."""
        if self._curing:
            return []
        history, space = self._history, self._space
        worst = {
            point: worst_tail(runs, allowance, self._deviations)
            for point, runs in history.runs.items()
            if history.is_clean(point)
            and (len(runs) >= _FLOOR_RUNS or not self._random)
        }
        uses = {point: tail.mean for point, tail in worst.items()}
        # Standard errors of those means, so that a few lucky runs hide no floor.
        errors = {
            point: tail.spread / self._deviations / math.sqrt(history.count(point))
            for point, tail in worst.items()
        }
        if space.original in uses:
            return [space.original]  # a cut cannot have more work than this
        flat, falling = [], set()
        for less, more in permutations(uses, 2):
            if space.work(more) < _FLOOR_WORK_RATIO * space.work(less):
                continue
            if uses[more] >= _FLOOR_USE_RATIO * uses[less]:
                flat.append((less, more))
            elif uses[more] + errors[more] < _FALLING_USE_RATIO * uses[less]:
                falling.add(less)
        on_floor = [pair for pair in flat if falling.isdisjoint(pair)]
        return list({point for pair in on_floor for point in pair})

    def _risk_model(
        self, points: list[Point], scores: Array, variances: Array
    ) -> RiskModel:
        knobs, logs = self._space.knobs, self._space.logs(points)
        model = RiskModel(knobs, logs, scores, variances)
        if not self._history.under_way:
            return model
        # Believe the model about runs under way, so that the next one goes elsewhere.
        waiting = self._space.logs(self._history.under_way)
        believed, _ = model.predict(waiting)
        return RiskModel(
            knobs,
            np.vstack([logs, waiting]),
            np.append(scores, believed),
            np.append(variances, [_VARIANCE_OF_BELIEF] * len(waiting)),
        )

    def _no_better_than(self, bad: Point, logs: Array) -> NDArray[np.bool_]:
        """Which rows have the same rates as a bad setting, and no more work."""
        (bad_logs,) = self._space.logs([bad])
        alike = np.abs(logs - bad_logs) < _SAME_VALUE
        # A crash may be about one value only, such as a size that does not divide.
        crashed = any(run.status == "errored" for run in self._history.runs[bad])
        # The smallest cure has less work than the flaky original at its edge.
        is_to_be_cured = self._curing and bad == self._space.original
        if crashed or is_to_be_cured:
            return np.asarray(np.all(alike, axis=1))
        worse = logs < bad_logs
        if self._curing and self._history.is_too_large(bad):
            worse = logs > bad_logs
        counts = count_mask(self._space.knobs).astype(bool)
        return np.asarray(np.all(alike | (counts & worse), axis=1))

    def _time_model(self) -> TimeModel:
        times: dict[tuple[Point, str], list[float]] = {}
        for point, runs in self._history.runs.items():
            for run in runs:
                # A run that fails may have stopped early, but a cure has few others.
                is_whole = run.passed or (self._curing and run.status == "failed")
                if is_whole or point == self._space.original:
                    times.setdefault((point, run.host), []).append(run.total_seconds)
        seconds = np.array([statistics.median(each) for each in times.values()])
        logs = self._space.logs([point for point, _ in times])
        return TimeModel(self._space.knobs, logs, seconds, [host for _, host in times])
