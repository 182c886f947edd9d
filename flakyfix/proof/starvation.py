"""Finds checks that less work does not make harder to pass.

Passing such a check after a cut shows nothing. Examples are a p-value, an expected
misfit, and an error that is scaled to the work, as a z-score is. A check that holds by
construction, such as a range over clipped samples, is no harder either. That one says
nothing against a cut, and is left to injected faults.
"""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from flakyfix.core.check_forms import takes_extreme
from flakyfix.core.knobs import Knob, Number
from flakyfix.core.margins import by_check, is_range_check
from flakyfix.core.ranges import least, scaled, with_count
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Refusal, Remark, remark
from flakyfix.core.subject import Request, RunSeries, Subject
from flakyfix.core.trials import Check, Outcome, may_be_random
from flakyfix.proof.baseline import SPREAD_RUNS
from flakyfix.proof.tolerances import loosened, named

# A suspicion from the first few runs is tested on three times as many.
_STARVED_RUNS = (SPREAD_RUNS, 3 * SPREAD_RUNS)
_TELLING_CUT = 8  # a lesser cut moves a margin too little to tell from noise
# Less work can be slower, or hang.
_TIME_LIMIT_FACTOR = 1.5
_TIME_LIMIT_EXTRA = 1.0  # seconds
# A check whose spread is this share of its allowance measures something random.
_NOISY = 0.04
# A p-value is uniform, with a deviation of 0.29, and is held to a level of 0.1 or less.
_LEAST_UNIFORM_DEVIATION = 0.18
_HIGHEST_LEVEL = 0.1
_RUNS_TO_TELL_UNIFORM = 4
# Paired runs are steadily worse if their mean loss is this many standard errors.
_STEADY = 4
_UNMOVED = 0.25  # of the spread over seeds, which no seed's margin moves by
_ROUNDING = 1e-9  # relative
_CLEARLY_EASIER = 0.05  # of the allowance, beyond the spread
# Random values that come this near to a bound on every seed, as a share of it, and
# never cross it, are held there by the code.
_AT_BOUND = 0.02


class _Response(Enum):
    """How a check responds to less work."""

    HARDER = auto()  # or at least not in a way that matters
    NO_HARDER = auto()
    # Each seed gives the same margin as before. Either the knob has nothing to do
    # with the check, or the error is scaled exactly. Only a fault can tell which.
    UNMOVED = auto()


@dataclass(frozen=True)
class Doubt:
    """A check that is no harder with less work, and may hold by construction."""

    check: Check
    is_range: bool  # it bounds the extremes of many values, or one from both sides
    is_easier: bool  # as the largest of fewer samples is; else it is just as hard
    detail: Remark


@dataclass(frozen=True)
class Starvation:
    refusal: Refusal | None = None
    has_unmoved_check: bool = False
    doubts: tuple[Doubt, ...] = ()


def starve(
    subject: Subject, original: RunSeries, knob: Knob, knobs: Sequence[Knob]
) -> Starvation:
    """Run with the least of `knob`, and see that every measuring check feels it."""
    known = by_check(original.runs)
    undecided = {
        name for name, checks in known.items() if not is_range_check(checks[0])
    }
    for name in sorted(undecided):
        if asks_for_misfit(known[name]):
            return _refused(remark("sensitivity.p-value", check=named(known[name][0])))
    longest = max(run.total_seconds for run in original.runs)
    limit = _TIME_LIMIT_FACTOR * longest + _TIME_LIMIT_EXTRA
    sizes = _STARVED_RUNS if may_be_random(original.runs) else (1,)
    has_failed = False  # whether the test has failed for lack of work
    has_unmoved_check = False
    doubts: list[Doubt] = []
    for value in _starved_values(knob):
        values = with_count({}, knob, value, knobs)
        suspects: list[str] = []
        for size in sizes:
            if not undecided:
                return Starvation(None, has_unmoved_check, tuple(doubts))
            requests = (
                Request(values, "guard", index, limit=limit, shared_seed=True)
                for index in range(size)
            )
            starved = subject.run(requests, _is_stuck)
            loosening = loosened(original, starved)
            if loosening:
                return Starvation(Refusal(Reason.LOOSER_TOLERANCE, loosening))
            responses = {
                name: _response(original, checks, at_least_work=not has_failed)
                for name, checks in by_check(starved).items()
                if name in undecided and 2 * len(checks) >= size
            }
            has_unmoved_check |= _Response.UNMOVED in responses.values()
            suspects = [n for n, how in responses.items() if how is _Response.NO_HARDER]
            undecided -= responses.keys() - set(suspects)
            if not suspects:
                has_failed |= any(run.status == "failed" for run in starved)
                break
        for name in suspects:
            check = known[name][0]
            setting = {knob: value}
            detail = remark("sensitivity.numb", check=named(check), setting=setting)
            if _measures_error(check) or asks_for_misfit(by_check(starved)[name]):
                return _refused(detail)
            is_range = takes_extreme(check.text) or _is_two_sided(check, starved[0])
            before, after = by_check(original.runs)[name], by_check(starved)[name]
            doubts.append(Doubt(check, is_range, _has_more_room(before, after), detail))
        undecided.difference_update(suspects)
    return Starvation(None, has_unmoved_check, tuple(doubts))


