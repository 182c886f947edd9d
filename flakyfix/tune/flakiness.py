"""Finds out whether a test fails without any change. No cut has to wait for this."""

from collections.abc import Sequence

from flakyfix.config.settings import QUICK_MAX_FLAKE
from flakyfix.core.binomial import runs_needed
from flakyfix.core.budget import Budget
from flakyfix.core.errors import BudgetSpent
from flakyfix.core.margins import allowances, deviations_for, worst_tail
from flakyfix.core.ranges import growth
from flakyfix.core.reasons import Reason
from flakyfix.core.records import Baseline, Tuning
from flakyfix.core.remarks import Refusal, remark
from flakyfix.core.trials import Case
from flakyfix.lab import originals
from flakyfix.lab.lab import Lab
from flakyfix.tune import diagnosis, outcomes
from flakyfix.tune.workbench import Workbench

_RUNS = 100  # show a failure rate of 3% nineteen times in twenty
# Nobody should wait long to hear that nothing changes. A test that gives no cause for
# doubt gets the first of these wall times, and any other the second.
_SECONDS_WITHOUT_DOUBT = 3.0
_SECONDS_IN_DOUBT = 60.0
_SHARE_OF_BUDGET = 0.25  # doubts about the original must leave time to act on them
_RUN_OVERHEAD = 0.02  # seconds
# A confirmation allows no failure. At a limit this many times the test's own rate, it
# passes more often than not. Beyond the last limit, the guard on headroom would fail.
_LIMIT_OVER_RATE = 5
_LIMITS_TO_OFFER = (0.05, QUICK_MAX_FLAKE, 0.2, 0.3)


def failed_on_other_seeds(tuning: Tuning) -> list[str]:
    """The ids of the tests in which a cut has failed on another seed."""
    return [
        result.test
        for _, result in tuning.rejections
        if result.name in ("confirmation", "margins", "headroom")
    ]


def turns_out_seed_dependent(lab: Lab, tuning: Tuning, budget: Budget) -> bool:
    """Whether what blocked every cut is a test that fails on other seeds anyway.

    Under --quick, such a test can still be cut.
    """
    is_unfinished = tuning.refusal and tuning.refusal.reason is Reason.BUDGET
    if tuning.proof or is_unfinished or not lab.settings.quick:
        return False
    blocking = failed_on_other_seeds(tuning)[-1:]
    for case, baseline in lab.baselines.copy().items():
        if (
            case.id in blocking
            and baseline.seeds_itself
            and not baseline.fails_at_times
        ):
            size = originals.COMPARED_RUNS
            if _affordable(lab, baseline.seconds, _SECONDS_IN_DOUBT, budget) >= size:
                return bool(originals.sample(lab, case, size, 1).failures)
    return False


def first_flaky(
    lab: Lab, cases: Sequence[Case], has_failed: bool, budget: Budget
) -> Case | None:
    limit = lab.settings.max_flake
    for case in sorted(cases, key=lambda each: _looks_sound(lab.baselines[each])):
        if lab.settings.goal == "stable":
            if originals.sample(lab, case, runs_needed(limit)).failures:
                return case
        elif _is_flaky(lab, case, has_failed, budget, len(cases)):
            return case
    return None


def _looks_sound(baseline: Baseline) -> bool:
    return baseline.look.passed and not baseline.fails_at_times


def _is_flaky(
    lab: Lab, case: Case, has_failed: bool, budget: Budget, cases: int
) -> bool:
    limit, baseline = lab.settings.max_flake, lab.baselines[case]
    is_in_doubt = has_failed or baseline.fails_at_times
    may_be_cured = lab.settings.goal == "auto" and baseline.look.drawn
    if not is_in_doubt and not may_be_cured:
        return False
    # Runs that would confirm the original could show only a rate that is allowed.
    for size in (
        originals.SPREAD_RUNS,
        min(_RUNS, runs_needed(limit)),
        runs_needed(limit),
    ):
        seconds = _SECONDS_IN_DOUBT if is_in_doubt else _SECONDS_WITHOUT_DOUBT / cases
        size = min(size, _affordable(lab, baseline.seconds, seconds, budget))
        if size < originals.SPREAD_RUNS or (size > _RUNS and not baseline.failures):
            break
        baseline = originals.sample(lab, case, size)
        runs = baseline.runs
        is_thin = worst_tail(runs, allowances(runs), deviations_for(limit)).use > 1
        is_in_doubt |= bool(baseline.failures) or (is_thin and baseline.is_cheap)
    return bool(baseline.failures) and originals.is_flaky(baseline, limit)


def _affordable(lab: Lab, run_seconds: float, seconds: float, budget: Budget) -> int:
    seconds = min(seconds, _SHARE_OF_BUDGET * budget.left)
    return int(seconds * lab.runs.width / (run_seconds + _RUN_OVERHEAD))


def refusal(baseline: Baseline, quick: bool) -> Refusal:
    """With the option under which a test with this failure rate can still be cut."""
    rate = baseline.failures / len(baseline.runs)
    advice = remark("tune.cut-never")
    if baseline.seeds_itself:
        advice = remark("tune.cut-seeded")
    for limit in _LIMITS_TO_OFFER[::-1]:
        if limit >= _LIMIT_OVER_RATE * rate:
            option = "--quick" if limit == QUICK_MAX_FLAKE else f"--max-flake {limit}"
            advice = remark("tune.cut-at", option=option)
    said = [originals.failure_rate(baseline)]
    if not (quick and baseline.seeds_itself):  # or that cut has been tried already
        said.append(advice)
    return Refusal(originals.flaky_reason(baseline), remark("plain.lines", items=said))


def no_cure(bench: Workbench, tuning: Tuning) -> Refusal:
    """With its cause, unless the budget ends meanwhile."""
    lab, case = bench.lab, bench.asked[0]

    def affordable(seconds: float) -> int:
        return _affordable(lab, seconds, _SECONDS_IN_DOUBT, bench.budget)

    more_work = [
        tried.values
        for tried in tuning.tried
        if growth(tried.values) > 1
        and affordable(tried.seconds) >= diagnosis.RUNS_WITH_MORE_WORK
    ]
    size = min(
        runs_needed(lab.settings.max_flake), affordable(bench.baseline(case).seconds)
    )
    try:
        originals.sample(lab, case, size, enough_failures=size)
        change = bench.change({}, [case])
        causes = diagnosis.diagnose(change, max(more_work, key=growth, default=None))
    except BudgetSpent:
        causes = []
    knobs = outcomes.by_line(knob for each in tuning.tried for knob in each.values)
    tried = (
        remark("cause.tried", knobs=knobs) if knobs else remark("cause.nothing-tried")
    )
    said = [originals.failure_rate(bench.baseline(case)), tried, *causes]
    return Refusal(Reason.NO_CURE, remark("plain.lines", items=said))
