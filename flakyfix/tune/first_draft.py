"""The cut that a maintainer would try first, so that an early stop leaves a draft."""

from collections.abc import Sequence

from flakyfix.core.knobs import Knob, Values
from flakyfix.core.margins import by_check
from flakyfix.core.ranges import changed, consistent, round_values
from flakyfix.core.stages import Baseline, Finalist
from flakyfix.core.subject import Request, Subject
from flakyfix.core.trials import MANY_WORKERS, failed
from flakyfix.proof.starvation import asks_for_misfit
from flakyfix.tune.screening import cheap_setting
from flakyfix.tune.search.screen import is_faster

_RUNS = 4  # as many as the search makes of a setting before it offers one


def first_draft(
    subject: Subject, baseline: Baseline, knobs: Sequence[Knob]
) -> Finalist | None:
    """A tenth of the largest count, if it saves time and passes a few seeds."""
    if baseline.is_cheap or subject.width >= MANY_WORKERS:
        return None  # the search has an answer almost as soon
    values = _rounded_up(cheap_setting(knobs))
    if not values or not consistent(values, knobs):
        return None
    # A size, or a number that is repeated, needs evidence before it may be edited.
    if any(knob.is_size or knob.repeats for knob in values):
        return None
    if any(map(asks_for_misfit, by_check(baseline.runs).values())):
        return None  # it would pass because it has less work

    # One at a time, as it is not yet known whether two runs get in each other's way.
    runs = (
        subject.run_one(Request(values, "search", index, limit=baseline.seconds))
        for index in range(_RUNS if baseline.random else 1)
    )
    first = next(runs)
    if failed(first) or not is_faster(first.total_seconds, baseline.seconds):
        return None
    return None if any(map(failed, runs)) else Finalist(values, first.total_seconds)


def _rounded_up(values: Values) -> Values:
    rounded = {
        knob: min(each for each in round_values(knob, curing=False) if each >= value)
        for knob, value in values.items()
    }
    return changed(rounded)