def _refused(detail: Remark) -> Starvation:
    return Starvation(Refusal(Reason.EASIER_WITH_LESS, detail))


def _measures_error(check: Check) -> bool:
    """`abs(samples).max() <= 2` is a range, although it is spelled like a distance."""
    if check.role == "distance" and check.upper:
        return not takes_extreme(check.text) or " - " in check.text
    return bool(check.role)


def _is_two_sided(check: Check, run: Outcome) -> bool:
    on_line = [other for other in run.checks if other.where == check.where]
    return len({other.upper for other in on_line}) == 2


def _has_more_room(before: Sequence[Check], after: Sequence[Check]) -> bool:
    usual = statistics.median(check.slack for check in after)
    return usual > max(check.slack for check in before)


def _is_at_bound(checks: Sequence[Check]) -> bool:
    if checks[0].is_relative or checks[0].role == "statistic":
        return False
    nearness = _AT_BOUND if len(checks) >= SPREAD_RUNS else 0
    return all(0 <= check.slack <= nearness * abs(check.bound) for check in checks)


def _is_stuck(outcome: Outcome) -> bool:
    return outcome.status in ("timed out", "skipped")


def _starved_values(knob: Knob) -> Iterator[Number]:
    """The least work first; then more, for checks that so short a run misses."""
    yield type(knob.value)(least(knob))
    cut = math.sqrt(knob.value / least(knob))
    while cut >= _TELLING_CUT:
        yield scaled(knob, knob.value, 1 / cut)
        cut = math.sqrt(cut)


def asks_for_misfit(checks: Sequence[Check]) -> bool:
    """Whether it asks for a large p-value or statistic."""
    if checks[0].upper:
        return False
    if checks[0].role == "statistic":
        return True
    values = [check.value for check in checks if math.isfinite(check.value)]
    if len(values) < _RUNS_TO_TELL_UNIFORM or not 0 < checks[0].bound <= _HIGHEST_LEVEL:
        return False
    return max(values) <= 1 and statistics.pstdev(values) > _LEAST_UNIFORM_DEVIATION


def _response(
    original: RunSeries, starved: Sequence[Check], at_least_work: bool
) -> _Response:
    """The original is run further only if its runs so far leave a doubt."""
    name = starved[0].id
    after = [check.slack for check in starved]
    if _lower_quartile(after) < 0 and all(run.passed for run in original.runs):
        return _Response.HARDER
    before = [check.slack for check in by_check(original.runs)[name]]
    is_noisy = statistics.pstdev(after) > _NOISY / 2 * abs(max(before))
    if math.isclose(before[0], after[0], rel_tol=_ROUNDING):
        return _Response.UNMOVED if is_noisy else _Response.HARDER
    if asks_for_misfit(starved):
        return _Response.NO_HARDER
    may_be_scaled = at_least_work and starved[0].upper and is_noisy
    if may_be_scaled or starved[0].role == "statistic" or _expects_misfit(starved[0]):
        is_in_doubt = True
    else:
        is_in_doubt = _is_easier(before, after, spread=0)
    if not is_in_doubt:
        return _Response.HARDER
    runs = original.at_least(SPREAD_RUNS if may_be_random(original.runs) else 1)
    if _is_at_bound(by_check(runs)[name]):
        return _Response.HARDER
    return _compared(by_check(runs)[name], after, at_least_work)


def _compared(
    old: Sequence[Check], after: Sequence[float], at_least_work: bool
) -> _Response:
    """`old` and `after` start with runs on the same seeds."""
    before = [check.slack for check in old]
    allowance, spread = max(before), statistics.pstdev(before)
    is_noisy = spread > _NOISY * allowance
    losses = [one - other for one, other in zip(before, after, strict=False)]
    if max(map(abs, losses)) <= _UNMOVED * spread + _ROUNDING * abs(allowance):
        return _Response.UNMOVED if is_noisy else _Response.HARDER
    if _is_steady(losses) or _lower_quartile(after) < min(before) - 2 * spread:
        return _Response.HARDER
    if _is_easier(before, after, spread) or _expects_misfit(old[0]):
        return _Response.NO_HARDER
    # An error that is just as noisy with the least work is scaled to the work. With
    # more work than that, it may simply have converged.
    if at_least_work and old[0].upper and (is_noisy or old[0].role == "statistic"):
        return _Response.NO_HARDER
    return _Response.HARDER


def _expects_misfit(check: Check) -> bool:
    return check.role == "distance" and not check.upper


def _is_easier(before: Sequence[float], after: Sequence[float], spread: float) -> bool:
    allowance = max(before)
    beyond_noise = allowance + spread + _CLEARLY_EASIER * abs(allowance)
    return statistics.median(after) > beyond_noise


def _is_steady(losses: Sequence[float]) -> bool:
    if len(losses) <= 2:
        return False
    standard_error = statistics.stdev(losses) / math.sqrt(len(losses))
    return statistics.fmean(losses) > _STEADY * standard_error


def _lower_quartile(values: Sequence[float]) -> float:
    return sorted(values)[(len(values) - 1) // 4]
