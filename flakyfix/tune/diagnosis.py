"""Says why no knob cures a flaky test, and which bound would hold.

This is advice only. A tolerance is never edited.
"""

import math
import statistics
from collections.abc import Sequence
from decimal import ROUND_CEILING, Context

from flakyfix.core.binomial import runs_needed
from flakyfix.core.knobs import Values
from flakyfix.core.margins import by_check, deviations_for, relative_miss
from flakyfix.core.remarks import Remark, remark
from flakyfix.core.trials import Check, Outcome, failed
from flakyfix.proof.change import SAMPLE_SEEDS, Change
from flakyfix.proof.faults import sampling, trying
from flakyfix.proof.guards.bounds import named

RUNS_WITH_MORE_WORK = 12  # give a spread to about a fifth
_FAULTS = 12
# Failures that lie this many times the range of the passing runs beyond them are of
# another kind than those runs.
_GAP_OF_COLLAPSE = 3
_MOST_RATE_OF_COLLAPSE = 0.25
_LEAST_MISS_OF_COLLAPSE = 0.1  # as a share of the bound
_PASSES_TO_SEE_A_RANGE = 8
_FLOOR_SHARE = 0.6  # of the original's spread; sampling noise would fall further
_SETTLED_DEVIATIONS = 3  # beyond the bound; the noise then no longer decides
_BOUND_DIGITS = 2


def diagnose(unchanged: Change, most_work: Values | None) -> list[Remark]:
    """`most_work` is the largest setting that was tried."""
    (case,), settings = unchanged.cases, unchanged.settings
    runs = unchanged.baseline(case).runs
    checks = _most_often_missed(runs)
    errors = [run.error for run in runs if failed(run) and not _misses(run.checks)]
    if len(errors) > _misses(checks) or not checks:
        return [remark("cause.unread", error=error) for error in errors[:1]]
    found = [_cause(unchanged, checks, most_work)]
    is_counted = len(checks) >= runs_needed(settings.max_flake)
    needed = _share_needed(checks, is_counted, settings.max_flake)
    if not math.isfinite(needed):
        return found
    facts = {"bound": _bound(checks, needed), "limit": settings.max_flake}
    if is_counted:
        found.append(remark("cause.counted", **facts, runs=len(checks)))
    else:
        found.append(remark("cause.estimated", **facts, runs=len(checks)))
    missed = _faults_missed(unchanged, checks[0].id, needed)
    return [*found, missed] if missed else found


def _most_often_missed(runs: Sequence[Outcome]) -> list[Check]:
    checks: list[Check] = max(by_check(runs).values(), key=_misses, default=[])
    return checks if _misses(checks) else []


def _misses(checks: Sequence[Check]) -> int:
    return sum(check.slack < 0 for check in checks)


def _collapses(checks: Sequence[Check]) -> bool:
    """Whether a few runs miss the bound by far, and all the others have room."""
    passing = [each.slack for each in checks if each.slack >= 0]
    failing = [each for each in checks if each.slack < 0]
    is_rare = len(failing) <= _MOST_RATE_OF_COLLAPSE * len(checks)
    if not is_rare or len(passing) < _PASSES_TO_SEE_A_RANGE or min(passing) == 0:
        return False
    gap = min(passing) - statistics.median(each.slack for each in failing)
    is_far = statistics.median(map(relative_miss, failing)) > _LEAST_MISS_OF_COLLAPSE
    return is_far and gap > _GAP_OF_COLLAPSE * (max(passing) - min(passing))


def _cause(
    unchanged: Change, checks: Sequence[Check], most_work: Values | None
) -> Remark:
    check = named(checks[0])
    if _collapses(checks):
        failing = _misses(checks)
        passing = len(checks) - failing
        return remark("cause.collapse", check=check, passing=passing, failing=failing)
    if most_work is None:
        return remark("cause.tight", check=check)
    request = unchanged.on_seed(SAMPLE_SEEDS, most_work)
    runs = unchanged.lab.series(unchanged.cases[0], request, RUNS_WITH_MORE_WORK)
    after = [each.slack for each in by_check(runs).get(checks[0].id, [])]
    if not after:
        return remark("cause.tight", check=check)
    usual, spread = statistics.median(after), statistics.pstdev(after)
    is_as_noisy = spread > _FLOOR_SHARE * statistics.pstdev(c.slack for c in checks)
    # Where the usual run misses the bound too, it is not the noise that fails it.
    if is_as_noisy and usual >= 0:
        return remark("cause.floor", check=check, setting=most_work)
    if not is_as_noisy and usual > -_SETTLED_DEVIATIONS * spread:
        return remark("cause.too-dear", check=check)
    return remark("cause.tight", check=check)


def _excess(check: Check) -> float:
    """How far the value is past its bound, in the units of the slack."""
    return -check.slack if math.isfinite(check.value) else math.inf


def _share_needed(checks: Sequence[Check], is_counted: bool, max_flake: float) -> float:
    """How far the bound has to move, in the units of the slack."""
    excesses = [_excess(check) for check in checks]
    worst = max(excesses)
    if is_counted or not math.isfinite(worst):
        return worst
    spread = deviations_for(max_flake) * statistics.pstdev(excesses)
    return max(worst, statistics.fmean(excesses) + spread)


def _bound(checks: Sequence[Check], needed: float) -> Remark:
    first = checks[0]
    step = _rounded_up(needed)
    if first.is_relative:
        return remark("cause.times", factor=_rounded_up(1 + needed))
    if len({check.bound for check in checks}) > 1:
        return remark("cause.wider", step=step)
    new = first.bound + step if first.upper else first.bound - step
    return remark("cause.bound", new=new, old=first.bound)


def _rounded_up(number: float) -> float:
    context = Context(prec=_BOUND_DIGITS, rounding=ROUND_CEILING)
    return float(context.create_decimal(repr(number)))


def _faults_missed(unchanged: Change, name: str, needed: float) -> Remark | None:
    """The faults that the check now always catches, and then mostly would not."""
    (case,) = unchanged.cases
    made = sampling.of_library(unchanged, [case], _FAULTS)
    caught, lost = 0, []
    for fault in made:
        faulty = trying.on_other_seeds(unchanged, case, (fault,), trying.ALWAYS)
        if any(run.status != "failed" for run in faulty):
            continue
        caught += 1
        checks = by_check(faulty).get(name, [])
        forgiven = sum(0 < _excess(check) <= _rounded_up(needed) for check in checks)
        if 2 * forgiven > len(faulty):
            lost.append(fault.description)
    if lost:
        return remark("cause.would-miss", faults=lost, caught=caught)
    if caught:
        return remark("cause.would-keep", caught=caught)
    return remark("cause.none-caught", made=len(made)) if made else None
