"""Finds the few knobs that matter, by moving each one on seeds that were run."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from flakyfix.core.knobs import Knob, Values
from flakyfix.core.ranges import is_free_count, least, scaled, with_count
from flakyfix.core.stages import Baseline, Effect
from flakyfix.core.subject import Request, Subject
from flakyfix.core.trials import MANY_WORKERS, Outcome

# More edits than these are hard to review, and the search has too few runs for them.
MAX_COUNTS = 3
MAX_KNOBS = 4

# The share of a count that is left. It is far enough to stand out from timing noise,
# and near enough that most tests still run to their assertions.
_SHARE_LEFT = 0.25
_RATE_FACTOR = 2  # any change shows in the asserted values; this one rarely diverges
# Of the test's time. It is a little under the least saving that makes a patch.
_NOTICEABLE_SAVING = 0.12
# A size goes before a count only if it saves this much more of the time.
_HANDICAP_OF_SIZE = 0.15
# The better of two runs is far less noisy than one, but many knobs make that dear.
_MOST_KNOBS_TO_REPEAT = 6
# A moved knob that takes several times as long tells nothing more by finishing.
_TIME_LIMIT_FACTOR = 3
_TIME_LIMIT_EXTRA = 1.0  # seconds, so that a pause of the machine ends no quick run


@dataclass(frozen=True)
class _Reference:
    """The setting that a moved knob is compared with."""

    values: Values
    runs: Sequence[Outcome]


def screen(
    subject: Subject, knobs: Sequence[Knob], baseline: Baseline, curing: bool
) -> tuple[Effect, ...]:
    reference = _Reference({}, baseline.runs)
    # The largest count is the likeliest to govern the time.
    waiting = sorted(knobs, key=lambda knob: (not is_free_count(knob), -knob.value))
    effects: list[Effect] = []
    # A knob that does nothing costs a whole run of a slow original. So look for one
    # count that can be cut, and try the other knobs with that cut made.
    is_sparing = not (curing or baseline.is_cheap or subject.width >= MANY_WORKERS)
    while waiting and is_sparing and not reference.values:
        knob = waiting.pop(0)
        values = moved(knob, knobs)
        run = subject.run_one(_request(values, 0, baseline))
        effects.append(_effect(knob, reference, [run], curing))
        if run.passed and is_useful_count(effects[-1], curing):
            reference = _Reference(values, [run])

    repeats = 1
    if len(reference.runs) > 1 and len(knobs) <= _MOST_KNOBS_TO_REPEAT:
        repeats = 2
    if subject.width >= MANY_WORKERS and waiting:  # they would be idle meanwhile
        repeats = max(repeats, subject.width // len(waiting))
    requests = [
        _request({**reference.values, **moved(knob, knobs)}, index, baseline)
        for knob in waiting
        for index in range(repeats)
    ]
    outcomes = iter(subject.run(requests))
    for knob in waiting:
        runs = [next(outcomes) for _ in range(repeats)]
        effects.append(_effect(knob, reference, runs, curing))
    return tuple(effects)


def moved(knob: Knob, knobs: Sequence[Knob]) -> Values:
    if knob.kind == "rate":
        return {knob: scaled(knob, knob.value, _RATE_FACTOR)}
    value = type(knob.value)(max(least(knob), scaled(knob, knob.value, _SHARE_LEFT)))
    if value >= knob.value:
        value = knob.value * 2  # it cannot be cut, but a cure may raise it
    return with_count({}, knob, value, knobs)


def _request(values: Values, index: int, baseline: Baseline) -> Request:
    return Request(values, "search", index, limit=time_limit(baseline))


def time_limit(baseline: Baseline) -> float:
    return _TIME_LIMIT_FACTOR * baseline.longest_seconds + _TIME_LIMIT_EXTRA


def _effect(
    knob: Knob, reference: _Reference, runs: Sequence[Outcome], curing: bool
) -> Effect:
    shows = any(
        (old.status, old.fingerprint) != (new.status, new.fingerprint)
        for old, new in zip(reference.runs, runs, strict=False)
    )
    if all(run.status not in ("passed", "failed") for run in runs):
        # Its time tells nothing. It is worth a search, after those that surely save.
        return Effect(knob, _NOTICEABLE_SAVING, shows)
    usual = statistics.median(run.total_seconds for run in reference.runs)
    # Noise mostly slows a run, so of two the faster one counts.
    ended = [run.total_seconds for run in runs if run.status in ("passed", "failed")]
    seconds = statistics.median_low(ended)
    saving = 1 - seconds / usual if usual else 0.0
    if curing:
        saving = abs(saving)
    return Effect(knob, saving, shows)


def is_faster(seconds: float, before: float) -> bool:
    """By more than the noise of a run or two."""
    return seconds < (1 - _NOTICEABLE_SAVING) * before


def is_useful_count(effect: Effect, curing: bool) -> bool:
    if not is_free_count(effect.knob):
        return False
    if curing and (effect.shows or effect.knob.is_candidate):
        return True
    return effect.saving >= _NOTICEABLE_SAVING


def choose(effects: Sequence[Effect], curing: bool, has_margins: bool) -> list[Knob]:
    """The knobs to search: counts first, the greatest saver ahead."""

    def rank(effect: Effect) -> tuple[bool, float]:
        handicap = _HANDICAP_OF_SIZE if effect.knob.is_size else 0
        return curing and not effect.shows, handicap - effect.saving

    ranked = sorted(effects, key=rank)
    counts, rates, batches = [], [], []
    for effect in ranked:
        knob = effect.knob
        moves_time = abs(effect.saving) >= _NOTICEABLE_SAVING
        if knob.below:
            continue
        if is_useful_count(effect, curing):
            counts.append(knob)
        elif knob.kind == "rate" and (effect.shows or not has_margins):
            rates.append(knob)
        elif knob.kind == "batch" and (effect.shows or moves_time):
            batches.append(knob)
    if not counts and not curing:
        rates = []  # a rate saves time only by letting a count fall
    chosen = [*counts[:MAX_COUNTS], *rates[:1], *batches[:1], *rates[1:]][:MAX_KNOBS]
    places = {knob.place for knob in chosen}
    followers = [each.knob for each in ranked if places.intersection(each.knob.below)]
    return [*chosen, *followers]
