"""Turns the readings of assertions into how near a set of runs is to failing. Margins steer; they prove nothing."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from flakyfix.core.trials import Check, Outcome


def by_check(outcomes: Iterable[Outcome]) -> dict[str, list[Check]]:
    grouped = defaultdict(list)
    for outcome in outcomes:
        for check in outcome.checks:
            grouped[check.id].append(check)
    return dict(grouped)


def rooms(outcomes: Iterable[Outcome]) -> dict[str, float]:
    """The allowance of each check: the most slack that any run had. It suits errors, accuracies and rewards alike."""
    return {
        name: room
        for name, checks in by_check(outcomes).items()
        if (room := max(c.slack for c in checks)) > 0
    }


def deviations_for(max_flake: float) -> float:
    """How many standard deviations to keep from a bound: well inside the limit, or confirmation would often fail."""
    return 0.2 - statistics.NormalDist().inv_cdf(max_flake / 10)


def tails(
    outcomes: Sequence[Outcome], room: Mapping[str, float], deviations: float
) -> dict[str, tuple[float, float]]:
    """By check, the share of its allowance that a bad run would use, and the part of that which is spread."""
    found = {}
    for name, checks in by_check(outcomes).items():
        if name in room:
            used = [min(1e6, 1 - check.slack / room[name]) for check in checks]
            mean = statistics.fmean(used)
            # n - 1.5 takes the bias out of the deviation of a few runs.
            spread = deviations * math.sqrt(
                sum((u - mean) ** 2 for u in used) / max(0.5, len(used) - 1.5)
            )
            found[name] = mean + spread, spread
    return found


def share_used(check: Check, room: float | None) -> float:
    """For people: the value over its bound where that means something, else the share of the allowance."""
    if check.upper and check.bound > 0 <= check.value:
        return check.value / check.bound
    if not check.upper and check.bound > 0 < check.value:
        return check.bound / check.value
    return 1 - check.slack / (room or abs(check.bound) or 1.0)
