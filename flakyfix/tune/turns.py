"""Shares `--total-budget` out: a first turn for a draft, a second for its proof."""

import math
from collections.abc import Iterable

from flakyfix.core.budget import Budget
from flakyfix.core.stages import Decision, Tuning

# A first turn that is shorter than either of these seldom gets as far as a draft.
_LEAST_SECONDS = 60.0
_LEAST_RUNS_OF_ORIGINAL = 10
# No first turn takes more of what is left, while other tests wait. Once only this much
# of the total is left, proofs that it can pay for go before further drafts.
_HALF = 0.5
# A quote has to be enough in a bad case. A proof usually takes under half of it.
_USUAL_SHARE_OF_QUOTE = 0.5


def first_turn(seconds: float | None, rivals: int, total: Budget) -> float:
    """For a test whose run takes `seconds`, while `rivals` others want time too."""
    if not rivals:
        return total.left
    least = max(_LEAST_SECONDS, _LEAST_RUNS_OF_ORIGINAL * (seconds or 0))
    return max(total.left / (rivals + 1), min(least, _HALF * total.left))


def proofs_come_first(unfinished: Iterable[Tuning], total: Budget) -> bool:
    is_late = total.left < _HALF * total.seconds
    return is_late and any(_can_finish(tuning, total) for tuning in unfinished)


def best_to_resume(unfinished: Iterable[Tuning], total: Budget) -> Tuning:
    """Of the drafts that can be finished, the one that saves most for its cost."""

    def rank(tuning: Tuning) -> tuple[bool, bool, float]:
        worth = _saving(tuning) / (tuning.needed_budget or math.inf)
        return _can_finish(tuning, total), tuning.draft is not None, worth

    return max(unfinished, key=rank)


def is_setback(earlier: Tuning, later: Tuning) -> bool:
    """Whether a second turn ended before it had repeated the first one's steps."""
    if (
        earlier.draft is None
        or later.confirmed
        or _rejections(later) > _rejections(earlier)
    ):
        return False
    if later.draft is None:
        return later.needed_budget is not None or later.baseline is None
    return len(later.draft.unfinished) > len(earlier.draft.unfinished)


def _rejections(tuning: Tuning) -> int:
    return sum(each.decision is Decision.REJECTED for each in tuning.assessments)


def _can_finish(tuning: Tuning, total: Budget) -> bool:
    needed = _USUAL_SHARE_OF_QUOTE * (tuning.needed_budget or math.inf)
    return tuning.draft is not None and needed <= total.left


def _saving(tuning: Tuning) -> float:
    """Seconds a run, as the guards timed them, or else as the quote expects."""
    tests = tuning.draft.tests if tuning.draft else ()
    timed = [test for test in tests if test.sample.kept]
    if timed:
        return sum(test.baseline.seconds - test.seconds_after for test in timed)
    if tuning.baseline is None or tuning.expected_seconds is None:
        return 0.0
    return tuning.baseline.seconds - tuning.expected_seconds
