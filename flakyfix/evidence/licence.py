"""Spots checks that less work does not make harder to pass. Passing them after a cut shows nothing."""

import math
import statistics
from collections.abc import Iterator, Sequence

from flakyfix.core.errors import Refusal
from flakyfix.core.knobs import Knob, Number
from flakyfix.core.margins import by_check
from flakyfix.core.ranges import least, scaled, with_count
from flakyfix.core.subject import Request, Subject
from flakyfix.core.trials import Check, Outcome, shows_randomness

_NOISY = 0.04  # of the allowance
_TELLING_CUT = 8


def _named(check: Check) -> str:
    return f"`{check.text}` at {check.where}"


def _is_range_check(check: Check) -> bool:
    """Such as `loss > 0` or `accuracy <= 1`."""
    return check.bound == 0 or (abs(check.bound) == 1 and not check.role)


def require_no_looser(before: Sequence[Outcome], after: Sequence[Outcome]) -> None:
    new = by_check(after)
    for name, old in by_check(before).items():
        if name not in new:
            continue
        sign = 1 if old[0].upper else -1
        bounds = [sign * check.bound for check in old]
        # A bound that differs from seed to seed has to leave its old range to count as moved.
        loosest = max(bounds) + (max(bounds) - min(bounds)) / 2
        now = statistics.median(sign * check.bound for check in new[name])
        if now > loosest + 1e-3 * abs(loosest):
            was = statistics.median(check.bound for check in old)
            raise Refusal(
                "looser-tolerance",
                f"The bound of {_named(old[0])} moves from {was:.3g} to {sign * now:.3g}.",
            )


def require_licence(
    subject: Subject, knob: Knob, knobs: Sequence[Knob], before: Sequence[Outcome]
) -> None:
    """Starve the test of `knob`, and see that every check which measures something feels it."""
    undecided = {
        name: checks
        for name, checks in by_check(before).items()
        if not _is_range_check(checks[0])
    }
    for checks in undecided.values():
        if _is_p_value_or_misfit(checks):
            detail = f"{_named(checks[0])} asks for a large p-value or statistic, which fewer samples give more easily."
            raise Refusal("easier-with-less", detail)
    limit = 1.5 * max(run.seconds for run in before) + 1
    felt = False  # whether the test has failed for lack of work
    for value in _starvations(knob):
        values = with_count({}, knob, value, knobs)
        for count in (8, 24) if shows_randomness(before) else (1,):
            if not undecided:
                return
            requests = (
                Request(values, "guard", index, limit=limit, shared_seed=True)
                for index in range(count)
            )
            starved = subject.run(
                requests, lambda outcome: outcome.status in ("timed out", "skipped")
            )
            require_no_looser(before, starved)
            read = {
                name: new
                for name, new in by_check(starved).items()
                if 2 * len(new) >= count
            }
            numb = [
                name
                for name in undecided
                if name in read and _is_numb(undecided[name], read[name], not felt)
            ]
            undecided = {
                name: old
                for name, old in undecided.items()
                if name in numb or name not in read
            }
            if not numb:
                felt |= any(run.status == "failed" for run in starved)
                break
        else:
            detail = f"{_named(undecided[numb[0]][0])} is no harder to pass with {knob.name}={value:g}."
            raise Refusal("easier-with-less", detail)


def _starvations(knob: Knob) -> Iterator[Number]:
    """The least work first; then more, for checks that a run so short does not reach."""
    cut = knob.value / least(knob)
    yield type(knob.value)(least(knob))
    while (cut := math.sqrt(cut)) >= _TELLING_CUT:
        yield scaled(knob, knob.value, 1 / cut)


def _is_p_value_or_misfit(checks: Sequence[Check]) -> bool:
    if checks[0].upper:
        return False
    values = [check.value for check in checks]
    uniform = (
        0 < checks[0].bound <= 0.1
        and max(values) <= 1
        and statistics.pstdev(values) > 0.18
    )
    return checks[0].role == "statistic" or uniform


def _is_numb(old: Sequence[Check], new: Sequence[Check], at_least_work: bool) -> bool:
    """`old` and `new` start with runs on the same seeds."""
    before, after = [check.slack for check in old], [check.slack for check in new]
    room, spread = max(before), statistics.pstdev(before)
    losses = [one - other for one, other in zip(before, after, strict=False)]
    if max(map(abs, losses)) <= spread / 4 + 1e-9 * abs(room):
        return False  # the knob has nothing to do with this check, or the work has converged by now
    steadily_worse = (
        len(losses) > 2
        and statistics.fmean(losses) > 4 * statistics.stdev(losses) / len(losses) ** 0.5
    )
    if (
        steadily_worse
        or sorted(after)[(len(after) - 1) // 4] < min(before) - 2 * spread
    ):
        return False
    easier = statistics.median(after) > room + spread + 0.05 * abs(room)
    expects_misfit = old[0].role == "distance" and not old[0].upper
    # An error that is just as noisy with the least work is scaled to the work, as a z-score is. With more work than
    # that, it may simply have reached its floor.
    self_scaled = (
        at_least_work
        and old[0].upper
        and (spread > _NOISY * room or old[0].role == "statistic")
    )
    return easier or expects_misfit or self_scaled
