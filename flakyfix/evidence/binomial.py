"""Exact (Clopper-Pearson) bounds on a failure rate, and how the 5% chance of error is shared between attempts."""

import math

from scipy.special import bdtr, betaincinv


def upper_bound(failures: int, runs: int, error: float = 0.05) -> float:
    return (
        1.0
        if failures >= runs
        else float(betaincinv(failures + 1, runs - failures, 1 - error))
    )


def interval(failures: int, runs: int) -> tuple[float, float]:
    return 1 - upper_bound(runs - failures, runs, 0.025), upper_bound(
        failures, runs, 0.025
    )


def error_share(attempt: int) -> float:
    """4%, then 0.5%, 0.25% and so on: any number of attempts together stay within 5%."""
    return 0.04 if attempt == 0 else 0.01 / 2**attempt


def runs_needed(max_flake: float, attempt: int = 0, failures: int = 0) -> int:
    runs = math.ceil(math.log(error_share(attempt)) / math.log1p(-max_flake))
    while bdtr(failures, runs, max_flake) > error_share(attempt):
        runs += 1
    return runs
