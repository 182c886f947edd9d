"""Scores how near the runs of a setting are to failing.

A score is the log of the allowance that a bad run would use, so under 0 is safe.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from flakyfix.core.margins import worst_tail
from flakyfix.core.trials import Outcome

# Settings further from the bound than these are all alike to the search, and would
# only distort the model near the bound.
SAFEST_SCORE = -2.0
_WORST_SCORE = 1.5
# A setting that failed scores from this up to 1, by its share of failures.
_SCORE_OF_ONE_FAILURE = 0.3
# Passes without margins suggest safety, and say more as they add up.
_SCORE_WITHOUT_MARGINS = -0.8
_VARIANCE_OF_ONE_PASS = 0.5
# No estimate is exact. These also keep the model's matrix well conditioned.
_LEAST_VARIANCE = 0.002
_LEAST_VARIANCE_OF_FAILURE = 0.03
_LEAST_USE = 1e-9  # keeps the logarithm defined


@dataclass(frozen=True)
class Risk:
    score: float
    variance: float


def risk(
    runs: Sequence[Outcome],
    allowance: Mapping[str, float],
    deviations: float,
    random: bool,
) -> Risk:
    tail = worst_tail(runs, allowance, deviations)
    use = max(tail.use, _LEAST_USE)
    score = min(_WORST_SCORE, max(SAFEST_SCORE, math.log(use)))
    # The relative variance of a standard deviation from n runs is 1 / (2 (n - 1)).
    variance = (tail.spread / use) ** 2 / (2 * max(1, len(runs) - 1))
    failures = sum(not run.passed for run in runs)
    if failures:
        share = failures / len(runs)
        by_count = _SCORE_OF_ONE_FAILURE + (1 - _SCORE_OF_ONE_FAILURE) * share
        score = max(score, by_count)
        variance = max(_LEAST_VARIANCE_OF_FAILURE, variance / 2)
    elif not allowance:
        score = _SCORE_WITHOUT_MARGINS
        variance = _VARIANCE_OF_ONE_PASS / len(runs)
    elif random and len(runs) == 1:  # one run shows no spread
        score = max(score, _SCORE_WITHOUT_MARGINS)
        variance = _VARIANCE_OF_ONE_PASS
    if not random:
        variance = 0.0
    return Risk(score, variance + _LEAST_VARIANCE)
