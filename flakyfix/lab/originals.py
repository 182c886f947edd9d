"""Runs the original tests: once as committed, and on other seeds only when in doubt."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from flakyfix.core.margins import relative_miss
from flakyfix.core.reasons import Reason
from flakyfix.core.records import Baseline
from flakyfix.core.remarks import Refusal, Remark, remark
from flakyfix.core.requests import Request
from flakyfix.core.trials import (
    OWN_SEEDS,
    Case,
    Outcome,
    Seeding,
    failed,
    grouped,
    passed,
)
from flakyfix.lab.lab import Lab, later

LOOK = Request(None, "baseline", mode="traced", as_committed=True)
ON_OTHER_SEEDS = Request(None, "baseline")
SPREAD_RUNS = 8  # give the spread of a margin to about a quarter
RUNS_TO_SEE_RANDOMNESS = 3  # of a test that was not seen to draw
COMPARED_RUNS = 10  # the fewest on which a failure rate is compared with a change's
ENOUGH_FAILURES = 4  # with these, a failure rate is known well enough to act on
_RUNS_TO_FAIL_ALWAYS = 16  # a test that fails 80% of runs passes one, 97 times in 100
_MOST_SITES_TO_HOLD = 8  # each way of holding seeds costs runs
# Missing a bound by more than twice its size is no bad luck, but a stored value.
_NEAR_MISS = 2
_MOST_WATCHED = 3
_SHARE_WORTH_WATCHING = 0.15
_MUCH_SLOWER = 2
SHARE_OF_FAIR_LOOK = 0.9
_CASES_TO_RUN_AGAIN = 4
_UNINSTRUMENTED = Seeding(instrumented=False)


def look_at(lab: Lab, cases: Sequence[Case]) -> None:
    """Give each case its baseline."""
    waiting = [case for case in cases if case not in lab.baselines]
    run_once(lab, waiting)
    for case in waiting:
        lab.baselines[case] = _baseline(lab, case, lab.first_runs[case])


def run_once(lab: Lab, cases: Sequence[Case]) -> None:
    """Fill `lab.first_runs`. One case shows how all of its function start."""
    while waiting := [case for case in cases if case not in lab.first_runs]:
        known = {c.function for c, r in lab.first_runs.copy().items() if _has_run(r)}
        leading = {c.function: c for c in waiting[::-1] if c.function not in known}
        if leading:
            batch = [case for case in waiting if leading.get(case.function) is case]
            trials = [lab.trial(case, LOOK) for case in batch]
            lab.watched.update(batch)
            for case, look in zip(batch, lab.runs.first_runs(trials), strict=True):
                lab.note_first_run(case, look)
        else:
            for run in lab.stream([(waiting, LOOK)]):
                lab.note_first_run(run.case, run.outcome)


def untraced(lab: Lab, cases: Sequence[Case]) -> dict[Case, Outcome]:
    """The looks' runs again, which then tell the tests' usual time.

    A look is slowed by all that watches it, and by caches that it is the first to fill.
    """
    runs = lab.run(cases, replace(LOOK, mode="probed"))
    for case, run in runs.items():
        baseline = lab.baselines[case]
        if not run.passed or run.total_seconds > baseline.look.total_seconds:
            runs[case] = baseline.look
        seconds = runs[case].total_seconds
        lab.baselines[case] = replace(baseline, untraced_seconds=seconds)
    return runs


def are_looks_fair(lab: Lab, cases: Sequence[Case]) -> bool:
    """Whether the slowest of them take about as long when they run again, untraced."""
    slowest = sorted(cases, key=lambda case: -lab.baselines[case].look.total_seconds)
    runs = untraced(lab, slowest[:_CASES_TO_RUN_AGAIN])
    looks = sum(lab.baselines[case].look.total_seconds for case in runs)
    return sum(run.total_seconds for run in runs.values()) >= SHARE_OF_FAIR_LOOK * looks


def watched(lab: Lab, family: Sequence[Case]) -> list[Case]:
    """The cases of one function whose calls and data show what takes its time.

    Only its first case is watched anyway. So is now any that is much slower than that,
    or slow in other code of the test or of the project, as in a grid of solvers.
    """

    def seconds(*cases: Case) -> float:
        return sum(lab.baselines[case].seconds for case in cases)

    def code(case: Case) -> object:
        arcs = lab.baselines[case].look.arcs
        busiest_file, *_ = max(arcs, key=lambda arc: arc[-1], default=("",))
        return case.unused, busiest_file

    groups = grouped(sorted(family, key=seconds, reverse=True), code).values()
    least = _SHARE_WORTH_WATCHING * seconds(*family)
    chosen = []
    for cases in sorted(groups, key=lambda each: -seconds(*each))[:_MOST_WATCHED]:
        if seconds(*cases) >= least:
            enough = seconds(cases[0]) / _MUCH_SLOWER
            typical = (c for c in cases if c in lab.watched and seconds(c) >= enough)
            chosen.append(next(typical, cases[0]))
    further = [case for case in chosen if case not in lab.watched]
    lab.runs.first_runs([lab.trial(case, LOOK) for case in further])
    lab.watched.update(further)
    return chosen or list(family[:1])


def _has_run(look: Outcome) -> bool:
    return look.status not in ("skipped", "timed out")


def _baseline(lab: Lab, case: Case, look: Outcome) -> Baseline:
    """A look that fails may have been unlucky, or disturbed by what watched it."""
    baseline = Baseline(look, Seeding(literals=look.unused_seeds))
    if look.passed and look.trace_broken:
        return _stepped(lab, case, baseline)
    if look.passed or not _has_run(look):
        return baseline
    if look.drawn or look.hidden:
        more = lab.series(case, later(LOOK, 1), _RUNS_TO_FAIL_ALWAYS - 1, passed)
        if more[-1].passed:
            baseline = replace(baseline, look=more[-1], look_index=len(more))
            return _stepped(lab, case, baseline) if more[-1].trace_broken else baseline
    if not lab.run_one(case, replace(LOOK, mode="committed")).passed:
        return baseline
    for seeding in (baseline.seeding, _UNINSTRUMENTED):
        untraced = lab.run_one(case, replace(LOOK, mode="probed", seeding=seeding))
        if untraced.passed:
            return _stepped(lab, case, Baseline(untraced, seeding))
    return baseline


def _stepped(lab: Lab, case: Case, baseline: Baseline) -> Baseline:
    """For a test whose look the counters have failed, or have not seen whole."""
    lab.baselines[case] = baseline  # for its seed
    look = lab.run_one(case, replace(LOOK, mode="stepped", limit=lab.first_limit))
    if look.passed:
        return replace(baseline, look=look, tracing="stepped")
    return replace(baseline, tracing="probed")


def why_it_cannot_run(baseline: Baseline) -> Refusal | None:
    reasons = {"skipped": Reason.SKIPPED, "timed out": Reason.TIMED_OUT}
    reason = reasons.get(baseline.look.status)
    error = remark("plain.text", text=baseline.look.error)
    return Refusal(reason, error) if reason else None


def why_it_cannot_pass(baseline: Baseline) -> Refusal | None:
    if baseline.look.passed:
        return None
    error = remark("plain.text", text=baseline.look.error)
    return why_it_cannot_run(baseline) or Refusal(Reason.ALWAYS_FAILS, error)


def settle_seeding(lab: Lab, case: Case) -> Baseline:
    """Vary as many seeds as the test bears. One with stored results bears none."""
    baseline = lab.baselines[case]
    if baseline.runs:
        return baseline
    runs = lab.series(case, ON_OTHER_SEEDS, ENOUGH_FAILURES, passed)
    is_stored_result = not _misses_narrowly(runs)
    if failed(runs[-1]) and (baseline.look.drawn or not is_stored_result):
        runs = lab.series(case, ON_OTHER_SEEDS, _RUNS_TO_FAIL_ALWAYS, passed)
    baseline = replace(baseline, runs=tuple(runs))
    if failed(runs[-1]) and baseline.look.passed and is_stored_result:
        for seeding in _gentler_seedings(baseline):
            request = replace(ON_OTHER_SEEDS, seeding=seeding)
            runs = lab.series(case, request, SPREAD_RUNS, _settles)
            if runs[-1].passed:
                baseline = replace(baseline, seeding=seeding, runs=tuple(runs))
                break
    lab.baselines[case] = baseline
    return baseline


def _settles(run: Outcome) -> bool:
    """If nothing was drawn, further seeds would show nothing new."""
    return not run.passed or not run.drawn


def _gentler_seedings(baseline: Baseline) -> Iterator[Seeding]:
    seen = dict.fromkeys(site for run in baseline.runs for site in run.seed_sites)
    sites = tuple(seen)[:_MOST_SITES_TO_HOLD]
    if sites:
        one_held = [(site,) for site in sites]
        one_varied = [tuple(s for s in sites if s != site) for site in sites]
        for held in dict.fromkeys([*one_held, *one_varied, sites, OWN_SEEDS]):
            if held:
                yield replace(baseline.seeding, held=held)


def _misses_narrowly(runs: Sequence[Outcome]) -> bool:
    misses = [max(map(relative_miss, run.checks), default=0) for run in runs]
    return 0 < statistics.median(misses) < _NEAR_MISS


def sample(
    lab: Lab, case: Case, size: int, enough_failures: float = ENOUGH_FAILURES
) -> Baseline:
    """With `size` runs on other seeds, or fewer once enough of them have failed."""
    baseline = settle_seeding(lab, case)
    if len(baseline.runs) < size:
        lab.check_warm_starts([case], ON_OTHER_SEEDS)
    for wanted in (min(size, RUNS_TO_SEE_RANDOMNESS), size):
        spare, made = enough_failures - baseline.failures, len(baseline.runs)
        if spare > 0 and (baseline.random or made < RUNS_TO_SEE_RANDOMNESS):
            first = later(ON_OTHER_SEEDS, made)
            more = lab.series(case, first, wanted - made, after_failures(spare))
            baseline = replace(baseline, runs=(*baseline.runs, *more))
            lab.baselines[case] = baseline
    return baseline


def after_failures(count: float) -> Callable[[Outcome], bool]:
    """A rule that stops a series at the `count`th failure."""
    seen = 0

    def is_reached(outcome: Outcome) -> bool:
        nonlocal seen
        seen += failed(outcome)
        return seen >= count

    return is_reached


def is_flaky(baseline: Baseline, max_flake: float) -> bool:
    """One failure can be the rare one that the limit allows."""
    failures = baseline.failures + len(baseline.failing_seeds)
    return failures > max(1, max_flake * len(baseline.runs))


def flaky_reason(baseline: Baseline) -> Reason:
    return Reason.SEED_DEPENDENT if baseline.seeds_itself else Reason.FLAKY


def failure_rate(baseline: Baseline) -> Remark:
    return remark("tune.fails", failures=baseline.failures, runs=len(baseline.runs))
