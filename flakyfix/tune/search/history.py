"""Sends the search's runs to the workers, and remembers their outcomes."""

import statistics
from collections import deque
from collections.abc import Callable

from flakyfix.core.knobs import Values
from flakyfix.core.margins import allowances, largest_share_used
from flakyfix.core.stages import Baseline, TriedSetting
from flakyfix.core.subject import Request, Subject
from flakyfix.core.trials import MANY_WORKERS, Outcome, Pending
from flakyfix.tune.search.space import Point, SettingSpace

_FIRST_SEED = 1000  # the baseline and the screen have those below
# A cut that is slower than the original is of no use, nor a cure that adds too much.
_TIME_LIMIT_FACTOR = 1.5
_TIME_LIMIT_EXTRA = 1.0  # seconds, so that a pause of the machine ends no quick run


class History:
    def __init__(
        self,
        subject: Subject,
        space: SettingSpace,
        baseline: Baseline,
        curing: bool,
        longest_cure: float,
        on_failure: Callable[[Values], None],
    ) -> None:
        # An original that is to be cut may fail as rarely as the limit allows.
        known = [run for run in baseline.runs if curing or run.passed]
        self.runs: dict[Point, list[Outcome]] = {
            space.original: known or list(baseline.runs)
        }
        self._longest_cure = longest_cure
        self.spent = 0  # runs that were made or are under way
        self._subject = subject
        self._space = space
        self._baseline = baseline
        self._curing = curing
        self._on_failure = on_failure
        self._next_seed = _FIRST_SEED
        # Each setting, with the number of runs asked for, and those that were sent.
        self._queue: deque[tuple[Point, int, list[Pending]]] = deque()

    @property
    def under_way(self) -> list[Point]:
        return [point for point, _, _ in self._queue]

    def count(self, point: Point) -> int:
        return len(self.runs.get(point, []))

    def is_clean(self, point: Point) -> bool:
        """Whether it was run, and never failed."""
        return point in self.runs and all(run.passed for run in self.runs[point])

    def is_too_large(self, point: Point) -> bool:
        """Whether it ran out of time or memory."""
        return any(run.status in ("timed out", "faulted") for run in self.runs[point])

    def allowances(self) -> dict[str, float]:
        return allowances(self.all_runs())

    def all_runs(self) -> list[Outcome]:
        return [run for runs in self.runs.values() for run in runs]

    def send(self, point: Point, count: int) -> None:
        self._queue.append((point, count, self._submit(point, count)))
        self.spent += count

    def _submit(self, point: Point, count: int) -> list[Pending]:
        values = self._space.values(point)
        limit = _TIME_LIMIT_FACTOR * self._baseline.longest_seconds + _TIME_LIMIT_EXTRA
        if self._curing:
            limit = _TIME_LIMIT_FACTOR * self._longest_cure + _TIME_LIMIT_EXTRA
        pendings = [
            self._subject.submit([Request(values, "search", index, limit=limit)])
            for index in range(self._next_seed, self._next_seed + count)
        ]
        self._next_seed += count
        return pendings

    def _fill_idle_workers(self) -> None:
        """Further runs of the settings under way take no longer, and tell more."""
        width = self._subject.width
        idle = width - sum(len(pendings) for _, _, pendings in self._queue)
        if width >= MANY_WORKERS and self._baseline.random and idle > 0:
            point, _, pendings = self._queue[-1]
            pendings += self._submit(point, idle)

    def receive(self) -> None:
        """Wait for the oldest setting under way. One failure is enough to know."""
        self._fill_idle_workers()
        point, asked_for, pendings = self._queue[0]
        for position, pending in enumerate(pendings):
            (outcome,) = pending.result()
            self.runs.setdefault(point, []).append(outcome)
            if not outcome.passed:
                self._on_failure(self._space.values(point))
                _cancel(pendings[position + 1 :])
                # Those that a worker had begun are spent all the same.
                self.spent -= max(0, asked_for - position - 1 - self._subject.width)
                break
        self._queue.popleft()

    def receive_all(self) -> None:
        while self._queue:
            self.receive()

    def cancel_all(self) -> None:
        while self._queue:
            _, _, pendings = self._queue.pop()
            _cancel(pendings)

    def tried(self) -> tuple[TriedSetting, ...]:
        allowance = self.allowances()
        return tuple(
            TriedSetting(
                values=self._space.values(point),
                seconds=statistics.median(run.total_seconds for run in runs),
                margin=largest_share_used(runs, allowance),
                runs=len(runs),
                failures=sum(not run.passed for run in runs),
            )
            for point, runs in self.runs.items()
        )


def _cancel(pendings: list[Pending]) -> None:
    for pending in reversed(pendings):
        pending.cancel()
