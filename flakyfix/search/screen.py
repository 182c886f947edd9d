"""Finds the few knobs that matter, by moving each one alone on seeds that the baseline has run."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from flakyfix.core.knobs import Knob, Values
from flakyfix.core.ranges import is_count, least, scaled, with_count
from flakyfix.core.subject import Request, Subject
from flakyfix.core.trials import Outcome

MAX_COUNTS = 3
MAX_KNOBS = 4
CUT_SHARE = 0.75  # of a count, that the screen takes away
_NOTICEABLE = 0.12  # of the test's time


@dataclass(frozen=True)
class Effect:
    knob: Knob
    saving: float  # share of the time
    shows: bool  # in the values asserted on, or in how the run ends


def _moved(knob: Knob, knobs: Sequence[Knob]) -> Values:
    if knob.kind == "rate":
        return {knob: scaled(knob, knob.value, 2)}
    value = type(knob.value)(max(least(knob), scaled(knob, knob.value, 1 - CUT_SHARE)))
    return with_count({}, knob, value if value < knob.value else knob.value * 2, knobs)


def _repeats(knobs: Sequence[Knob]) -> int:
    return 2 if len(knobs) <= 6 else 1


def requests(knobs: Sequence[Knob], baseline: Sequence[Outcome]) -> list[Request]:
    limit = 3 * max(run.seconds for run in baseline) + 1
    return [
        Request(_moved(k, knobs), "search", index, limit=limit)
        for k in knobs
        for index in range(_repeats(knobs))
    ]


def screen(
    subject: Subject, knobs: Sequence[Knob], baseline: Sequence[Outcome], curing: bool
) -> list[Effect]:
    usual = statistics.median(run.seconds for run in baseline)
    outcomes = iter(subject.run(requests(knobs, baseline)))
    effects = []
    for knob in knobs:
        pairs = [(before, next(outcomes)) for before in baseline[: _repeats(knobs)]]
        shows = any(
            (old.status, old.fingerprint) != (new.status, new.fingerprint)
            for old, new in pairs
        )
        saving = 1 - min(new.seconds for _, new in pairs) / max(usual, 1e-9)
        if any(new.status not in ("passed", "failed") for _, new in pairs):
            saving = _NOTICEABLE  # its time tells nothing: worth a search, but after those that surely save
        effects.append(Effect(knob, abs(saving) if curing else saving, shows))
    return effects


def is_useful_count(effect: Effect, curing: bool) -> bool:
    return (
        is_count(effect.knob)
        and not effect.knob.below
        and (effect.saving >= _NOTICEABLE or (curing and effect.shows))
    )


def choose(effects: Sequence[Effect], curing: bool, has_margins: bool) -> list[Knob]:
    """Counts come first, the greatest saver ahead. Without a count that saves time there is nothing to gain."""
    ranked = sorted(
        effects, key=lambda effect: (curing and not effect.shows, -effect.saving)
    )
    free = [effect for effect in ranked if not effect.knob.below]
    counts = [e.knob for e in free if is_useful_count(e, curing)]
    rates = [
        e.knob for e in free if e.knob.kind == "rate" and (e.shows or not has_margins)
    ]
    batches = [
        e.knob
        for e in free
        if e.knob.kind == "batch" and (e.shows or abs(e.saving) >= _NOTICEABLE)
    ]
    chosen = [
        *counts[:MAX_COUNTS],
        *(rates[:1] if counts or curing else []),
        *batches[:1],
    ]
    chosen = [*chosen, *(rates[1:] if counts or curing else [])][:MAX_KNOBS]
    followers = [
        e.knob for e in ranked if any(knob.place in e.knob.below for knob in chosen)
    ]
    return [*chosen, *followers]
