"""The numbers of some files before and after a change, as two scans see them.

They are paired by where a value goes, so a line may have been wrapped or given a
keyword.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from flakyfix.core.knobs import Number, Place
from flakyfix.core.sites import Site
from flakyfix.edits.literal import LiteralSite
from flakyfix.scan import Scan
from flakyfix.scan.facts import NO_INDEX, Flag, Role, Scope, Slot
from flakyfix.scan.pairing import Rule, pair

# A file's path, the names of a scope's classes, and those that it binds.
_Unit = tuple[str, ...]

_RULES = (
    Rule("unit outline purpose"),  # no number came or went, so the order tells
    Rule("unit purpose value"),  # some did, and this one is untouched
    Rule("unit purpose"),  # some did, and this one was changed
)


class Written(NamedTuple):
    """A number in one version."""

    site: Site
    slot: Slot
    tests: tuple[str, ...]
    unit: _Unit
    callee: str = ""  # empty outside calls
    outline: int = 0  # a hash of the purposes of all the unit's numbers, in order

    @property
    def value(self) -> Number:
        return self.site.value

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
    """`pairs` holds the numbers that both versions have, changed or not."""

    def __init__(self, old: Scan, new: Scan, paths: Sequence[str]) -> None:
        self.paths = paths
        old_units, new_units = _units(old, paths), _units(new, paths)
        before = [*_in_code(old, old_units), *_in_data(old, paths)]
        after = [*_in_code(new, new_units), *_in_data(new, paths)]
        pairs = pair(before, after, _RULES)
        self.pairs = [(was, number) for was, number in pairs if was is not None]
        self.new = [number for was, number in pairs if was is None]
        self._old_units = set(old_units)
        self._new_calls = _calls(new_units) - _calls(old_units)

    def is_addition(self, new: Written) -> bool:
        """Whether it is a new slice in old code, or a new argument of an old call."""
        is_old_call = bool(new.callee) and (new.unit, new.callee) not in self._new_calls
        return new.unit in self._old_units and (new.is_data_slice or is_old_call)


def _units(scan: Scan, paths: Sequence[str]) -> dict[_Unit, list[Scope]]:
    program = scan.analysis().reach.program
    units: dict[_Unit, list[Scope]] = defaultdict(list)
    for path in filter(program.files.__contains__, paths):
        for scope in program.files[path].scopes:
            classes = [cls.name for cls in program.owners(scope)]
            units[path, *classes, *scope.binds].append(scope)
    return units


def _in_code(scan: Scan, units: dict[_Unit, list[Scope]]) -> Iterator[Written]:
    reach = scan.analysis().reach
    for unit, scopes in units.items():
        numbers = []
        for scope in scopes:
            tests = reach.tests_of(scope)
            for literal, slot in scope.numbers:
                callee = ""
                if slot.call != NO_INDEX and slot.role is not Role.LOOP:
                    callee = scope.calls[slot.call].callee
                site = LiteralSite(scope.path, *literal)
                numbers.append(Written(site, slot, tests, unit, callee))
        yield from _outlined(numbers)


def _in_data(scan: Scan, paths: Sequence[str]) -> Iterator[Written]:
    knobs = scan.analysis().data_knobs
    for path in paths:
        yield from _outlined(
            [
                Written(knob.sites[0], Slot(Role.ENTRY, knob.name), knob.tests, (path,))
                for knob in knobs
                if knob.path == path
            ]
        )


def _outlined(numbers: Sequence[Written]) -> list[Written]:
    outline = hash(tuple(number.purpose for number in numbers))
    return [number._replace(outline=outline) for number in numbers]


def _calls(units: dict[_Unit, list[Scope]]) -> Counter[tuple[_Unit, str]]:
    return Counter(
        (unit, call.callee)
        for unit, scopes in units.items()
        for scope in scopes
        for call in scope.calls
    )
