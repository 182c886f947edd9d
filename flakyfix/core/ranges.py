"""The round values that a knob may take, and how knobs move together."""

import math
from collections.abc import Iterable, Sequence

from flakyfix.core.knobs import Knob, Number, Values, edits_for

# A cure is limited by the time that it adds. This factor only keeps its range finite.
MAX_CURE = 1000

# The leading digits of values that a person would type.
_COUNT_DIGITS = (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8)
_RATE_DIGITS = (1, 2, 3, 5)
# A split point keeps its share of a size, as 9,000 of 10,000 rows has to.
_SPLIT_DIGITS: tuple[float, ...] = tuple(tenths / 10 for tenths in range(10, 100))
_POWERS_OF_TEN = range(-12, 13)
_POWERS_OF_TWO = range(40)
# Reviewers ask why a number moved by less than these factors.
_LEAST_COUNT_MOVE = 1.19
_LEAST_RATE_MOVE = 1.9

# A loop of under ten rounds hardly iterates, unless it was short to begin with.
_LEAST_WORK = 10
_DEEPEST_CUT_OF_FEW = 4
_DEEPEST_CUT_OF_FEW_ROUNDS = 10
_LEAST_COUNT = 2  # one sample has no spread, and one chain nothing to compare with
_DEEPEST_WORK_CUT = 1000  # beyond it, fixed costs have taken over
_DEEPEST_SIZE_CUT = 20  # less than a twentieth of the data is another test
_WIDEST_SIZE_MOVE = 16  # of batches and chains, beyond which it is another test
# A rate may rise as far as the work may fall, since one makes up for the other.
_HIGHEST_RATE_RISE = _DEEPEST_WORK_CUT
_HIGHEST_RISE_IN_CURE = 10  # a test that nearly passes is not that far from its goal
# Reviewers balk at a learning rate near 1, even if the test passes with it.
_HIGHEST_USUAL_RATE = 0.5
_RISE_OF_LARGE_RATE = 10  # a rate that starts above that is on another scale
_DEEPEST_RATE_CUT = 100  # a cure that needs less would add too much work
# Burn-in may grow to this share of the steps, so that half of the samples are kept.
_LARGEST_BURN_IN = 0.5
_ROUNDING_OF_SHARE = 1.05  # of a split point, which has two digits


def is_count(knob: Knob) -> bool:
    """Whether less of it is less work."""
    return knob.kind in ("work", "chains")


def is_free_count(knob: Knob) -> bool:
    """A count that does not follow another, as burn-in follows the steps."""
    return is_count(knob) and not knob.below


def is_as_mild(values: Values, cut: Values) -> bool:
    """Whether each number lies between its old value and the one in `cut`."""
    return all(
        is_count(knob) and cut.get(knob, knob.value) <= value <= knob.value
        for knob, value in values.items()
    )


def cut_counts(values: Values) -> list[Knob]:
    return [k for k, value in values.items() if is_free_count(k) and value < k.value]


def growth(values: Values) -> float:
    """At most how many times the original's work a setting does."""
    sizes = [knob for knob in values if knob.kind != "rate"]
    return math.prod(max(1, values[knob] / knob.value) for knob in sizes)


