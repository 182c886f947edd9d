"""Finds the numbers that repeat a knob, and would have to change with it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from flakyfix.core.knobs import Knob, Number, Place
from flakyfix.core.sites import Site
from flakyfix.edits.literal import LiteralSite
from flakyfix.edits.shifted import ShiftedSite
from flakyfix.scan.facts import Flag, Literal, Role, Scope, Slot, last_part
from flakyfix.scan.link.flow import Flow, Use
from flakyfix.scan.names import SHAPING, words
from flakyfix.scan.rules.candidates import sizes_array
from flakyfix.scan.rules.limits import is_burn_in
from flakyfix.scan.rules.randomness import is_draw_size
from flakyfix.scan.rules.records import FoundKnob

# Smaller numbers are equal by chance too often, unless more speaks for a link.
_MIN_DISTINCTIVE = 20
# Lengths up to 3 are more often dimensions than counts.
_MAX_DIMENSION = 3
# 100 also turns up in percentages and as "the first few". Greater numbers do not.
_MAX_COMMON = 100
# `total / 10` after `range(10)` is an average. With less, it may be any formula.
_MIN_AVERAGED = 10

_COUNT_WORDS = re.compile(r"len|shape|size|count|calls?|history|num|n|numel")
# They make the buffers that a run fills.
_BUFFER_CALLS = ("zeros", "empty", "full", "reshape")


class Repeat(NamedTuple):
    """A number that seems to spell a knob again."""

    site: Site
    use: Use  # where it is written


class Repeats:
    """Finds `Knob.echoes` and `Knob.repeats`."""

    def __init__(self, found: Mapping[Place, FoundKnob], flow: Flow) -> None:
        self._found = found
        self._flow = flow
        self._numbers = cache(_numbers_by_value)

    def of(self, found: FoundKnob, scopes: Sequence[Scope]) -> list[Repeat]:
        """In source order. `scopes` are all that the knob's tests run."""
        homes = {use.scope for use in found.uses}
        repeats: list[Repeat] = []
        for scope in scopes:
            repeats += self._equal_numbers(found, scope, is_near=scope in homes)
            repeats += self._history_lengths(found.knob, scope)
        return sorted(
            repeats, key=lambda repeat: (repeat.site.path, repeat.site.offset)
        )

    def _equal_numbers(
        self, found: FoundKnob, scope: Scope, *, is_near: bool
    ) -> Iterator[Repeat]:
        """`is_near` says that the knob's value itself comes to `scope`."""
        for literal, slot in self._numbers(scope).get(found.knob.value, ()):
            place = (scope.path, literal.offset)
            if place == found.knob.place:
                continue
            other = self._flow.use(scope, slot)
            listed = self._found.get(place)
            if listed is None or listed.knob.is_candidate:
                is_repeat = self._is_repeat(found, other, is_near)
                if listed is not None and is_near and not is_repeat:
                    is_repeat = _are_matching_sizes(found, listed)
            else:
                # `x = rng.normal(size=1000)` and `y = rng.normal(size=1000)`
                are_draws = self._is_draw(other) and self._is_draw(found.uses[0])
                is_repeat = is_near and are_draws
            if is_repeat:
                yield Repeat(LiteralSite(scope.path, *literal), other)

    def _history_lengths(self, knob: Knob, scope: Scope) -> Iterator[Repeat]:
        """`len(history) == steps + 1`, spelled out. A history holds the start too."""
        if knob.value < _MIN_DISTINCTIVE:
            return
        for literal, slot in self._numbers(scope).get(knob.value + 1, ()):
            if _is_asserted_equal(slot) and _speaks_of_count(slot.label):
                site = ShiftedSite(scope.path, *literal, shift=1)
                yield Repeat(site, self._flow.use(scope, slot))

    def _is_repeat(self, found: FoundKnob, other: Use, is_near: bool) -> bool:
        if _are_in_different_rows(found.uses[0], other):
            return False
        if _are_ends_of_one_range(found.uses[0], other):
            return True
        if self._depends_on_knob(found, other, is_near):
            return True
        # Follow a variable to where it is used. If it also feeds the computation, that
        # is its own reason for being in an assertion.
        later = self._flow.follow(other)[1:]
        final = [use for use in later if use.slot.role is not Role.ASSIGNMENT]
        if not all(use.has(Flag.CHECKED | Flag.DIVISOR) for use in final):
            return False
        return any(self._depends_on_knob(found, use, is_near) for use in final)

    def _depends_on_knob(self, found: FoundKnob, use: Use, is_near: bool) -> bool:
        """Whether an equal number is used in a way that suggests it is the knob's."""
        if _is_asserted_equal(use.slot) and not use.has(Flag.ARITHMETIC):
            return _is_asserted_count(found.knob, use.slot)
        if use.has(Flag.DIVISOR):
            return _is_average(found, is_near)
        if use.has(Flag.ARITHMETIC):
            return False
        name = words(last_part(use.name))
        if ("expected" in name or "shape" in name) and not self._is_draw(use):
            return _is_expected_size(found.knob.value, use)
        if use.slot.role is Role.SLICE:
            return is_near and _is_matching_slice(found, use.slot)
        if not is_near or found.knob.value < _MIN_DISTINCTIVE:
            return False
        return self._is_matching_array(found, use)

    def _is_matching_array(self, found: FoundKnob, use: Use) -> bool:
        is_shape = use.verb in SHAPING and use.slot.role is Role.POSITIONAL
        if not is_shape and not self._is_draw(use):
            return False
        if use.verb in _BUFFER_CALLS:
            return True
        # Any other array only has to match if the knob sizes one as well.
        return any(own.verb in SHAPING or self._is_draw(own) for own in found.uses)

    def _is_draw(self, use: Use) -> bool:
        return is_draw_size(use, self._flow.program)


