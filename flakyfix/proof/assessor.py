"""Applies guards to one candidate, and keeps what they find."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from flakyfix.core.errors import BudgetSpent
from flakyfix.core.findings import GuardResult
from flakyfix.core.knobs import Values
from flakyfix.core.reasons import Reason
from flakyfix.core.stages import Assessment, Baseline, Decision, ReachedTest
from flakyfix.core.trials import MANY_WORKERS
from flakyfix.proof.binomial import count_of
from flakyfix.proof.decision import decide
from flakyfix.proof.evidence import Evidence, Given, Guard
from flakyfix.proof.guards.randomness import distinct_runs


class Assessor:
    """Once a guard has failed, it applies no further one."""

    def __init__(self, values: Values, on_guard: Callable[[str, str], None]) -> None:
        self.tests: list[Evidence] = []  # the tuned one first
        self._values = values
        self._on_guard = on_guard
        self._results: list[GuardResult] = []
        self._finished: set[Guard[Any]] = set()

    @property
    def decision(self) -> Decision:
        """If no further guard were to find anything."""
        return decide(self._results, is_finished=True)[0]

    def apply(
        self, guards: Sequence[Guard[Evidence]], tests: Sequence[Evidence]
    ) -> None:
        """Each guard on all tests before the next, since the cheapest come first."""
        if tests:
            self._finished.difference_update(guards)
        with ExitStack() as started:
            for position, guard in enumerate(guards):
                if self.decision is not Decision.REJECTED:
                    _fill_workers(started, guards[position:], tests)
                for test in tests:
                    self._check(guard, test, test.case.id)
                self._finished.add(guard)

    def apply_once(self, guard: Guard[Given], given: Given, test: str) -> None:
        """For a guard on the change as a whole. It is reported under `test`."""
        self._check(guard, given, test)
        self._finished.add(guard)

    @property
    def results(self) -> tuple[GuardResult, ...]:
        return tuple(self._results)

    def add(self, result: GuardResult) -> None:
        self._results.append(result)

    def _check(self, guard: Guard[Given], given: Given, test: str) -> None:
        if self.decision is Decision.REJECTED:
            return
        self._on_guard(guard.name, test)
        finding = guard.check(given)
        if finding is not None:
            self.add(GuardResult(guard.name, guard.part, test, finding))
        if finding is not None and finding.reason is Reason.BUDGET:
            raise BudgetSpent  # the guard caught it only to say how far it got

    def assessment(self, required: Sequence[Guard[Any]]) -> Assessment:
        """What is known so far. It is unconfirmed until all `required` finish."""
        waiting = [guard.name for guard in required if guard not in self._finished]
        unfinished = tuple(dict.fromkeys(waiting))
        decision, cause = decide(self._results, is_finished=not unfinished)
        if decision is Decision.REJECTED:
            unfinished = ()
        tests = tuple(map(_record, self.tests))
        results = self.results
        return Assessment(self._values, decision, tests, results, cause, unfinished)


def _fill_workers(
    started: ExitStack, guards: Sequence[Guard[Evidence]], tests: Sequence[Evidence]
) -> None:
    """Start the first guard's runs of all tests, and later guards' if they are few."""
    under_way = 0
    for guard in guards:
        for test in tests:
            groups = list(guard.likely_runs(test))
            started.enter_context(test.subject.starting(groups))
            under_way += len(groups)
        # A guard that names no runs may make some, which must not wait behind others.
        if not under_way or under_way >= tests[0].subject.width:
            return


def starting_early(
    guards: Sequence[Guard[Evidence]], tests: Sequence[Evidence]
) -> ExitStack:
    """The guards take a few runs at a time. On many workers, start them all at once."""
    with ExitStack() as stack:
        for test in tests:
            if test.subject.width >= MANY_WORKERS:
                groups = [
                    group for guard in guards for group in guard.likely_runs(test)
                ]
                stack.enter_context(test.subject.starting(groups))
        return stack.pop_all()


def _record(test: Evidence) -> ReachedTest:
    runs = [*test.changed.runs, *test.draft_runs.runs]
    failures = sum(not run.passed for run in runs)
    counted = len(runs)
    if test.random and not failures:
        counted = distinct_runs(runs)
    # A single run has no other that it could be seen to differ from.
    supports_bound = test.random and counted > 1
    sample = count_of(counted, failures, supports_bound, tuple(enumerate(runs)))
    baseline = Baseline(test.baseline.seeding, tuple(test.original.runs))
    return ReachedTest(test.case, test.own_values, baseline, sample, test.random)