def least(knob: Knob) -> Number:
    if knob.low is not None:
        return knob.low
    if knob.kind == "rate":
        return knob.value / _DEEPEST_RATE_CUT
    if knob.kind != "work":
        lowest = max(_LEAST_COUNT, knob.value // _WIDEST_SIZE_MOVE)
    else:
        deepest = _DEEPEST_SIZE_CUT if knob.is_size else _DEEPEST_WORK_CUT
        of_few = _DEEPEST_CUT_OF_FEW if knob.is_size else _DEEPEST_CUT_OF_FEW_ROUNDS
        few = min(_LEAST_WORK, knob.value // of_few)
        lowest = max(_LEAST_COUNT, few, knob.value // deepest, knob.fewest)
    return min(knob.value, lowest)


def most(knob: Knob, curing: bool) -> Number:
    if is_count(knob) and not curing:
        return knob.value
    if knob.kind == "chains":
        return min(knob.value * _WIDEST_SIZE_MOVE, knob.high or math.inf)
    if is_count(knob):
        return min(knob.value * MAX_CURE, knob.high or math.inf)
    if knob.high is not None:
        return knob.high
    if knob.kind == "rate":
        ceiling = _HIGHEST_USUAL_RATE
        if knob.value >= ceiling:
            ceiling = knob.value * _RISE_OF_LARGE_RATE
        rise = _HIGHEST_RISE_IN_CURE if curing else _HIGHEST_RATE_RISE
        return min(knob.value * rise, ceiling)
    return knob.value * _WIDEST_SIZE_MOVE


def round_values(knob: Knob, curing: bool) -> list[Number]:
    """Ascending, with the present value among them."""
    low, high = least(knob), most(knob, curing)
    if curing and is_count(knob):
        low = knob.value
    must_be_whole = not _takes_fractions(knob)
    least_move = _LEAST_RATE_MOVE if knob.kind == "rate" else _LEAST_COUNT_MOVE
    kept = {knob.value}
    for value in _typed_values(knob):
        if not low <= value <= high or (must_be_whole and value != int(value)):
            continue
        move = max(value / knob.value, knob.value / value)
        if move > least_move:
            kept.add(type(knob.value)(value))
    return sorted(kept)


def _takes_fractions(knob: Knob) -> bool:
    """True for a rate, and for a float with a range such as 0.01..0.6."""
    has_fractions = knob.kind == "rate" or (knob.low or 0) % 1 or knob.value % 1
    return isinstance(knob.value, float) and bool(has_fractions)


def _stays_power_of_two(knob: Knob) -> bool:
    is_size = knob.is_size or knob.kind in ("batch", "chains")
    return is_size and knob.value > 2 and math.log2(knob.value).is_integer()


def _typed_values(knob: Knob) -> list[float]:
    """The values that a person would type. A power of two stays a power of two."""
    if _stays_power_of_two(knob):
        return [2**power for power in _POWERS_OF_TWO]
    digits: tuple[float, ...] = _RATE_DIGITS if knob.kind == "rate" else _COUNT_DIGITS
    if knob.is_size and knob.below:
        digits = _SPLIT_DIGITS
    return [float(f"{digit}e{power}") for power in _POWERS_OF_TEN for digit in digits]


def nearest_round(knob: Knob, wanted: float, curing: bool) -> Number:
    return min(round_values(knob, curing), key=lambda v: abs(math.log(v / wanted)))


def round_up(knob: Knob, least_wanted: float) -> Number:
    """Just above a threshold, 550 is round enough, and may cost far less than 600."""
    values = round_values(knob, curing=False)
    coarse = min((v for v in values if v >= least_wanted), default=knob.value)
    step = 5 * 10 ** (math.floor(math.log10(least_wanted)) - 1)
    fine = math.ceil(least_wanted / step) * step
    is_free = step > 1 and not _stays_power_of_two(knob) and fine >= values[0]
    return type(knob.value)(min(fine, coarse)) if is_free else coarse


def keeps_order(values: Values) -> bool:
    """Whether each value stays on its side of the other sizes of a parametrize list."""
    new = {
        (s.path, s.offset): value for knob, value in values.items() for s in knob.sites
    }
    for knob, value in values.items():
        for place, peer in knob.peers:
            if (
                peer != knob.value
                and (value - new.get(place, peer)) * (knob.value - peer) <= 0
            ):
                return False
    return True


def scaled(knob: Knob, value: Number, factor: float) -> Number:
    if _takes_fractions(knob) or knob.kind == "rate":
        return float(f"{value * factor:.3g}")
    return type(knob.value)(max(1, round(value * factor)))


def divided(knob: Knob, divisor: int) -> Number | None:
    """Exactly, if it can be. The 13 of `range(1, 13)` stands for 12."""
    whole, rest = divmod(knob.value, divisor)
    is_exact = rest == 0 or (rest == 1 and knob.value % 2 and not knob.is_added)
    return whole + rest if is_exact and whole + rest >= least(knob) else None


def slices(rows: Knob, size: Knob) -> bool:
    """Whether `rows` is a new slice of data whose length `size` sets."""
    is_in_statement = rows.line <= size.line and size.offset < rows.offset
    is_slice = rows.is_added and rows.form == "slice" and rows.path == size.path
    return is_slice and is_in_statement and rows.value % size.value == 0


def changed(values: Values) -> dict[Knob, Number]:
    return {knob: value for knob, value in values.items() if value != knob.value}


def consistent(values: Values, knobs: Sequence[Knob]) -> bool:
    """A burn-in or split point keeps at most its present share, or a half."""
    # A knob whose repeats are settled stands in for the one at the same place.
    new = {(knob.place, knob.name): value for knob, value in values.items()}

    def value_of(knob: Knob) -> Number:
        return new.get((knob.place, knob.name), knob.value)

    for part in knobs:
        for whole in knobs:
            if whole.place not in part.below:
                continue
            share = value_of(part) / value_of(whole)
            present = part.value / whole.value
            if part.is_size:
                present *= _ROUNDING_OF_SHARE
            if share > max(_LARGEST_BURN_IN, present) or (part.is_size and share >= 1):
                return False
    return True


def with_count(
    values: Values, knob: Knob, value: Number, knobs: Iterable[Knob]
) -> dict[Knob, Number]:
    """Set one count, and move in proportion those that have to stay below it."""
    factor = value / values.get(knob, knob.value)
    moved = {**values, knob: value}
    for other in followers(knob, values, knobs):
        moved[other] = scaled(other, values.get(other, other.value), factor)
    return moved


def followers(knob: Knob, values: Values, knobs: Iterable[Knob]) -> list[Knob]:
    """One whose repeats are settled in `values` stands in for that at its place."""
    by_place = {(each.place, each.name): each for each in (*knobs, *values)}
    return [each for each in by_place.values() if knob.place in each.below]


def with_less_work(values: Values, knobs: Sequence[Knob], factor: float) -> Values:
    """All changed counts divided by `factor`."""
    for knob in _counts_to_lessen(values, knobs):
        values = _with_less(values, knob, knobs, factor)
    return values


def with_less_of_each(
    values: Values, knobs: Sequence[Knob], factor: float
) -> list[Values]:
    counts = _counts_to_lessen(values, knobs)
    return [_with_less(values, knob, knobs, factor) for knob in counts]


def _counts_to_lessen(values: Values, knobs: Sequence[Knob]) -> list[Knob]:
    """The changed counts. If only rates changed, the first count of the test."""
    work = [k for k in knobs if k.kind == "work" and not (k.below or k.is_candidate)]
    first = work[:1] if values else []
    return [knob for knob in values if is_free_count(knob)] or first


def _with_less(
    values: Values, knob: Knob, knobs: Sequence[Knob], factor: float
) -> Values:
    less = scaled(knob, values.get(knob, knob.value), 1 / factor)
    return with_count(values, knob, less, knobs)


def with_rates_moved(values: Values, factor: float) -> list[Values]:
    """Each changed rate on both sides, and less of each batch."""
    settings: list[Values] = []
    for knob, value in values.items():
        if knob.kind == "rate":
            settings.append({**values, knob: scaled(knob, value, factor)})
        if not is_count(knob):
            settings.append({**values, knob: scaled(knob, value, 1 / factor)})
    return settings


def overlaps(knob: Knob, values: Values) -> bool:
    """Whether the edits for `values` rewrite some of the bytes that `knob` edits."""
    others = {other: value for other, value in values.items() if other != knob}
    return any(
        own.path == edit.path
        and own.offset < edit.offset + len(edit.old)
        and edit.offset < own.offset + len(own.old)
        for edit in edits_for(others)
        for own in edits_for({knob: knob.value * 2})
    )