def _numbers_by_value(scope: Scope) -> dict[Number, list[tuple[Literal, Slot]]]:
    numbers = defaultdict(list)
    for literal, slot in scope.numbers:
        numbers[literal.value].append((literal, slot))
    return numbers


def _are_in_different_rows(own: Use, other: Use) -> bool:
    are_cases = own.has(Flag.CASE) and other.has(Flag.CASE)
    return are_cases and own.slot.path[:1] != other.slot.path[:1]


def _are_ends_of_one_range(own: Use, other: Use) -> bool:
    """`min_length=20, max_length=20` asks for exactly that length."""
    are_keywords = own.slot.role is other.slot.role is Role.KEYWORD
    is_one_call = own.scope is other.scope and own.slot.call == other.slot.call
    differing = set(words(own.slot.label)) ^ set(words(other.slot.label))
    return are_keywords and is_one_call and differing == {"min", "max"}


def _are_matching_sizes(found: FoundKnob, other: FoundKnob) -> bool:
    """Whether two equal candidates may size things that have to fit each other."""
    if not (found.knob.is_size and other.knob.is_size):
        return False
    if other.knob.place in dict(found.knob.peers):
        return False
    own, theirs = found.uses[0], other.uses[0]
    if _are_in_different_rows(own, theirs):
        return False
    if sizes_array(own) or sizes_array(theirs):
        return True  # `X[:500]` and `y[:500]`
    # `Linear(8, 64)` and `Linear(64, 1)`
    are_arguments = own.slot.role is theirs.slot.role is Role.POSITIONAL
    is_other_place = own.slot.position != theirs.slot.position
    is_other_call = own.slot.call != theirs.slot.call
    return (
        are_arguments and is_other_call and is_other_place and own.verb == theirs.verb
    )


def _is_asserted_equal(slot: Slot) -> bool:
    return bool(slot.flags & Flag.CHECKED and slot.flags & Flag.EQUAL)


def _speaks_of_count(name: str) -> bool:
    return any(_COUNT_WORDS.fullmatch(word) for word in words(name))


def _is_asserted_count(knob: Knob, slot: Slot) -> bool:
    """`assert len(history) == 1000`"""
    if knob.value >= _MIN_DISTINCTIVE:
        return True
    if not set(words(slot.label)).isdisjoint(words(knob.name)):
        return True
    return knob.value > _MAX_DIMENSION and _speaks_of_count(slot.label)


def _is_average(found: FoundKnob, is_near: bool) -> bool:
    """`hits / 1000`"""
    value = found.knob.value
    if not is_near:
        return value > _MAX_COMMON
    if found.uses[0].slot.role is Role.LOOP:
        return value >= _MIN_AVERAGED
    return value >= _MIN_DISTINCTIVE


def _is_expected_size(value: Number, use: Use) -> bool:
    """`expected_shape = (1000, 3)`"""
    is_shape_column = use.slot.role is Role.PARAMETRIZE and "shape" in words(use.name)
    return value > _MAX_DIMENSION if is_shape_column else value >= _MIN_DISTINCTIVE


def _is_matching_slice(found: FoundKnob, slot: Slot) -> bool:
    """`chain[200:]` after a burn-in of 200, or `chain[:1000]`."""
    if slot.label == "lower":
        if found.uses[0].slot.role is Role.SLICE:
            return True  # `X[:2000]` and `X[2000:]` meet at one point
        return is_burn_in(found) and found.knob.value >= _MIN_DISTINCTIVE
    return slot.label == "upper" and found.knob.value > _MAX_COMMON
