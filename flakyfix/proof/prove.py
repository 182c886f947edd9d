"""The guards in their order, and `prove`, which `tune` and `verify` both call."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from flakyfix.core.binomial import count_of
from flakyfix.core.errors import BudgetSpent
from flakyfix.core.findings import GuardResult, Support
from flakyfix.core.records import CHEAP_SECONDS, Proof, ReachedTest
from flakyfix.core.trials import Case, failed
from flakyfix.proof.bound import distinct_runs
from flakyfix.proof.change import Change, Guard
from flakyfix.proof.cost import ProofCost
from flakyfix.proof.guards import (
    as_committed,
    bounds,
    cases,
    comparison,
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
# These mostly wait for one run after another, and need nothing from each other. The
# first two find flaws that every milder cut has too, so their refusals come first.
_SIDE_BY_SIDE = (
    sensitivity.GUARD,
    sensitivity.UNREAD,
    named_bug.GUARD,
    faults.GUARD,
    saving.GUARD,
    reach.OBSERVED,
)
_LAST = (files.GUARD, confirmation.GUARD)
GUARDS = (
    reach.RUNNABLE,
    *IN_ONE_RUN,
    other_seeds.SAMPLE,
    other_seeds.RANDOMNESS,
    bounds.GUARD,
    headroom.GUARD,
    regime.GUARD,
    purpose.GUARD,
    comparison.GUARD,
    *_SIDE_BY_SIDE,
    *_LAST,
)
# These need next to no further run, and find most of what keeps a change a draft.
_AT_A_GLANCE = (reach.RUNNABLE, *IN_ONE_RUN, regime.GUARD, purpose.GUARD)
# These are not started for a change that is already known to stay a draft.
_ONLY_TO_CONFIRM = (reach.OBSERVED, *_LAST)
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
    for stage in _stages(change, [guard for guard in guards if guard not in later]):
        is_open = any(result.finding.reason for result in results)
        due = [guard for guard in stage if not (is_open and guard in _ONLY_TO_CONFIRM)]
        for guard, found, is_finished in _applied(due, change):
            results += found
            if _refuses(found):
                return _proof(change, results, ())
            if is_finished:
                waiting.remove(guard)
        if not set(due).isdisjoint(waiting):
            break  # the budget has ended
        if reach.OBSERVED in due and reach.with_missed(change) is not change:
            return prove(reach.with_missed(change), guards, later)
    return _proof(change, results, waiting)


def glance_at(change: Change) -> Proof:
    """It has a cause if the change is plainly refused, or plainly stays a draft."""
    rest = [guard for guard in GUARDS if guard not in _AT_A_GLANCE]
    return prove(change, (*GUARDS, sensitivity.PLAIN_MISFIT), later=rest)


def _stages(change: Change, guards: Sequence[Guard]) -> Iterator[list[Guard]]:
    """The confirmation comes last, as it alone spends any of the 5%.

    But a deep cut of a slow test is the likeliest to fail in it, and a second
    confirmation then costs less than giving the other guards a second change. The
    files go with it, since their one long run would leave the other workers idle.
    """
    yield from ([each] for each in guards if each not in (*_SIDE_BY_SIDE, *_LAST))
    beside = [each for each in guards if each in _SIDE_BY_SIDE]
    last = [each for each in guards if each in _LAST]
    if confirmation.GUARD in guards and _is_cheap_to_confirm(change):
        yield [*last, *beside]
    else:
        yield from (beside, last)


def _is_cheap_to_confirm(change: Change) -> bool:
    if change.purpose != "cut" or not change.cases:
        return False
    before = sum(change.baseline(case).seconds for case in change.cases)
    after = sum(map(change.seconds_after, change.cases))
    cost = ProofCost(before, after, len(change.cases), len(change.families), width=1)
    limit, quick = change.settings.max_flake, change.settings.quick
    is_cheaper = cost.of_confirmation(limit, quick) <= cost.of_guards(quick)
    return is_cheaper and before > CHEAP_SECONDS


class _Applied(NamedTuple):
    guard: Guard
    results: list[GuardResult]
    is_finished: bool  # False if the budget ended first


def _applied(guards: Sequence[Guard], change: Change) -> list[_Applied]:
    """Side by side. They count in their order, so that a refusal is always the same."""

    def work(guard: Guard) -> _Applied:
        results = []
        try:
            for result in apply(guard, change):
                results.append(result)
                if _refuses(results):
                    break
        except BudgetSpent:
            return _Applied(guard, results, False)
        return _Applied(guard, results, True)

    done = []
    with closing(change.lab.runs.side_by_side(work, guards)) as coming:
        for each in coming:
            done.append(each)
            if _refuses(each.results):
                break
    return done


def _refuses(results: Sequence[GuardResult]) -> bool:
    return bool(results) and results[-1].finding.support is Support.FAILED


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
