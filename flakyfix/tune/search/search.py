"""The search: climb from the cheap end, refine, then settle the best with more runs.

It runs the edges of a candidate, which have a third less work, rather than the
candidate itself. They are cheaper, they show a tail sooner, and what is safe there
has its headroom already.
"""

import math
from collections.abc import Iterable, Sequence

from flakyfix.config.settings import Settings
from flakyfix.core.budget import Budget
from flakyfix.core.knobs import Knob
from flakyfix.core.margins import deviations_for, tightness
from flakyfix.core.stages import CHEAP_SECONDS, Baseline, Finalist, SearchResult
from flakyfix.core.subject import Subject
from flakyfix.core.trials import MANY_WORKERS
from flakyfix.tune.search import fallbacks
from flakyfix.tune.search.best import BestSoFar
from flakyfix.tune.search.forecast import LEAST_SPEEDUP, SETTLED_RUNS, Forecast
from flakyfix.tune.search.history import History
from flakyfix.tune.search.proposals import propose, rungs
from flakyfix.tune.search.risk import risk
from flakyfix.tune.search.space import Point, SettingSpace

# With the screen, these keep the search to about a third of a confirmation.
_MOST_RUNS_BY_KNOBS = {1: 72, 2: 92, 3: 108}
_RULE_OF_THREE = 3  # a confirmation takes about this many runs, over the limit
_RUNS_KEPT_FOR_SETTLING = 44  # one setting in full, and most of a second
_EXPLORING_RUNS = 4  # of one setting: the fewest that give a rough spread
_SETTLING_BATCH = 8  # between two fits; also what a candidate's other edges get
# Where failures come without warning from the margins, only a count can tell.
_SETTLED_RUNS_WITHOUT_WARNING = 56
_UNSUSPICIOUS_SCORE = -0.5  # a bad run would use 60% of the allowance
_RUNS_FOR_A_SPREAD = 3
_WORK_TO_SEE_A_FLOOR = 3  # times; sampling noise would fall to under 60%

# With this many times the work, sampling noise is under a quarter. If a run still uses
# this share of what it used, yet more work is unlikely to be the cure.
_WORK_THAT_HAS_TO_HELP = 20
_SHARE_THAT_SHOWS_HELP = 0.6

# The least chance of being safe. Settling tests the doubt, and so do the guards.
# A candidate that was not settled needs the models to be surer.
_CHANCE_TO_SETTLE = 0.4
_CHANCE_IF_UNSETTLED = 0.7
# The search aims far under the limit. A flaky test has little to lose, so a cure that
# may only just meet it still goes to the guards.
_CHANCE_OF_DOUBTFUL_CURE = 0.1
# Of the budget that is left at the start. The rest is for a draft and its guards.
_SHARE_OF_BUDGET = 0.3


