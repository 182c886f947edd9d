"""With a third less work, or a rate moved either way, nine seeds in ten still pass."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from flakyfix.core.findings import Finding, passes
from flakyfix.core.knobs import Values
from flakyfix.core.margins import allowances, deviations_for, worst_tail
from flakyfix.core.ranges import with_less_of_each, with_less_work, with_rates_moved
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import remark
from flakyfix.core.requests import Run
from flakyfix.core.trials import Case, Outcome
from flakyfix.proof.change import HEADROOM_SEEDS, Change, Findings, Guard
from flakyfix.proof.guards.other_seeds import judge_failure

_FAILURE_RATE = 0.1  # that the promise allows


@dataclass(frozen=True)
class _Plan:
    first_runs: int  # are enough if none fails and the margins show room
    tolerated_at_first: int  # more failures in those are a cliff
    # Otherwise a setting passes at the first of these pairs of runs and failures that
    # it meets.
    stages: tuple[tuple[int, int], ...]
    needs_room: bool = True
    is_before_sample: bool = False  # whose runs tell whether a test is random


# A setting that fails a tenth of its runs gets through about once in 20 times.
_FULL = _Plan(20, 1, ((32, 0), (60, 1), (90, 3)))
# --quick allows the change itself to fail a tenth of its runs, and asks less here too.
_QUICK = _Plan(10, 1, ((20, 0), (40, 1), (60, 3)))
_QUICK_AND_SLOW = replace(_QUICK, needs_room=False)
# Someone else's change has to pass exactly nine runs in ten.
_REVIEW = _Plan(20, 3, ((30, 3),), needs_room=False)
# Two failures in a row would end the two plans for our own changes as well.
_GLANCE = _Plan(1, 1, ((2, 1),), needs_room=False, is_before_sample=True)
_GLANCED_CASES = 2  # of a function


def _plan_for(change: Change) -> _Plan:
    if change.purpose == "review":
        return _REVIEW
    if not change.settings.quick:
        return _FULL
    return _QUICK_AND_SLOW if change.is_slow else _QUICK


def check(change: Change) -> Findings:
    return _by_plan(change, _plan_for(change))


def _glance(change: Change) -> Findings:
    """The first runs of `check`, which keep the search from building on a cliff."""
    tightest = [case for family in change.families for case in family[:_GLANCED_CASES]]
    return _by_plan(change.only(tightest), _GLANCE)


def _by_plan(change: Change, plan: _Plan) -> Findings:
    """Counts that belong together can only fall together, so that is tried first."""
    values, knobs, headroom = change.values, change.knobs, change.settings.headroom
    apart = with_less_of_each(values, knobs, headroom)
    found: list[tuple[Case, Finding]] = []
    if len(apart) > 1:
        less = with_less_work(values, knobs, headroom)
        together = _Edge(change, less, plan).findings()
        if not any(finding.reason for _, finding in together):
            found, apart = together, []
    for edge in [*apart, *with_rates_moved(values, headroom)]:
        if not any(finding.reason for _, finding in found):
            found += _Edge(change, edge, plan).findings()
    yield from found


class _Edge:
    """The runs of one setting next to the change."""

    def __init__(self, change: Change, edge: Values, plan: _Plan) -> None:
        self._change = change
        self._first = change.on_seed(HEADROOM_SEEDS, edge)
        self._moved = {k: v for k, v in edge.items() if v != change.values.get(k)}
        self._plan = plan
        self._runs: dict[Case, list[Outcome]] = {case: [] for case in change.cases}
        self._failures: dict[Case, list[Run]] = {case: [] for case in change.cases}

    def findings(self) -> list[tuple[Case, Finding]]:
        change, plan = self._change, self._plan
        sizes = {
            case: size if self._may_be_random(case) else 1
            for case, size in change.shares(plan.first_runs).items()
            if not change.fits_own_seed_only(case)
        }
        refusal = self._as_committed([c for c in change.cases if c not in sizes])
        refusal = refusal or self._run_up_to(sizes, plan.tolerated_at_first)
        for runs, failures in plan.stages:
            sizes = {case: runs for case in sizes if self._is_in_doubt(case)}
            refusal = refusal or self._run_up_to(sizes, plan.stages[-1][1])
            sizes = {c: runs for c in sizes if len(self._failures[c]) > failures}
        if refusal:
            return [refusal]
        return [(case, self._passed(case)) for case in change.cases]

    def _may_be_random(self, case: Case) -> bool:
        return self._plan.is_before_sample or self._change.is_random(case)

    def _as_committed(self, cases: Sequence[Case]) -> tuple[Case, Finding] | None:
        own = self._change.as_committed()
        request = replace(own, values=self._first.values, mode="probed")
        for case, outcome in self._change.lab.run(cases, request).items():
            self._runs[case].append(outcome)
            if not outcome.passed:
                self._failures[case].append(Run(case, request, outcome))
                return case, self._failed(case)
        return None

    def _is_in_doubt(self, case: Case) -> bool:
        runs = self._runs[case]
        if self._failures[case]:
            return True
        is_judged = len(runs) >= self._plan.first_runs and self._plan.needs_room
        return is_judged and not _shows_room(runs)

    def _run_up_to(
        self, sizes: dict[Case, int], tolerated: int
    ) -> tuple[Case, Finding] | None:
        change = self._change
        steps = {case: range(len(self._runs[case]), n) for case, n in sizes.items()}
        with closing(change.over_seeds(self._first, steps)) as runs:
            for run in runs:
                case = run.case
                self._runs[case].append(run.outcome)
                if run.outcome.passed:
                    continue
                # If the change itself fails on this seed, less work is not to blame.
                request = replace(run.request, values=change.setting)
                own = Run(case, request, change.lab.run_one(case, request))
                if not own.outcome.passed and change.purpose != "review":
                    finding = judge_failure(change, own)
                    if finding:
                        return case, finding
                    continue
                self._failures[case].append(run)
                if len(self._failures[case]) > tolerated or not self._may_be_random(
                    case
                ):
                    return case, self._failed(case)
        return None

    def _passed(self, case: Case) -> Finding:
        runs = len(self._runs[case])
        facts = {"passes": sum(run.passed for run in self._runs[case]), "runs": runs}
        return passes(remark("headroom.kept", setting=self._moved, **facts))

    def _failed(self, case: Case) -> Finding:
        first, *_ = failures = self._failures[case]
        detail = remark(
            "headroom.failed",
            setting=self._moved,
            runs=len(self._runs[case]),
            failures=len(failures),
            error=first.outcome.error,
        )
        return self._change.refusal(Reason.NO_HEADROOM, detail, case, first.request)


def _shows_room(runs: Sequence[Outcome]) -> bool:
    """Exact assertions show no margin, so only more runs can speak for them."""
    allowance = allowances(runs)
    tail = worst_tail(runs, allowance, deviations_for(_FAILURE_RATE))
    return bool(allowance) and tail.use < 1


GUARD = Guard("headroom", 2, check)
GLANCE = Guard(GUARD.name, GUARD.part, _glance)
