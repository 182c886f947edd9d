"""How near a set of runs is to failing. Margins steer the search; they prove nothing.

The allowance of a check is the most slack that any run had. Measuring from there
suits errors, accuracies and rewards alike.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from flakyfix.core.trials import Check, Outcome

# A setting that fails right at the limit would nearly always fail its confirmation.
# One that fails a tenth as often gets through about three times in four.
_AIMED_SHARE_OF_LIMIT = 0.1
# Errors are mostly absolute values, whose tail is a little longer than a normal one.
_EXTRA_DEVIATIONS = 0.2
# A diverged run counts as this far out, so that sums of squares stay finite.
_LARGEST_USE = 1e6
# Dividing by n - 1.5 takes the bias out of the standard deviation of a few runs.
_LOST_DEGREES = 1.5
# A p-value is uniform, with a deviation of 0.29, and is held to a level of 0.1 or less.
_LEAST_UNIFORM_DEVIATION = 0.18
_HIGHEST_LEVEL = 0.1
_RUNS_TO_TELL_UNIFORM = 4


@dataclass(frozen=True, order=True)
class Tail:
    """The share of its allowance that a check would use in a bad run."""

    use: float
    spread: float  # the part of `use` that comes from the spread, not from the mean

    @property
    def mean(self) -> float:
        return self.use - self.spread


def by_check(outcomes: Iterable[Outcome]) -> dict[str, list[Check]]:
    grouped = defaultdict(list)
    for outcome in outcomes:
        for check in outcome.checks:
            grouped[check.id].append(check)
    return dict(grouped)


def by_nearer_side(outcomes: Iterable[Outcome]) -> dict[str, list[Check]]:
    """As `by_check`, but both halves of `low < value < high` are the nearer one."""
    grouped = defaultdict(list)
    for outcome in outcomes:
        sides = {(check.value, check.upper): check for check in outcome.checks}
        for check in outcome.checks:
            other = sides.get((check.value, not check.upper), check)
            grouped[check.id].append(min(check, other, key=lambda each: each.slack))
    return dict(grouped)


def allowances(outcomes: Iterable[Outcome]) -> dict[str, float]:
    """By check. One that never had any slack is left out."""
    found = {}
    for name, checks in by_check(outcomes).items():
        most_slack = max(check.slack for check in checks)
        if most_slack > 0:
            found[name] = most_slack
    return found


def deviations_for(max_flake: float) -> float:
    """How many standard deviations to keep from a bound."""
    aimed_rate = max_flake * _AIMED_SHARE_OF_LIMIT
    return _EXTRA_DEVIATIONS - statistics.NormalDist().inv_cdf(aimed_rate)


def tails(
    outcomes: Sequence[Outcome], allowance: Mapping[str, float], deviations: float
) -> dict[str, Tail]:
    found = {}
    for name, checks in by_check(outcomes).items():
        if name not in allowance:
            continue
        uses = [min(_LARGEST_USE, 1 - c.slack / allowance[name]) for c in checks]
        mean = statistics.fmean(uses)
        squares = sum((use - mean) ** 2 for use in uses)
        degrees = max(len(uses), 2) - _LOST_DEGREES
        spread = deviations * math.sqrt(squares / degrees)
        found[name] = Tail(mean + spread, spread)
    return found


def worst_tail(
    outcomes: Sequence[Outcome], allowance: Mapping[str, float], deviations: float
) -> Tail:
    return max(tails(outcomes, allowance, deviations).values(), default=Tail(0, 0))


def is_range_check(check: Check) -> bool:
    """Such as `loss > 0` or `accuracy <= 1`, which measure nothing."""
    return check.bound == 0 or (abs(check.bound) == 1 and not check.role)


def share_used(check: Check, allowance: float | None = None) -> float:
    """The value over its bound where that means something, else of the allowance."""
    if math.isfinite(check.value) and check.bound > 0:
        if check.upper and check.value >= 0:
            return min(_LARGEST_USE, check.value / check.bound)
        if not check.upper and check.value > 0:
            return min(_LARGEST_USE, check.bound / check.value)
    scale = allowance or abs(check.bound) or 1.0
    return min(_LARGEST_USE, 1 - check.slack / scale)


def relative_miss(check: Check) -> float:
    """How far the value is past its bound, as a share of the bound."""
    return -check.slack if check.is_relative else -check.slack / (abs(check.bound) or 1)


def tightness(runs: Sequence[Outcome]) -> float:
    """The mean share of its bound that a run used. A failure counts as 1 at least."""
    shares = []
    for run in runs:
        used = [share_used(check) for check in run.checks if not is_range_check(check)]
        if run.status not in ("passed", "skipped"):
            used.append(1.0)
        shares.append(max(used, default=0.0))
    return statistics.fmean(shares)


def largest_share_used(
    outcomes: Iterable[Outcome], allowance: Mapping[str, float]
) -> float | None:
    """None if no check has a finite value."""
    shares = [
        share_used(check, allowance.get(check.id))
        for outcome in outcomes
        for check in outcome.checks
        if math.isfinite(check.value)
    ]
    return max(shares, default=None)


def asks_for_misfit(checks: Sequence[Check]) -> bool:
    """Whether it asks for a large p-value, statistic or distance."""
    is_fixed = len({check.bound for check in checks}) == 1  # else it is a result too
    if checks[0].upper or (checks[0].role == "distance" and not is_fixed):
        return False
    if checks[0].bound < 0:  # a perfect fit passes `-limit < error < limit`
        return False
    if checks[0].role and not is_range_check(checks[0]):
        return True
    values = [check.value for check in checks if math.isfinite(check.value)]
    if len(values) < _RUNS_TO_TELL_UNIFORM or not 0 < checks[0].bound <= _HIGHEST_LEVEL:
        return False
    return max(values) <= 1 and statistics.pstdev(values) > _LEAST_UNIFORM_DEVIATION
