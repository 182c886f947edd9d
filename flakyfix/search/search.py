"""The search: explore by expected saving times chance of being safe, then settle the best setting with more runs.

It runs the edges of a setting (see `ranges.edges`) rather than the setting itself. They are cheaper, they show a
tail sooner, and what is safe there has its headroom already.
"""

import math
import statistics
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from flakyfix.config.settings import Settings
from flakyfix.core.knobs import Knob, Number, Values
from flakyfix.core.margins import deviations_for, rooms, tails
from flakyfix.core.ranges import MAX_CURE, is_count
from flakyfix.core.subject import Request, Subject
from flakyfix.core.trials import Outcome, Pending, shows_randomness
from flakyfix.search.models import Array, RiskModel, TimeModel, risk
from flakyfix.search.space import Answers, Point

MAX_RUNS = 160
_FIRST_SEED = 1000  # the baseline has those below
_EXPLORING, _SETTLING, _SETTLING_BLIND = 4, 24, 56  # runs of one setting
# Work relative to the original's, for the first settings to try. Cheap ones come first.
_DEEP_CUTS, _MILD_CUTS, _RAISES = (1 / 200, 1 / 25, 1 / 5), (1 / 3, 1 / 2), (2.5, 8)
_STEPS_BACK = (
    1.5,
    2.2,
    3,
    4,
    5,
    5,
)  # each failure says that the margins mislead, so the steps grow
_RISK_OF_ORIGINAL = math.log(0.7)  # at most, if it never fails
_WORTH = 1.18  # the least speed-up: a saving of 15%
_PRICE_OF_NO_PATCH = (
    0.3  # in log time, as the prices of edits are: a modest saving beats none
)


@dataclass(frozen=True)
class Finalist:
    values: dict[Knob, Number]
    seconds: float  # predicted


@dataclass(frozen=True)
class Found:
    finalists: list[Finalist]  # the best first, then ever safer ones
    tried: list[tuple[dict[Knob, Number], list[Outcome]]]


@dataclass(frozen=True)
class _View:
    """What the models say of every answer."""

    chance: Array  # of being safe
    cost: Array  # log time plus the price of its edits, relative to making no patch
    weakest: Callable[[int], Point]  # the edge most in doubt
    time: TimeModel


