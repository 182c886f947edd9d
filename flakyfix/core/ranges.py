"""The round values that a knob may take, the relations between knobs, and what headroom means for a candidate."""

import math
from collections.abc import Iterable

from flakyfix.core.knobs import Knob, Number, Values

MAX_CURE = 20  # times the original work
_COUNT_DIGITS = (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8)
_RATE_DIGITS = (1, 2, 3, 5)


def is_count(knob: Knob) -> bool:
    """Whether less of it is less work."""
    return knob.kind in ("work", "chains")


def least(knob: Knob) -> Number:
    if knob.low is not None:
        return knob.low
    if knob.kind == "rate":
        return knob.value / 100
    floor = 10 if knob.kind == "work" and knob.value > 20 else 2
    return min(
        knob.value, max(floor, knob.value // (1000 if knob.kind == "work" else 16))
    )


def most(knob: Knob, curing: bool) -> Number:
    if is_count(knob):
        return (
            min(knob.value * MAX_CURE, knob.high or math.inf) if curing else knob.value
        )
    if knob.high is not None:
        return knob.high
    return (
        min(knob.value * 1000, max(1, knob.value * 10))
        if knob.kind == "rate"
        else knob.value * 16
    )


def round_values(knob: Knob, curing: bool) -> list[Number]:
    """Ascending, the present value among them. None is so near to it that a reviewer would ask why."""
    low = knob.value if curing and is_count(knob) else least(knob)
    values: Iterable[float]
    if (
        knob.kind in ("batch", "chains")
        and knob.value > 2
        and math.log2(knob.value).is_integer()
    ):
        values = (2**power for power in range(40))
    else:
        digits = _RATE_DIGITS if knob.kind == "rate" else _COUNT_DIGITS
        values = (
            float(f"{digit}e{power}") for power in range(-12, 13) for digit in digits
        )
    whole = isinstance(knob.value, int) or knob.kind != "rate"
    apart = math.log(1.9 if knob.kind == "rate" else 1.19)
    kept = {
        type(knob.value)(value)
        for value in values
        if low <= value <= most(knob, curing)
        and (not whole or value == int(value))
        and abs(math.log(value / knob.value)) > apart
    }
    return sorted({*kept, knob.value})


def scaled(knob: Knob, value: Number, factor: float) -> Number:
    if knob.kind == "rate":
        return float(f"{value * factor:.3g}")
    return type(knob.value)(max(1, round(value * factor)))


def changed(values: Values) -> dict[Knob, Number]:
    return {knob: value for knob, value in values.items() if value != knob.value}


def consistent(values: Values, knobs: Iterable[Knob]) -> bool:
    """Burn-in keeps at most its present share of the steps, or half of them."""
    knobs = list(knobs)
    return all(
        values.get(small, small.value) / values.get(big, big.value)
        <= max(0.5, small.value / big.value)
        for small in knobs
        for big in knobs
        if big.place in small.below
    )


def with_count(
    values: Values, knob: Knob, value: Number, knobs: Iterable[Knob]
) -> dict[Knob, Number]:
    """Set one count, and move in proportion those that have to stay below it."""
    factor = value / values.get(knob, knob.value)
    followers = {
        k: scaled(k, values.get(k, k.value), factor)
        for k in knobs
        if knob.place in k.below
    }
    return {**values, **followers, knob: value}


def edges(
    values: Values, knobs: Iterable[Knob], headroom: float
) -> list[dict[Knob, Number]]:
    """The settings that also have to pass: less of each changed count, and both sides of a changed rate."""
    knobs = list(knobs)
    counts = [knob for knob in values if is_count(knob) and not knob.below]
    counts = (
        counts or [knob for knob in knobs if knob.kind == "work" and not knob.below][:1]
    )
    found = [
        with_count(values, k, scaled(k, values.get(k, k.value), 1 / headroom), knobs)
        for k in counts
    ]
    for knob, value in values.items():
        if not is_count(knob) or knob.below:
            factors = (
                (headroom, 1 / headroom) if knob.kind == "rate" else (1 / headroom,)
            )
            found.extend(
                {**values, knob: scaled(knob, value, factor)} for factor in factors
            )
    return found


def describe(values: Values) -> str:
    return (
        ", ".join(
            f"{knob.name}={value:g}".replace("e+0", "e")
            for knob, value in values.items()
        )
        or "the original"
    )
