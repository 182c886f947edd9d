"""Times many tests, once each, on all workers."""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import suppress
from functools import partial
from operator import methodcaller
from typing import Any

from flakyfix.core.errors import BudgetSpent
from flakyfix.core.trials import Case, grouped
from flakyfix.run.jobs import Collection, TimedRun
from flakyfix.run.observations import remember_profiles
from flakyfix.run.runner import Runner, Ticket

# Each batch starts a pytest of its own. A few for each worker even out their loads.
_BATCHES_PER_WORKER = 3
# Fewer cases than this for each batch are not worth a further start.
_LEAST_CASES = 10
_WAIT_SECONDS = 0.25  # between redraws of the progress
# A case that was stopped is timed again only if its limit has grown by this factor.
_GROWTH_OF_LIMIT = 2


class Timer:
    """The times of some cases. Those of earlier calls come from the store."""

    def __init__(self, runner: Runner, cases: Sequence[Case]) -> None:
        self._runner = runner
        self._cases = cases
        # By file and id. A case that ends its process has None.
        self._known: dict[str, dict[str, float | None]] = {
            path: runner.store.recall(self._key("times", path)) or {}
            for path in {case.path for case in cases}
        }
        # By id, the seconds after which a case was stopped.
        self._stopped: dict[str, float] = (
            runner.store.recall(self._key("stopped")) or {}
        )
        self._running: dict[Ticket[Any], tuple[Sequence[Case], TimedRun]] = {}
        self._cpu_beyond_times: list[float] = []  # of each batch

    @property
    def missing(self) -> list[Case]:
        return [case for case in self._cases if case.id not in self._known[case.path]]

    @property
    def seconds(self) -> dict[str, float]:
        """By id, of the cases that ran to their end."""
        times = {case.id: self._known[case.path].get(case.id) for case in self._cases}
        return {test: seconds for test, seconds in times.items() if seconds is not None}

    @property
    def least_seconds(self) -> dict[str, float]:
        """By id, of the cases that were stopped."""
        return {
            c.id: self._stopped[c.id] for c in self.missing if c.id in self._stopped
        }

    @property
    def parallel_seconds(self) -> float:
        """CPU time that the tests of this call took on further cores, as workers do.

        Every batch has also paid for a start, which the one with the least shows.
        """
        start = max(0.0, min(self._cpu_beyond_times, default=0.0))
        return sum(max(0.0, each - start) for each in self._cpu_beyond_times)

    def run(self, limit: float, on_count: Callable[[int, int], None]) -> None:
        """Time what is missing until the budget ends. A case gets `limit` seconds."""
        wanted = [
            case
            for case in self.missing
            if limit > _GROWTH_OF_LIMIT * self._stopped.get(case.id, 0)
        ]
        for batch in _batches(wanted, self._runner.width):
            self._start(batch, limit)
        with suppress(BudgetSpent):
            while self._running:
                self._runner.while_waiting()
                runs = (run for _, run in self._running.values())
                left = sum(len(run.ids) - len(run.seconds) for run in runs)
                on_count(len(self._cases) - left, len(self._cases))
                wait([t.future for t in self._running], _WAIT_SECONDS, FIRST_COMPLETED)
                for ticket in [t for t in self._running if t.future.done()]:
                    self._ended(*self._running.pop(ticket), *ticket.result())
        for ticket, (cases, run) in self._running.items():
            ticket.cancel()
            self._keep(cases, run.seconds.copy(), limit)
            remember_profiles(self._runner, run.profiles.copy())

    def _start(self, batch: Sequence[Case], limit: float) -> None:
        paths = list(dict.fromkeys(case.path for case in batch))
        run = TimedRun(frozenset(case.id for case in batch), limit)
        work = partial(self._runner.use, methodcaller("collect", paths, run))
        self._running[self._runner.start(work)] = batch, run

    def _ended(
        self, batch: Sequence[Case], run: TimedRun, found: Collection, cpu: float
    ) -> None:
        self._runner.charge("baseline", cpu, runs=len(found.seconds))
        self._cpu_beyond_times.append(cpu - sum(found.seconds.values()))
        remember_profiles(self._runner, found.profiles)
        # Ids that hold an address differ in every process, and never get a time.
        collected = {case.id for case in found.cases}
        later = [c for c in batch if c.id in collected and c.id not in found.seconds]
        if math.inf not in found.seconds.values():
            later = later[1:]  # no limit was reached, so this one ended the process
        ended = {case.id for case in batch} - {case.id for case in later}
        self._keep(batch, {id: found.seconds.get(id) for id in ended}, run.limit)
        if later:
            self._start(later, run.limit)

    def _keep(
        self, batch: Sequence[Case], seconds: Mapping[str, float | None], limit: float
    ) -> None:
        store = self._runner.store
        for case in batch:
            if seconds.get(case.id) == math.inf:
                self._stopped[case.id] = limit
                store.remember(self._key("stopped"), self._stopped)
            elif case.id in seconds:
                self._known[case.path][case.id] = seconds[case.id]
        for path in {case.path for case in batch}:
            store.remember(self._key("times", path), self._known[path])

    def _key(self, *parts: str) -> str:
        return self._runner.identity.key(*parts)


def _batches(cases: Sequence[Case], width: int) -> list[list[Case]]:
    """Runs of neighbours, so that they share fixtures. No function is split."""
    count = max(width, min(_BATCHES_PER_WORKER * width, len(cases) // _LEAST_CASES))
    size = math.ceil(len(cases) / count) if width > 1 else len(cases)
    batches: list[list[Case]] = []
    for function in grouped(cases, lambda case: case.function).values():
        if not batches or len(batches[-1]) >= size:
            batches.append([])
        batches[-1] += function
    return batches
