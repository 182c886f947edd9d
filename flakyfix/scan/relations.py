"""What ties a knob to other numbers: repeats of it, the total above a burn-in, and the data under a batch."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from flakyfix.core.knobs import Knob, Number
from flakyfix.scan.facts import Flag, Literal, Scope, Slot, last_part
from flakyfix.scan.flow import Flow, Stop
from flakyfix.scan.judge import Judge
from flakyfix.scan.names import SHAPING, words
from flakyfix.scan.reach import Reach

_DISTINCTIVE = 20  # smaller numbers are equal by chance too often
_COUNTED = re.compile(r"len|shape|size|count|calls?|history|num|n|numel")
_BURN_IN = re.compile(r"burn|discard|learningstarts")
_TOTAL = re.compile(r"step|iter|sample|draw|sweep|epoch|^n$")
_DATA_SIZE = re.compile(
    r"(n|num|numberof)(train|training)?(samples|data|examples|points|obs|rows|train)?|data(set)?size"
)


class Found(NamedTuple):
    knob: Knob
    stops: list[Stop]
    field: str  # the default or field by which a test can override it


class Relations:
    def __init__(
        self, found: Sequence[Found], reach: Reach, flow: Flow, judge: Judge
    ) -> None:
        self._reach = reach
        self._flow = flow
        self._judge = judge
        self._by_scope: dict[Scope, list[Found]] = defaultdict(list)
        for each in found:
            self._by_scope[each.stops[0].scope].append(each)
        self._places = {each.knob.place for each in found}
        self._numbers = cache(_numbers_by_value)

    def completed(self, found: Found) -> Knob:
        knob = replace(found.knob, peers=_peers(found))
        if knob.kind == "rate":
            return knob
        scopes = list(
            dict.fromkeys(
                scope for test in knob.tests for scope in self._reach.scopes[test]
            )
        )
        knob = replace(
            knob,
            echoes=tuple(sorted(set(self._echoes(found, scopes)))),
            below=self._totals(found, scopes),
        )
        if knob.kind == "batch" and (sizes := list(self._data_sizes(found, scopes))):
            size, place = min(sizes)
            below = (place,) if place in self._places and size > knob.value else ()
            knob = replace(knob, high=min(size, knob.high or size), below=below)
        return knob

    def _echoes(self, found: Found, scopes: list[Scope]) -> Iterator[str]:
        value = found.knob.value
        near = {stop.scope for stop in found.stops}
        for scope in scopes:
            numbers = self._numbers(scope)
            for literal, slot in numbers.get(value, ()):
                if (scope.path, literal.offset) != found.knob.place:
                    other = self._flow.stop(scope, slot)
                    if self._is_echo(
                        found,
                        other,
                        scope in near,
                        (scope.path, literal.offset) in self._places,
                    ):
                        yield f"{scope.path}:{literal.line}"
            # A history holds the start as well.
            for literal, slot in (
                numbers.get(value + 1, ()) if value >= _DISTINCTIVE else ()
            ):
                if (
                    slot.flags & Flag.CHECKED
                    and slot.flags & Flag.EQUAL
                    and _counts(slot.label)
                ):
                    yield f"{scope.path}:{literal.line}"

    def _is_echo(self, found: Found, other: Stop, is_near: bool, is_knob: bool) -> bool:
        """Whether an equal number has to change with the knob."""
        own = found.stops[0]
        if is_knob:  # x = rng.normal(size=1000); y = rng.normal(size=1000)
            return is_near and self._judge.is_draw(other) and self._judge.is_draw(own)
        if (
            own.slot.flags & other.slot.flags & Flag.CASE
            and own.slot.path[:1] != other.slot.path[:1]
        ):
            return False  # another case of the same table
        if self._repeats(found, other, is_near):
            return True
        # A variable that also feeds the computation is its own reason for being in an assertion.
        ends = [
            stop
            for stop in self._flow.follow(other)[1:]
            if stop.slot.role != "assignment"
        ]
        is_passive = all(
            stop.slot.flags & (Flag.CHECKED | Flag.DIVISOR) for stop in ends
        )
        return is_passive and any(self._repeats(found, stop, is_near) for stop in ends)

    def _repeats(self, found: Found, stop: Stop, is_near: bool) -> bool:
        slot, value = stop.slot, found.knob.value
        is_distinctive = value >= _DISTINCTIVE
        is_telling = value > 100 or (is_near and is_distinctive)
        if (
            slot.flags & Flag.CHECKED
            and slot.flags & Flag.EQUAL
            and not slot.flags & Flag.ARITHMETIC
        ):
            shares_word = not {*words(slot.label)}.isdisjoint(words(found.knob.name))
            return is_distinctive or shares_word or (_counts(slot.label) and value > 3)
        if slot.flags & Flag.DIVISOR:
            return is_telling or (
                is_near and value >= 10 and found.stops[0].slot.role == "loop"
            )
        if slot.flags & Flag.ARITHMETIC:
            return False
        if (
            stop.name
            and {"expected", "shape"} & {*words(last_part(stop.name))}
            and not self._judge.is_draw(stop)
        ):
            return is_distinctive or (
                "shape" in words(stop.name) and slot.role == "parametrize" and value > 3
            )
        if slot.role == "slice":
            is_cut = slot.label == "lower" and is_distinctive and _is_burn_in(found)
            return is_near and (is_cut or (slot.label == "upper" and value > 100))
        if (stop.verb in SHAPING and slot.role == "positional") or self._judge.is_draw(
            stop
        ):
            sizes_data = any(
                self._judge.is_draw(own) or own.verb in SHAPING for own in found.stops
            )
            return (
                is_near
                and is_distinctive
                and (sizes_data or stop.verb in ("zeros", "empty", "full", "reshape"))
            )
        return False

    def _totals(self, found: Found, scopes: list[Scope]) -> tuple[tuple[str, int], ...]:
        if found.knob.kind != "work" or not _is_burn_in(found):
            return ()
        totals = [
            other
            for scope in scopes
            for other in self._by_scope.get(scope, ())
            if other.knob.kind == "work"
            and other.knob.value > found.knob.value
            and not _is_burn_in(other)
            if any(_TOTAL.search(name) for name in _spellings(other))
            and {*other.knob.tests} & {*found.knob.tests}
        ]
        calls = {(stop.scope, stop.slot.call) for stop in found.stops if stop.call}
        together = [
            each
            for each in totals
            if any(s.call and (s.scope, s.slot.call) in calls for s in each.stops)
        ]
        homes = {stop.scope for stop in found.stops}
        nearby = [
            each for each in totals if any(stop.scope in homes for stop in each.stops)
        ]
        # Of several runs in one function, a burn-in belongs to the one beside it.
        ranked = sorted(
            together or nearby or totals,
            key=lambda each: abs(each.knob.line - found.knob.line),
        )
        closest = [
            each
            for each in ranked
            if each.knob.tests != ranked[0].knob.tests or each is ranked[0]
        ]
        return tuple(each.knob.place for each in closest)

    def _data_sizes(
        self, found: Found, scopes: list[Scope]
    ) -> Iterator[tuple[Number, tuple[str, int]]]:
        for scope in scopes:
            for literal, slot in scope.numbers:
                if literal.value < found.knob.value or isinstance(literal.value, float):
                    continue
                if (
                    slot.flags & (Flag.ARITHMETIC | Flag.CHECKED)
                    or (scope.path, literal.offset) == found.knob.place
                ):
                    continue
                stop = self._flow.stop(scope, slot)
                call = stop.call
                is_rows = (
                    call
                    and self._judge.is_draw(stop)
                    and re.search("^x|data", call.target, re.IGNORECASE)
                )
                if is_rows or (
                    _DATA_SIZE.fullmatch("".join(words(last_part(stop.name))))
                    and not stop.is_nested
                ):
                    field = stop.name if slot.role == "default" else ""
                    if {*self._reach.tests_of(scope, field)} & {*found.knob.tests}:
                        yield literal.value, (scope.path, literal.offset)


def _numbers_by_value(scope: Scope) -> dict[Number, list[tuple[Literal, Slot]]]:
    numbers = defaultdict(list)
    for literal, slot in scope.numbers:
        numbers[literal.value].append((literal, slot))
    return numbers


def _counts(subject: str) -> bool:
    return any(_COUNTED.fullmatch(word) for word in words(subject))


def _spellings(found: Found) -> list[str]:
    return [
        "".join(words(last_part(name)))
        for name in (found.knob.name, *(stop.name for stop in found.stops))
    ]


def _is_burn_in(found: Found) -> bool:
    """A part of the total that is thrown away, unlike a warm-up that runs before the draws and is added to them."""
    if any(
        stop.slot.flags & Flag.SUMMED and stop.slot.role not in ("slice", "index")
        for stop in found.stops
    ):
        return False
    names = _spellings(found)
    is_cut = any(
        stop.slot.role == "compare" or stop.slot[:2] == ("slice", "lower")
        for stop in found.stops
    )
    return any(_BURN_IN.search(name) or ("warmup" in name and is_cut) for name in names)


def _peers(found: Found) -> tuple[tuple[tuple[str, int], Number], ...]:
    scope, own = found.stops[0].scope, found.stops[0].slot
    if found.knob.form != "parametrize" and own.role != "table":
        return ()
    return tuple(
        ((scope.path, literal.offset), literal.value)
        for literal, slot in scope.numbers
        if (slot[:4], slot.path[1:], slot.flags) == (own[:4], own.path[1:], own.flags)
        and literal.offset != found.knob.offset
    )
