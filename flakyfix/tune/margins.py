"""Spots a change that comes so near to a bound that its confirmation would fail.

This only steers the search. A check that sits at its bound whatever the work, as
`gain >= least_gain` does, is no warning of failure.
"""

from collections.abc import Iterable, Iterator

from flakyfix.core.findings import GuardResult, lacks_evidence
from flakyfix.core.margins import Tail, allowances, deviations_for, tails
from flakyfix.core.ranges import with_less_work
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import remark
from flakyfix.core.trials import Case, Outcome
from flakyfix.proof.change import SAMPLE_SEEDS, Change, Findings, Guard
from flakyfix.proof.guards.other_seeds import judge_failure

# A few runs give a rough spread. Over this share of the allowance, more are made.
_SUSPICIOUS_USE = 0.6
_FURTHER_RUNS = 20
_FURTHER_RUNS_IF_QUICK = 12
# With a quarter of the work, a sampling error is twice as large.
_LESS_WORK = 4
_RUNS_WITH_LESS = 10
_CLEARLY_WORSE = 1.3


def check(change: Change) -> Findings:
    size = _FURTHER_RUNS_IF_QUICK if change.settings.quick else _FURTHER_RUNS
    for case, *_ in change.families:
        if case in change.compared or not change.is_random(case):
            continue
        if not any(_that_feel_the_work(change, case, _SUSPICIOUS_USE)):
            continue
        run = change.extend_samples({case: size})
        finding = run and judge_failure(change, run)
        if finding:
            yield case, finding
        elif not run and any(_that_feel_the_work(change, case, 1)):
            yield case, lacks_evidence(Reason.NOT_RELIABLE, remark("tune.thin"))


def is_thin(result: GuardResult) -> bool:
    return result.name == GUARD.name and result.finding.witness is None


def _that_feel_the_work(change: Change, case: Case, use: float) -> Iterator[str]:
    """The checks of which a bad run would take over `use` of the allowance."""
    runs, baseline = change.samples[case], change.baseline(case)
    allowance = allowances([baseline.look, *runs])
    deviations = deviations_for(change.settings.max_flake)
    near = {n: t for n, t in tails(runs, allowance, deviations).items() if t.use > use}
    yield from _missed(baseline.runs).intersection(near)
    if near:
        less = with_less_work(change.values, change.knobs, _LESS_WORK)
        request = change.on_seed(SAMPLE_SEEDS, less)

        def misses(run: Outcome) -> bool:
            return not _missed([run]).isdisjoint(near)

        starved = change.lab.series(case, request, _RUNS_WITH_LESS, until=misses)
        worse = tails(starved, allowance, deviations)
        for name, tail in near.items():
            is_missed = name in _missed(starved)
            after = worse.get(name, Tail(0, 0))
            # The least of fewer values spreads more, but away from its bound.
            is_no_further = after.mean > tail.mean - tail.spread / 2
            if is_missed or (is_no_further and after.use > _CLEARLY_WORSE * tail.use):
                yield name


def _missed(runs: Iterable[Outcome]) -> set[str]:
    return {check.id for run in runs for check in run.checks if check.slack < 0}


GUARD = Guard("margins", 1, check)
