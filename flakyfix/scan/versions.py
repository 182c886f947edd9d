"""Tells which number of a file's old version each number of the new one replaces.

It goes by where a value goes, so a line may have been wrapped or given a keyword.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from flakyfix.core.knobs import Place
from flakyfix.edits.literal import LiteralSite
from flakyfix.scan import Scan
from flakyfix.scan.facts import NO_INDEX, Flag, Role, Scope, Slot

_Unit = tuple[str, ...]  # the names of a scope's classes, and those that it binds


class Written(NamedTuple):
    """A number in one version."""

    site: LiteralSite
    slot: Slot
    callee: str  # empty outside calls
    tests: tuple[str, ...]

    @property
    def place(self) -> Place:
        return self.site.path, self.site.offset

    @property
    def purpose(self) -> Hashable:
        return self.slot.role, self.slot.label, self.slot.position, self.callee

    @property
    def is_keyword(self) -> bool:
        return self.slot.role is Role.KEYWORD

    @property
    def is_checked(self) -> bool:
        return bool(self.slot.flags & Flag.CHECKED)

    @property
    def is_meant_to_fail(self) -> bool:
        return bool(self.slot.flags & Flag.RAISES)

    @property
    def is_data_slice(self) -> bool:
        slot = self.slot
        is_upper = slot.role is Role.SLICE and slot.label == "upper"
        return is_upper and not slot.flags & Flag.ARITHMETIC


class Versions:
    """The numbers of some files, in a scan before and a scan after a change."""

    def __init__(self, old: Scan, new: Scan, paths: Sequence[str]) -> None:
        self.pairs: list[tuple[Written, Written]] = []  # changed or not
        # New arguments of calls that were there, and new slices in code that was there.
        self.added: list[Written] = []
        for path in paths:
            earlier = _units(old, path)
            for unit, scopes in _units(new, path).items():
                if unit in earlier:
                    self._compare(old, earlier[unit], new, scopes)

    def _compare(
        self, old: Scan, old_scopes: list[Scope], new: Scan, new_scopes: list[Scope]
    ) -> None:
        numbers = _numbers(new, new_scopes)
        pairs = list(_aligned(_numbers(old, old_scopes), numbers))
        self.pairs += pairs
        paired = {number.place for _, number in pairs}
        for number in numbers:
            if number.place in paired:
                continue
            callee = number.callee
            is_old_call = _calls(new_scopes, callee) <= _calls(old_scopes, callee)
            if number.is_data_slice or (callee and is_old_call):
                self.added.append(number)


def _units(scan: Scan, path: str) -> dict[_Unit, list[Scope]]:
    program = scan.analysis().reach.program
    units: dict[_Unit, list[Scope]] = defaultdict(list)
    if path in program.files:
        for scope in program.files[path].scopes:
            names = list(scope.binds)
            owner = program.owner(scope)
            while owner is not None:
                names.insert(0, owner.name)
                owner = program.owner(owner)
            units[tuple(names)].append(scope)
    return units


def _numbers(scan: Scan, scopes: Sequence[Scope]) -> list[Written]:
    reach = scan.analysis().reach
    numbers = []
    for scope in scopes:
        tests = reach.tests_of(scope)
        for literal, slot in scope.numbers:
            callee = ""
            if slot.call != NO_INDEX and slot.role is not Role.LOOP:
                callee = scope.calls[slot.call].callee
            site = LiteralSite(scope.path, *literal)
            numbers.append(Written(site, slot, callee, tests))
    return numbers


def _calls(scopes: Sequence[Scope], callee: str) -> int:
    return sum(call.callee == callee for scope in scopes for call in scope.calls)


def _aligned(
    old: Sequence[Written], new: Sequence[Written]
) -> Iterator[tuple[Written, Written]]:
    if [each.purpose for each in old] == [each.purpose for each in new]:
        yield from zip(old, new, strict=True)
        return
    # Numbers came or went. Those that kept their value show where.
    by_value = SequenceMatcher(
        None,
        [(each.purpose, each.site.value) for each in old],
        [(each.purpose, each.site.value) for each in new],
    )
    for _, old_start, old_end, new_start, new_end in by_value.get_opcodes():
        yield from _of_like_purpose(old[old_start:old_end], new[new_start:new_end])


def _of_like_purpose(
    old: Sequence[Written], new: Sequence[Written]
) -> Iterator[tuple[Written, Written]]:
    waiting: dict[Hashable, list[Written]] = defaultdict(list)
    for number in reversed(old):
        waiting[number.purpose].append(number)
    for number in new:
        if waiting[number.purpose]:
            yield waiting[number.purpose].pop(), number
