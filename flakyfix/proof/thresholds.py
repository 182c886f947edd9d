"""Measures a tolerance that cannot be read, by the smallest bias that it catches.

A gross fault is caught under any tolerance, so it shows nothing. The bias at which
the changed test starts to fail is found by bisection, and the original is then given
a slightly smaller one. If it catches that, the change has made the test less strict.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from flakyfix.core.remarks import Remark, remark
from flakyfix.core.trials import Outcome
from flakyfix.proof import injection
from flakyfix.proof.evidence import Evidence
from flakyfix.proof.faults import Fault, Term, terms_to_bias

_MOST_TERMS = 8  # each costs from 2 to about 30 runs of the changed test
_TERMS_TO_COMPARE = 3  # of those that have a threshold
# The biases tried, as powers of two: from about 1e-9 to 1e6.
_LOWEST_POWER = -30.0
_HIGHEST_POWER = 20.0
_PRECISION = 0.125  # in powers of two, which is 9%
# Within this many powers of two of the threshold, noise can sway a single run.
_NOISY_RANGE = 2.0
_VOTES = 3
# The bias is divided by each of these until the changed test clearly misses it. The
# first covers the precision of the bisection, and the others its noise.
_MARGINS = (1.15, 1.4, 2.0, 4.0)
# At its true threshold a test fails half of its runs, so half proves nothing here.
_CLEARLY_MISSED = 1 / 3


@dataclass(frozen=True)
class Threshold:
    assertion: str  # the id of the one that caught the bias
    checks: frozenset[str]  # the ids of those whose bounds were crossed
    # How a smaller bias is caught before and missed after, if it is.
    loss: Remark | None


def thresholds(evidence: Evidence) -> Iterator[Threshold]:
    """One for each term whose bias makes an assertion of the changed test fail."""
    for term in terms_to_bias(evidence.covered(), evidence.read)[:_MOST_TERMS]:
        for sign in (1, -1):
            found = _smallest_caught(evidence, term, sign)
            if found is not None:
                bias, catch = found
                crossed = frozenset(each.id for each in catch.checks if each.slack < 0)
                loss = _loss(evidence, term, bias)
                yield Threshold(catch.failed_at, crossed, loss)
                break


def first_loss(evidence: Evidence) -> Remark | None:
    """One term is not enough: a bias in the noise is scaled along with a z-score."""
    compared = islice(thresholds(evidence), _TERMS_TO_COMPARE)
    return next((each.loss for each in compared if each.loss), None)


def _smallest_caught(
    evidence: Evidence, term: Term, sign: int
) -> tuple[float, Outcome] | None:
    def catch(power: float, seeds: int) -> Outcome | None:
        fault = term.plus(sign * 2**power)
        runs = injection.run_changed(evidence, [fault.edit], seeds)
        if not injection.mostly_fail(runs):
            return None
        return next(run for run in runs if not run.passed)

    low, high = _LOWEST_POWER, _HIGHEST_POWER
    caught = catch(high, 1)
    # A term that fails under the least bias is no quantity, or is compared exactly.
    if caught is None or catch(low, 1) is not None:
        return None
    while high - low > _PRECISION:
        middle = (low + high) / 2
        outcome = catch(middle, _VOTES if high - low < _NOISY_RANGE else 1)
        if outcome is None:
            low = middle
        else:
            high, caught = middle, outcome
    if caught.status != "failed":
        return None
    return sign * 2**high, caught


def _loss(evidence: Evidence, term: Term, threshold: float) -> Remark | None:
    for margin in _MARGINS:
        fault = term.plus(float(f"{threshold / margin:.3g}"))
        after = injection.run_changed(evidence, [fault.edit], injection.THOROUGH_SEEDS)
        if injection.failures(after) < _CLEARLY_MISSED * len(after):
            is_lost = injection.original_always_catches(evidence, [fault.edit])
            return missed(evidence, fault, after) if is_lost else None
    return None


def missed(evidence: Evidence, fault: Fault, after: list[Outcome]) -> Remark:
    return remark(
        "faults.missed",
        fault=fault.description,
        before=len(injection.sound_seeds(evidence)),
        caught=injection.failures(after),
        runs=len(after),
    )
