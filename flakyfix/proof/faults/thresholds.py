"""Measures how strict a test is, by the smallest bias that it catches.

A gross fault is caught under any tolerance, so it shows nothing. The bias at which
the changed test starts to fail is found by bisection, and the original is then given
a slightly smaller one. If it catches that, the change has made the test less strict.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from flakyfix.core.findings import Finding
from flakyfix.core.ranges import is_free_count, with_less_work
from flakyfix.core.reasons import Reason
from flakyfix.core.requests import Fault
from flakyfix.core.trials import Case, Outcome, failed
from flakyfix.proof.change import Change
from flakyfix.proof.faults import trying
from flakyfix.proof.faults.sampling import Biasable, terms_to_bias

_MOST_TERMS = 8  # each costs from 2 to about 30 runs of the changed test
_MOST_TERMS_TO_SEEK = 30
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
# A tolerance that grows with the root of the work doubles with this many times of it.
_MORE_WORK = 4
_CLEARLY_GROWN = 1.5


@dataclass(frozen=True)
class Threshold:
    assertion: str  # the id of the one that caught the bias
    checks: frozenset[str]  # the ids of those whose bounds were crossed
    loss: Finding | None  # if a smaller bias is caught before and missed after


def thresholds(
    change: Change,
    case: Case,
    reason: Reason,
    terms: int = _MOST_TERMS,
    sought: Container[str] = (),
) -> Iterator[Threshold]:
    """One for each term whose bias makes an assertion of the changed test fail.

    Further terms get their runs only if a gross bias fails an assertion in `sought`.
    """
    most = _MOST_TERMS_TO_SEEK if sought else terms
    for position, term in enumerate(islice(terms_to_bias(change, case), most)):
        if position >= terms:
            gross = (term.plus(2**_HIGHEST_POWER),)
            if trying.on_other_seeds(change, case, gross, 1)[0].failed_at not in sought:
                continue
        for sign in (1, -1):
            found = _smallest_caught(change, case, term.plus, sign)
            if found is not None:
                bias, catch = found
                crossed = frozenset(each.id for each in catch.checks if each.slack < 0)
                loss = _loss(change, case, term, bias, reason)
                if loss and not change.cuts and not _loosens(change, case, term, sign):
                    loss = None
                yield Threshold(catch.failed_at, crossed, loss)
                break


def _loosens(change: Change, case: Case, term: Biasable, sign: int) -> bool:
    """Whether yet more work lets a yet larger bias pass, as a growing tolerance would.

    More work also lets a slight bias pass under a fixed tolerance, which is the price
    of a cure. A count outgrows an added bias, and an error outgrows a factor, so both
    kinds of bias have to show it.
    """
    if not any(map(is_free_count, change.values)):
        return True
    values = with_less_work(change.values, change.knobs, 1 / _MORE_WORK)
    further = replace(change, values=values, samples=defaultdict(list))
    for biased in (term.plus, lambda bias: term.times(1 + bias)):
        now, then = (_smallest_caught(c, case, biased, sign) for c in (change, further))
        if now and then and then[0] / now[0] < _CLEARLY_GROWN:
            return False
    return True


def _smallest_caught(
    change: Change, case: Case, biased: Callable[[float], Fault], sign: int
) -> tuple[float, Outcome] | None:
    def catch(power: float, seeds: int) -> Outcome | None:
        runs = trying.on_other_seeds(change, case, (biased(sign * 2**power),), seeds)
        return next(filter(failed, runs)) if trying.mostly_fail(runs) else None

    low, high = _LOWEST_POWER, _HIGHEST_POWER
    votes = 1 if change.settings.quick and change.is_slow else _VOTES
    caught = catch(high, 1)
    # A term that fails under the least bias is no quantity, or is compared exactly.
    if caught is None or catch(low, 1) is not None:
        return None
    while high - low > _PRECISION:
        middle = (low + high) / 2
        outcome = catch(middle, votes if high - low < _NOISY_RANGE else 1)
        if outcome is None:
            low = middle
        else:
            high, caught = middle, outcome
    if caught.status != "failed":
        return None
    return sign * 2**high, caught


def _loss(
    change: Change, case: Case, term: Biasable, threshold: float, reason: Reason
) -> Finding | None:
    for margin in _MARGINS:
        faults = (term.plus(float(f"{threshold / margin:.3g}")),)
        if trying.original_misses_at_once(change, case, faults):
            return None  # and so it would each smaller bias
        after = trying.on_other_seeds(change, case, faults)
        if sum(map(failed, after)) < _CLEARLY_MISSED * len(after):
            return trying.loss(change, case, faults, reason)
    return None
