"""Runs one proposal: what it costs, and whether anything speaks against it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from flakyfix.core.knobs import Values
from flakyfix.core.margins import allowances, largest_share_used
from flakyfix.core.ranges import growth
from flakyfix.core.trials import Case, Outcome, failed
from flakyfix.proof.change import Change, Guard
from flakyfix.proof.guards import regime
from flakyfix.proof.prove import first_failure
from flakyfix.tune import samples
from flakyfix.tune.tried import Tried
from flakyfix.tune.workbench import Workbench

# A run is too slow to matter at this many times what the best change takes, plus 1 s.
_PATIENCE = 2.0
# A sample of the tests may overstate a cost by this factor. If it keeps this share of
# the original's time or the best change's, though, the rest are not run.
_ERROR_OF_SAMPLE = 1.3
_SHARE_OF_NO_GAIN = 0.9


def try_cure(bench: Workbench, values: Values, guards: Sequence[Guard]) -> Tried:
    change = bench.change(values)
    against = first_failure(change, guards)
    run = [case for case in change.cases if change.samples[case]]
    savings = {c: bench.baseline(c).seconds - change.seconds_after(c) for c in run}
    is_too_dear = -min(savings.values(), default=0) > bench.settings.max_added
    cost = math.inf if is_too_dear else growth(values)
    tried = Tried(values, cost, savings, against)
    return _with_runs(tried, [each for case in run for each in change.samples[case]])


def try_cut(
    bench: Workbench, values: Values, guards: Sequence[Guard], best: Tried, most: float
) -> Tried:
    """Each stage is timed first, since only a cost under `most` is worth the guards.

    With no guards, it ends as soon as the cost is known.
    """
    change = bench.change(values)
    timing, against = _Timing(bench, change, best), None
    shares: list[float] = []  # at which it crosses into another regime
    for cases in _stages(bench, change):
        part = change.only(cases)
        timed = timing.add(part)
        if timing.is_over(most):
            return replace(timing.tried(), is_judged=False, dearer_than=most)
        if not guards:
            if timing.is_telling:
                break
            continue
        if any(map(failed, timed.committed.values())):
            part = timed  # which is witness enough
        against = first_failure(part, guards)
        shares += (crossing.share for crossing in regime.crossings(part))
        if against:
            bench.blamed.append(bench.case_of(against))
            break
    crossed_at = max(shares, default=None)
    tried = replace(timing.tried(), against=against, crossed_at=crossed_at)
    return replace(tried, is_judged=bool(guards))


def time_again(
    bench: Workbench, tried: Tried, guards: Sequence[Guard], best: Tried, most: float
) -> Tried:
    """A second timing counts if it brings the cost under `most`."""
    change = replace(bench.change(tried.values), repetition=1)
    timing = _Timing(bench, change, best)
    timing.add(change.only(case for case in change.reached if case in bench.looks))
    again = timing.tried()
    if again.failures or again.cost >= most:
        return tried
    judged = try_cut(bench, tried.values, guards, best, math.inf)
    return replace(judged, cost=again.cost, savings=again.savings)


def runs_if_all_pass(bench: Workbench, values: Values) -> dict[Case, Outcome] | None:
    """As committed. A failure is likely, so one test goes first and alone."""
    change = replace(bench.change(values), mode=bench.mode)
    runs: dict[Case, Outcome] = {}
    first, *later = _stages(bench, change)
    for cases in (first[:1], first, *later):
        runs |= change.only(cases).up_to_a_failure().committed
        if any(map(failed, runs.values())):
            return None
    return runs


def _stages(bench: Workbench, change: Change) -> Iterator[list[Case]]:
    looks = {case: bench.looks[case] for case in change.reached if case in bench.looks}
    return samples.in_stages(looks, change.reached, bench.blamed)


class _Timing:
    """The cost of a cut, as far as the tests that have run with it show."""

    def __init__(self, bench: Workbench, change: Change, best: Tried) -> None:
        self._bench, self._values, self._best = bench, change.values, best
        self._asked = {c: bench.looks[c] for c in change.reached if c in bench.looks}
        self._before: dict[Case, Outcome] = {}
        self._after: dict[Case, Outcome] = {}

    def add(self, part: Change) -> Change:
        """Returns `part` as it was timed. Unasked tests need only their traced run."""
        self._before |= self._bench.before(part.cases)
        if not self._asked.keys().isdisjoint(part.cases):
            part = replace(part, mode=self._bench.mode, limit=self._limit(part.cases))
        part = part.up_to_a_failure()
        self._after |= part.committed
        return part

    @property
    def is_telling(self) -> bool:
        """Tests that were blamed for a rejection may be those that gain least."""
        has_failed = any(map(failed, self._after.values()))
        are_all_blamed = self._after.keys() <= set(self._bench.blamed)
        return has_failed or not (self._is_sample and are_all_blamed)

    def is_over(self, most: float) -> bool:
        if not (self.is_telling and self._is_sample):
            return self.is_telling and self._cost > most
        ceiling = _SHARE_OF_NO_GAIN * self._bench.seconds
        if self._best.values and most < self._best.cost:
            run = [case for case in self._after if case in self._asked]
            after = sum(self._after[case].total_seconds for case in run)
            if after > _SHARE_OF_NO_GAIN * sum(map(self._with_best, run)):
                return True
        return self._cost > max(most, min(_ERROR_OF_SAMPLE * most, ceiling))

    def tried(self) -> Tried:
        """A test that has not run is taken to keep the same share as the others."""
        bench, saved = self._bench, 1 - self._share_left
        savings = {case: saved * bench.baseline(case).seconds for case in self._asked}
        for case, run in self._after.items():
            before = self._before[case].total_seconds
            usual = min(before, bench.baseline(case).seconds)
            savings[case] = usual * (1 - run.total_seconds / before) if before else 0
        tried = _with_runs(
            Tried(self._values, self._cost, savings), self._after.values()
        )
        asked = (run for case, run in self._after.items() if case in self._asked)
        return replace(tried, seconds=sum(run.total_seconds for run in asked))

    @property
    def _is_sample(self) -> bool:
        return not self._asked.keys() <= self._after.keys()

    @property
    def _share_left(self) -> float:
        before = {c: run for c, run in self._before.items() if c in self._asked}
        return samples.share_left(before, self._after)

    @property
    def _cost(self) -> float:
        if not self._after or any(
            r.status == "timed out" for r in self._after.values()
        ):
            return math.inf
        at_stake = samples.share_of(self._asked, self._bench.looks)
        return self._bench.seconds * (1 - at_stake * (1 - self._share_left))

    def _with_best(self, case: Case) -> float:
        return self._before[case].total_seconds - self._best.savings.get(case, 0)

    def _limit(self, cases: Sequence[Case]) -> float:
        def on_the_clock(case: Case) -> float:
            run = self._before[case]
            return self._with_best(case) + run.waited_seconds + run.lazy_import_seconds

        return _PATIENCE * (max(map(on_the_clock, cases)) + 1)


def _with_runs(tried: Tried, outcomes: Iterable[Outcome]) -> Tried:
    """A run that was ended early says nothing about failing."""
    runs = [
        run for run in outcomes if tried.cost < math.inf or run.status != "timed out"
    ]
    return replace(
        tried,
        margin=largest_share_used(runs, allowances(runs)),
        seconds=sum(run.total_seconds for run in runs),
        runs=len(runs),
        failures=sum(map(failed, runs)),
    )
