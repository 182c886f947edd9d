"""With a third less work, or a rate moved either way, nine seeds in ten still pass."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from flakyfix.core.findings import Finding, passes
from flakyfix.core.knobs import Values
from flakyfix.core.margins import allowances, deviations_for, worst_tail
from flakyfix.core.ranges import with_less_of_each, with_less_work, with_rates_moved
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import remark
from flakyfix.core.requests import Run
from flakyfix.core.trials import Case, Outcome, suite_seconds
from flakyfix.proof.change import HEADROOM_SEEDS, Change, Findings, Guard
from flakyfix.proof.guards.other_seeds import judge_failure

# Enough if none fails and the margins show room. Two failures in these are a cliff.
_FIRST_RUNS = 20
_TOLERATED_AT_FIRST = 1
_FAILURE_RATE = 0.1  # that the promise allows
# Otherwise a setting passes at the first of these pairs of runs and failures that it
# meets. One that fails a tenth of its runs gets through about once in 20 times.
_STAGES = ((32, 0), (60, 1), (90, 3))
# --quick allows the change itself to fail a tenth of its runs, and asks less here too.
_FIRST_RUNS_IF_QUICK = 10
_STAGES_IF_QUICK = ((20, 0), (40, 1), (60, 3))
_SLOW_SECONDS = 2.0  # such tests then get further runs only after a failure
_STAGES_IN_REVIEW = ((30, 3),)  # exactly nine in ten


def check(change: Change) -> Findings:
    """Counts that belong together can only fall together, so that is tried first."""
    values, knobs, headroom = change.values, change.knobs, change.settings.headroom
    apart = with_less_of_each(values, knobs, headroom)
    found: list[tuple[Case, Finding]] = []
    if len(apart) > 1:
        together = _Edge(change, with_less_work(values, knobs, headroom)).findings()
        if not any(finding.reason for _, finding in together):
            found, apart = together, []
    for edge in [*apart, *with_rates_moved(values, headroom)]:
        if not any(finding.reason for _, finding in found):
            found += _Edge(change, edge).findings()
    yield from found


class _Edge:
    """The runs of one setting next to the change."""

    def __init__(self, change: Change, edge: Values) -> None:
        self._change = change
        self._first = change.on_seed(HEADROOM_SEEDS, edge)
        self._moved = {k: v for k, v in edge.items() if v != change.values.get(k)}
        is_quick = change.settings.quick and change.purpose != "review"
        self._first_runs = _FIRST_RUNS_IF_QUICK if is_quick else _FIRST_RUNS
        self._stages = _STAGES_IF_QUICK if is_quick else _STAGES
        self._is_hurried = is_quick and suite_seconds(change.committed) > _SLOW_SECONDS
        self._runs: dict[Case, list[Outcome]] = {case: [] for case in change.cases}
        self._failures: dict[Case, list[Run]] = {case: [] for case in change.cases}

    def findings(self) -> list[tuple[Case, Finding]]:
        change = self._change
        sizes = {
            case: size if change.is_random(case) else 1
            for case, size in change.shares(self._first_runs).items()
        }
        is_review = change.purpose == "review"
        tolerated = _STAGES_IN_REVIEW[0][1] if is_review else _TOLERATED_AT_FIRST
        refusal = self._run_up_to(sizes, tolerated)
        for runs, failures in _STAGES_IN_REVIEW if is_review else self._stages:
            sizes = {case: runs for case in sizes if self._is_in_doubt(case)}
            refusal = refusal or self._run_up_to(sizes, _STAGES[-1][1])
            sizes = {c: runs for c in sizes if len(self._failures[c]) > failures}
        if refusal:
            return [refusal]
        return [(case, self._passed(case)) for case in change.cases]

    def _is_in_doubt(self, case: Case) -> bool:
        runs = self._runs[case]
        if self._failures[case]:
            return True
        is_enough = len(runs) < self._first_runs or self._change.purpose == "review"
        return not (is_enough or self._is_hurried or _shows_room(runs))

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
                if len(self._failures[case]) > tolerated or not change.is_random(case):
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
