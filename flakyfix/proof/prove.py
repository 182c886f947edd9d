"""The guards in their order, and `prove`, which `tune` and `verify` both call."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from flakyfix.core.binomial import count_of
from flakyfix.core.errors import BudgetSpent
from flakyfix.core.findings import GuardResult, Support
from flakyfix.core.records import Proof, ReachedTest
from flakyfix.core.trials import Case, failed
from flakyfix.proof.bound import distinct_runs
from flakyfix.proof.change import Change, Guard
from flakyfix.proof.guards import (
    as_committed,
    bounds,
    cases,
    confirmation,
    faults,
    files,
    headroom,
    named_bug,
    other_seeds,
    purpose,
    reach,
    regime,
    saving,
    sensitivity,
)

# These read one run of each test as committed, so the loop applies them to every cut.
IN_ONE_RUN = (
    cases.GUARD,
    as_committed.PASSES,
    as_committed.ASSERTIONS,
    as_committed.BRANCHES,
    as_committed.WARNINGS,
)
# Each of these is worth its runs only if all before it have passed. The confirmation
# alone spends any of the 5%.
_LAST = (reach.OBSERVED, files.GUARD, confirmation.GUARD)
GUARDS = (
    reach.RUNNABLE,
    *IN_ONE_RUN,
    other_seeds.SAMPLE,
    other_seeds.RANDOMNESS,
    bounds.GUARD,
    headroom.GUARD,
    sensitivity.GUARD,
    regime.GUARD,
    purpose.GUARD,
    named_bug.GUARD,
    faults.GUARD,
    sensitivity.UNREAD,
    saving.GUARD,
    *_LAST,
)
# A test that did not run before the change has no strength to compare.
STRENGTH_PART = 3


def prove(
    change: Change, guards: Sequence[Guard] = GUARDS, later: Sequence[Guard] = ()
) -> Proof:
    """Apply `guards` until one fails or the budget ends.

    Those of them that are left for `later` stay unfinished.
    """
    results: list[GuardResult] = []
    waiting = list(guards)
    with suppress(BudgetSpent):
        for guard in guards:
            is_open = any(result.finding.reason for result in results)
            if guard in later or (is_open and guard in _LAST):
                continue
            for result in apply(guard, change):
                results.append(result)
                if result.finding.support is Support.FAILED:
                    return _proof(change, results, ())
            waiting.remove(guard)
            if guard is reach.OBSERVED and reach.with_missed(change) is not change:
                return prove(reach.with_missed(change), guards, later)
    return _proof(change, results, waiting)


def apply(guard: Guard, change: Change) -> Iterator[GuardResult]:
    change.progress.guard(guard.name)
    for case, finding in guard.check(change):
        yield GuardResult(guard.name, guard.part, case.id, finding)


def first_failure(change: Change, guards: Iterable[Guard]) -> GuardResult | None:
    results = (result for guard in guards for result in apply(guard, change))
    return next((r for r in results if r.finding.support is Support.FAILED), None)


def with_results(proof: Proof, guard: Guard, results: Iterable[GuardResult]) -> Proof:
    """The proof, once a guard that was left for later has been applied."""
    unfinished = tuple(name for name in proof.unfinished if name != guard.name)
    return replace(proof, results=(*proof.results, *results), unfinished=unfinished)


def _proof(
    change: Change, results: Sequence[GuardResult], waiting: Sequence[Guard]
) -> Proof:
    looked_at = [case for case in change.reached if case in change.lab.baselines]
    return Proof(
        change.values,
        tuple(_reached_test(change, case) for case in looked_at),
        tuple(results),
        tuple(dict.fromkeys(guard.name for guard in waiting)),
        change.base,
    )


def _reached_test(change: Change, case: Case) -> ReachedTest:
    runs = change.samples[case]
    failures = sum(map(failed, runs))
    is_bounded = bool(runs) and change.is_random(case) and case not in change.compared
    counted = distinct_runs(runs) if is_bounded and not failures else len(runs)
    # A single run has no other that it could be seen to differ from.
    sample = count_of(
        counted, failures, is_bounded and counted > 1, (*enumerate(runs),)
    )
    setting = change.setting
    return ReachedTest(
        case,
        {k: setting[k] for k in setting if change.suite.reaches(k, case)},
        change.baseline(case),
        sample,
        change.is_random(case) or not runs,
        confirmation.attempt_of(change, case) if is_bounded else None,
    )