class Search:
    def __init__(
        self,
        subject: Subject,
        knobs: Sequence[Knob],
        baseline: Sequence[Outcome],
        settings: Settings,
        curing: bool,
        on_best: Callable[[Values, float], None] = lambda values, seconds: None,
    ) -> None:
        self._subject, self._curing, self._on_best = subject, curing, on_best
        self._answers = Answers(knobs, curing, settings.headroom, settings.seed)
        self._runs: dict[Point, list[Outcome]] = {
            self._answers.original: list(baseline)
        }
        self._deviations = deviations_for(settings.max_flake)
        self._random = shows_randomness(baseline)
        self._seconds = statistics.median(run.seconds for run in baseline)
        self._slowest = max(run.seconds for run in baseline)
        self._spent = 0
        self._queue: deque[tuple[Point, list[Pending]]] = deque()

    def run(self) -> Found:
        finalists: list[Finalist] = []
        try:
            if self._answers.points:
                self._explore(_RAISES if self._curing else _DEEP_CUTS)
                if not self._curing and self._best(self._view(), 0.4) is None:
                    self._explore(_MILD_CUTS)
                self._settle()
                finalists = self._finalists()
        finally:
            for _, pendings in self._queue:
                for pending in pendings:
                    pending.cancel()
        return Found(
            finalists,
            [(self._answers.values(point), runs) for point, runs in self._runs.items()],
        )

    def _explore(self, factors: Sequence[float]) -> None:
        size = _EXPLORING if self._random else 1
        allowed = (
            min(MAX_RUNS - 2 * _SETTLING - self._spent, 36 * len(self._answers.knobs))
            // _EXPLORING
        )
        # One more setting than fills the workers, so that they stay busy while the models are fitted.
        ahead = math.ceil(self._subject.width / size) + 1
        openings = self._openings(factors)
        for _ in range(allowed):
            if len(self._queue) >= ahead:
                self._receive()
            point = next(openings, None) or self._proposal()
            while point is None and self._queue:
                self._receive()
                point = self._proposal()
            if point is None:
                break
            self._send(point, size)
        while self._queue:
            self._receive()

    def _openings(self, factors: Sequence[float]) -> Iterator[Point]:
        """Along the first count, and along the valley where a rate makes up for it."""
        answers, seen = self._answers, set(self._runs)
        rate = next(
            (index for index, knob in enumerate(answers.knobs) if knob.kind == "rate"),
            None,
        )
        for factor in factors:
            point = answers.with_work(answers.original, factor)
            options = [self._with_followers(point)]
            if rate is not None:
                options.append(
                    answers.nearest(
                        [
                            v / factor if i == rate else v
                            for i, v in enumerate(options[0])
                        ]
                    )
                )
            yield from (option for option in options if option not in seen)
            seen.update(options)

    def _with_followers(self, point: Point) -> Point:
        knobs = self._answers.knobs
        ratios = {
            knob.place: value / knob.value
            for knob, value in zip(knobs, point, strict=True)
        }
        shares = [
            min((ratios[place] for place in knob.below if place in ratios), default=1)
            for knob in knobs
        ]
        return self._answers.nearest(
            [value * min(1, share) for value, share in zip(point, shares, strict=True)]
        )

    def _proposal(self) -> Point | None:
        view = self._view()
        best = self._best(view, 0.75)
        to_beat = (
            view.cost[best]
            if best is not None
            else view.cost.max() + 0.5
            if self._curing
            else 0.0
        )
        promise = view.chance * np.maximum(0, to_beat - view.cost)
        waiting = {point for point, _ in self._queue}
        for index in np.argsort(-promise)[:20]:
            point = view.weakest(index)
            if (
                promise[index] > 0.03
                and point not in waiting
                and (self._random or point not in self._runs)
            ):
                self._answers.add_around(self._answers.points[index])
                return point
        return None

    def _settle(self) -> None:
        while self._spent < MAX_RUNS:
            view = self._view()
            best = self._best(view, 0.4)
            if best is None:
                return
            # The guards try the other edges; this one decides whether confirmation is worth its runs.
            point = self._answers.edges[best][0] if self._random else view.weakest(best)
            weakest = view.weakest(best)
            if len(self._runs.get(weakest, [])) < (
                2 * _EXPLORING if self._random else 1
            ):
                point = weakest
            missing = self._runs_to_settle() - len(self._runs.get(point, []))
            if missing <= 0:
                return
            self._send(
                point,
                min(
                    missing,
                    max(2 * _EXPLORING, self._subject.width),
                    MAX_RUNS - self._spent,
                ),
            )
            self._receive()

    def _runs_to_settle(self) -> int:
        """More where failures come without warning from the margins."""
        if not self._random:
            return 1
        room = rooms(run for runs in self._runs.values() for run in runs)
        for runs in self._runs.values():
            passing = [run for run in runs if run.passed]
            if (
                len(runs) > len(passing) > 2
                and risk(passing, room, self._deviations)[0] < -0.5
            ):
                return _SETTLING_BLIND
        return _SETTLING

    def _best(self, view: _View, chance: float) -> int | None:
        gains = view.cost < (math.inf if self._curing else 0)
        eligible = np.flatnonzero((view.chance >= chance) & gains)
        if not len(eligible):
            return None
        best = int(eligible[np.argmin(view.cost[eligible])])
        point = self._answers.points[best]
        self._on_best(self._answers.values(point), self._predicted(view, point))
        return best

    def _finalists(self) -> list[Finalist]:
        view, answers = self._view(), self._answers
        # Out of runs, the best has not been settled, so the models have to be surer of it.
        best = self._best(view, 0.4 if self._spent < MAX_RUNS else 0.7)
        if best is None:
            return []
        ladder = self._ladder(answers.points[best])
        finalists = [
            Finalist(answers.values(point), self._predicted(view, point))
            for point in ladder
        ]
        original = self._predicted(view, answers.original)
        return [
            finalist
            for finalist in finalists
            if self._curing or finalist.seconds * _WORTH < original
        ]

    def _ladder(self, best: Point) -> list[Point]:
        """More and more work, with rates and batch sizes going part of the way back to the original's."""
        answers, ladder = self._answers, [best]
        span = math.log((MAX_CURE if self._curing else 1) / answers.work(best))
        for factor in _STEPS_BACK:
            left = math.log(
                (MAX_CURE if self._curing else 1) / answers.work(ladder[-1])
            )
            # Near the end of the range, go about half of the remaining way.
            safer = answers.with_work(
                ladder[-1], math.exp(min(math.log(factor), max(0.55 * left, 0.25)))
            )
            if safer == ladder[-1]:
                break
            back = (
                0
                if self._curing
                else 0.6 * math.log(answers.work(safer) / answers.work(best)) / span
            )
            eased = (
                now if is_count(knob) else first * (knob.value / first) ** back
                for knob, now, first in zip(answers.knobs, safer, best, strict=True)
            )
            safer = answers.nearest(list(eased))
            answers.add([safer])
            if safer not in answers.points:
                break
            ladder.append(safer)
        return ladder

    def _predicted(self, view: _View, point: Point) -> float:
        return float(view.time.predict(self._answers.logs([point]))[0])

    def _view(self) -> _View:
        answers, points = self._answers, list(self._runs)
        room = rooms(run for runs in self._runs.values() for run in runs)
        if not self._curing:
            # A check that looks tight even in the reliable original, as a bounded one does, says nothing of a cut.
            for name, (tail, _) in tails(
                self._runs[answers.original], room, self._deviations
            ).items():
                if tail > 1 and len(self._runs[answers.original]) >= 32:
                    del room[name]
        scores, variances = np.array(
            [risk(self._runs[point], room, self._deviations) for point in points]
        ).T
        clean = np.array(
            [all(run.passed for run in self._runs[point]) for point in points]
        )
        if clean[0] and not self._curing:
            # Noise that no work removes can keep every setting near a bound: what counts is getting no nearer.
            scores -= clean * max(0.0, scores[0] - _RISK_OF_ORIGINAL)
        logs = answers.logs(points)
        model = RiskModel(
            answers.knobs,
            logs,
            scores,
            variances if self._random else np.full(len(points), 1e-3),
        )
        if self._queue:  # believe the model about runs under way, so that the next proposal goes elsewhere
            waiting = answers.logs([point for point, _ in self._queue])
            believed = (
                np.append(scores, model.predict(waiting)[0]),
                np.append(variances, [0.05] * len(waiting)),
            )
            model = RiskModel(answers.knobs, np.vstack([logs, waiting]), *believed)

        flat = [edge for edges in answers.edges for edge in edges]
        starts = np.cumsum([0, *map(len, answers.edges)])
        at = answers.logs(flat)
        mean, deviation = model.predict(at)
        safe = ndtr(-mean / deviation)
        for point, where, score in zip(points, logs, scores, strict=True):
            runs = self._runs[point]
            if score > 0 and (
                len(runs) >= _SETTLING or not all(run.passed for run in runs)
            ):
                safe[self._no_better(at, where, runs)] = 0

        time = self._time_model()
        seconds = time.predict(answers.logs([answers.original, *answers.points]))
        padded = np.log(
            seconds + 0.01 * seconds[0] + 0.002
        )  # the last hundredth is not worth a risk
        cost = padded[1:] - padded[0] + np.array(answers.prices)
        if not self._curing:
            cost = np.where(
                seconds[1:] * _WORTH < seconds[0], cost - _PRICE_OF_NO_PATCH, np.inf
            )
        chance = np.minimum.reduceat(safe, starts[:-1])
        return _View(
            chance,
            cost,
            lambda i: flat[starts[i] + int(np.argmin(safe[starts[i] : starts[i + 1]]))],
            time,
        )

    def _no_better(
        self, at: Array, bad: Array, runs: Sequence[Outcome]
    ) -> NDArray[np.bool_]:
        """Settings with the same rates and no more work than a bad one. A crash may be about one value only."""
        counts = np.array(
            [is_count(knob) and not knob.below for knob in self._answers.knobs]
        )
        alike = np.abs(at - bad) < 1e-6
        ordered = all(run.status != "errored" for run in runs) and not (
            self._curing and not bad.any()
        )
        return np.asarray(np.all(alike | (ordered & counts & (at < bad)), axis=1))

    def _time_model(self) -> TimeModel:
        groups: dict[tuple[Point, str], list[float]] = {}
        for point, runs in self._runs.items():
            for run in runs:
                if (
                    run.passed or point == self._answers.original
                ):  # a run that fails may have stopped early
                    groups.setdefault((point, run.host), []).append(run.seconds)
        seconds = np.array([statistics.median(times) for times in groups.values()])
        logs = self._answers.logs([point for point, _ in groups])
        return TimeModel(
            self._answers.knobs, logs, seconds, [host for _, host in groups]
        )

    def _send(self, point: Point, count: int) -> None:
        values = self._answers.values(point)
        growth = math.prod(
            max(1, value / knob.value)
            for knob, value in values.items()
            if knob.kind != "rate"
        )
        limit = (3 * growth if self._curing else 1.5) * self._slowest + 1
        seeds = range(_FIRST_SEED + self._spent, _FIRST_SEED + self._spent + count)
        self._spent += count
        self._queue.append(
            (
                point,
                [
                    self._subject.submit([Request(values, "search", i, limit=limit)])
                    for i in seeds
                ],
            )
        )

    def _receive(self) -> None:
        point, pendings = self._queue[0]
        runs = self._runs.setdefault(point, [])
        for index, pending in enumerate(pendings):
            runs.extend(pending.result())
            if runs[-1].status in ("timed out", "errored", "skipped"):
                for hopeless in reversed(pendings[index + 1 :]):
                    hopeless.cancel()
                break
        self._queue.popleft()