class Search:
    def __init__(
        self,
        subject: Subject,
        knobs: Sequence[Knob],
        baseline: Baseline,
        curing: bool,
        settings: Settings,
        budget: Budget,
        best: BestSoFar,
    ) -> None:
        self._space = SettingSpace(knobs, curing, settings.headroom, settings.seed)
        self._longest_cure = baseline.seconds + settings.max_added
        self._history = History(
            subject,
            self._space,
            baseline,
            curing,
            self._longest_cure,
            best.note_failure,
        )
        self._width = subject.width
        self._curing = curing
        self._random = baseline.random
        self._deviations = deviations_for(settings.max_flake)
        self._budget = budget
        self._seconds_to_leave = (1 - _SHARE_OF_BUDGET) * budget.left
        self._most_runs = _MOST_RUNS_BY_KNOBS[min(len(knobs), max(_MOST_RUNS_BY_KNOBS))]
        self._runs_to_confirm = _RULE_OF_THREE / settings.max_flake
        self._best = best
        self._has_answer = False

    def run(self) -> SearchResult:
        if not self._space.candidates:
            return SearchResult((), self._history.tried())
        try:
            self._climb()
            if not any(run.passed for run in self._history.all_runs()):
                return SearchResult((), self._history.tried())
            self._refine()
            is_settled = self._settle()
        finally:
            self._history.cancel_all()
        return SearchResult(self._finalists(is_settled), self._history.tried())

    def _climb(self) -> None:
        """Go up until a rung looks safe. The failing runs are the cheap ones."""
        history = self._history
        steps = rungs(self._space, self._curing)
        if self._width >= MANY_WORKERS and not self._curing:
            steps = [[point for rung in steps for point in rung]]
        for rung in steps:
            if self._curing:
                rung = self._affordable(rung)
            # On few workers, one failing run is all that a rung should cost.
            first_runs = 1 if self._width < MANY_WORKERS else self._runs_to_explore()
            self._run_up_to(rung, first_runs)
            self._run_up_to(filter(history.is_clean, rung), self._runs_to_explore())
            if any(self._score(point) < 0 for point in rung):
                break
        self._look_for_noise_floor()

    def _affordable(self, rung: Sequence[Point]) -> list[Point]:
        """A dear cure is tried only while more work has been seen to help."""
        history, space = self._history, self._space
        forecast = self._forecast()
        larger = [p for p in history.runs if space.work(p) >= _WORK_THAT_HAS_TO_HELP]
        if larger and not any(map(self._helps, larger)):
            dearest = max(CHEAP_SECONDS, *map(forecast.seconds, larger))
            self._longest_cure = min(self._longest_cure, dearest)
        affordable = [p for p in rung if forecast.seconds(p) <= self._longest_cure]
        if affordable or any(map(history.is_clean, history.runs)):
            return affordable
        # Nothing has passed yet, and the limit lies between two rungs.
        most = max(history.runs, key=space.work)
        return [fallbacks.dearest(space, most, self._forecast().is_affordable)]

    def _helps(self, point: Point) -> bool:
        """Whether it does much better than the original, or beats all its runs."""
        original = self._history.runs[self._space.original]
        after = tightness(self._history.runs[point])
        if after <= _SHARE_THAT_SHOWS_HELP * tightness(original):
            return True
        return all(after < tightness([run]) for run in original)

    def _look_for_noise_floor(self) -> None:
        """A setting that passes, yet looks tight, may be as safe as any can be.

        The same setting with more work tells.
        """
        history, space = self._history, self._space
        passing = [
            p for p in history.runs if history.is_clean(p) and p != space.original
        ]
        if self._curing or not self._random or not passing:
            return
        if min(map(self._score, passing)) > _UNSUSPICIOUS_SCORE:
            more_work = space.with_work(passing[-1], _WORK_TO_SEE_A_FLOOR)
            self._run_up_to([more_work], self._runs_to_explore())

    def _run_up_to(self, points: Iterable[Point], count: int) -> None:
        for point in list(points):
            missing = count - self._history.count(point)
            if missing > 0:
                self._history.send(point, missing)
        self._history.receive_all()

    def _score(self, point: Point) -> float:
        runs, allowance = self._history.runs[point], self._history.allowances()
        return risk(runs, allowance, self._deviations, self._random).score

    def _refine(self) -> None:
        history = self._history
        size = self._runs_to_explore()
        # One more setting than fills the workers, so that they stay busy while the
        # models are fitted.
        most_under_way = math.ceil(self._width / size) + 1
        most_runs = self._most_runs - _RUNS_KEPT_FOR_SETTLING
        while history.spent + size <= most_runs and not self._must_hurry():
            if len(history.under_way) >= most_under_way:
                history.receive()
            point = self._proposal()
            if point is not None:
                history.send(point, size)
            elif history.under_way:
                history.receive()
            else:
                break
        history.receive_all()

    def _proposal(self) -> Point | None:
        excluded = set(self._history.under_way)
        if not self._random:
            excluded.update(self._history.runs)
        return propose(self._space, self._forecast(), excluded, self._curing)

    def _settle(self) -> bool:
        """Run the best candidate until it is known. False if that was cut short."""
        history = self._history
        while True:
            forecast = self._forecast()
            best = forecast.best(_CHANCE_TO_SETTLE)
            if best is None:
                return True
            point = self._edge_to_settle(forecast, best)
            missing = self._runs_to_settle() - history.count(point)
            if missing <= 0:
                return True
            runs_left = self._most_runs - history.spent
            if runs_left <= 0 or self._must_hurry():
                return False
            batch = max(_SETTLING_BATCH, self._width)
            history.send(point, min(missing, batch, runs_left))
            history.receive()

    def _edge_to_settle(self, forecast: Forecast, best: int) -> Point:
        doubtful = forecast.most_doubtful_edge(best)
        if not self._random or self._history.count(doubtful) < _SETTLING_BATCH:
            return doubtful
        # The guards try the other edges. The one with less work tells whether a
        # confirmation is worth its runs.
        return self._space.candidates[best].edges[0]

    def _runs_to_explore(self) -> int:
        return _EXPLORING_RUNS if self._random else 1

    def _runs_to_settle(self) -> int:
        """Settling spares a confirmation that fails, so it has to be much shorter."""
        if not self._random:
            return 1
        half = max(_SETTLING_BATCH, round(self._runs_to_confirm / 2))
        return min(self._runs_to_know(), half)

    def _runs_to_know(self) -> int:
        allowance = self._history.allowances()
        for runs in self._history.runs.values():
            passing = [run for run in runs if run.passed]
            if len(runs) > len(passing) >= _RUNS_FOR_A_SPREAD:
                score = risk(passing, allowance, self._deviations, random=True).score
                if score < _UNSUSPICIOUS_SCORE:
                    return _SETTLED_RUNS_WITHOUT_WARNING
        return SETTLED_RUNS

    def _must_hurry(self) -> bool:
        return self._has_answer and self._budget.left < self._seconds_to_leave

    def _forecast(self) -> Forecast:
        """Fit the models, and pass on the best answer that runs support so far."""
        forecast = Forecast(
            self._space,
            self._history,
            self._deviations,
            self._random,
            self._curing,
            self._longest_cure,
        )
        best = forecast.best(_CHANCE_IF_UNSETTLED)
        self._has_answer = best is not None
        if best is not None:
            point = self._space.candidates[best].point
            self._best.offer(self._finalist(forecast, point))
        return forecast

    def _finalists(self, is_settled: bool) -> tuple[Finalist, ...]:
        forecast = self._forecast()
        best = forecast.best(_CHANCE_TO_SETTLE if is_settled else _CHANCE_IF_UNSETTLED)
        if self._curing and (best is None or not forecast.has_clean_runs(best)):
            best = forecast.likeliest(_CHANCE_OF_DOUBTFUL_CURE)
        first = None if best is None else self._space.candidates[best].point
        points = (self._cures if self._curing else self._cuts)(forecast, first)
        return tuple(self._finalist(forecast, point) for point in points)

    def _cuts(self, forecast: Forecast, first: Point | None) -> list[Point]:
        if first is None:
            return []
        slowest = forecast.seconds(self._space.original) / LEAST_SPEEDUP
        points = [first, *fallbacks.of_cut(self._space, first)]
        return [point for point in points if forecast.seconds(point) < slowest]

    def _cures(self, forecast: Forecast, first: Point | None) -> list[Point]:
        if first is None:
            return self._dearest_cure(forecast)
        return [first, *fallbacks.of_cure(self._space, first, forecast.is_affordable)]

    def _dearest_cure(self, forecast: Forecast) -> list[Point]:
        """The setting with the most clean runs, with all the work that it may add."""
        history, space = self._history, self._space
        clean = [
            point
            for point in history.runs
            if history.is_clean(point) and point != space.original
        ]
        if not clean:
            return []
        start = space.nearest(max(clean, key=history.count))
        point = fallbacks.dearest(space, start, forecast.is_affordable)
        has_failed = point in history.runs and not history.is_clean(point)
        return [point] if forecast.is_affordable(point) and not has_failed else []

    def _finalist(self, forecast: Forecast, point: Point) -> Finalist:
        return Finalist(self._space.values(point), forecast.seconds(point))
