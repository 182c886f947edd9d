"""Exact (Clopper-Pearson) bounds on a failure rate, and the sharing of the 5%."""

import math

from scipy.special import bdtr, betaincinv

from flakyfix.core.findings import FailureCount
from flakyfix.core.trials import Outcome

ERROR = 0.05  # the chance that a stated bound is wrong
# Most candidates are confirmed at the first attempt, so it gets most of the 5%.
# Stored attempts were charged by this rule, so it cannot change.
_FIRST_SHARE = 0.04
_LATER_SHARES = 0.01


def upper_bound(failures: int, runs: int, error: float = ERROR) -> float:
    if failures >= runs:
        return 1.0
    return float(betaincinv(failures + 1, runs - failures, 1 - error))


def interval(failures: int, runs: int) -> tuple[float, float]:
    lowest = 1 - upper_bound(runs - failures, runs, ERROR / 2)
    return lowest, upper_bound(failures, runs, ERROR / 2)


def error_share(attempt: int) -> float:
    """4%, then 0.5%, 0.25% and so on: any number of attempts stay within 5%."""
    return _FIRST_SHARE if attempt == 0 else math.ldexp(_LATER_SHARES, -attempt)


def runs_needed(max_flake: float, attempt: int = 0, failures: int = 0) -> int:
    runs = math.ceil(math.log(error_share(attempt)) / math.log1p(-max_flake))
    while bdtr(failures, runs, max_flake) > error_share(attempt):
        runs += 1
    return runs


def count_of(
    runs: int,
    failures: int,
    random: bool,
    kept: tuple[tuple[int, Outcome], ...] = (),
    error: float = ERROR,
) -> FailureCount:
    """Runs that do not differ support no bound."""
    if not random or not runs:
        return FailureCount(runs, failures, kept=kept)
    bound = upper_bound(failures, runs, error)
    return FailureCount(runs, failures, bound, interval(failures, runs), kept)
