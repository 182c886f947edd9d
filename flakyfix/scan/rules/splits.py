"""Ties a split point, as in `X[:2000]` and `X[2000:]`, to the size that it lies in."""

from collections import defaultdict
from collections.abc import Sequence

from flakyfix.core.knobs import Place
from flakyfix.scan.facts import Flag, Role
from flakyfix.scan.rules.candidates import sizes_array
from flakyfix.scan.rules.limits import names_rows
from flakyfix.scan.rules.records import FoundKnob


def split_sizes(found: Sequence[FoundKnob]) -> dict[Place, tuple[Place, ...]]:
    """For each split point, the least greater size of data in the same tests."""
    by_tests = defaultdict(list)
    for each in found:
        by_tests[each.knob.tests].append(each)
    sizes: dict[Place, tuple[Place, ...]] = {}
    for numbers in by_tests.values():
        points = list(filter(_is_split_point, numbers))
        for point in points:
            greater = [
                (each.knob.value, each.knob.place)
                for each in numbers
                if each.knob.value > point.knob.value
                and each not in points
                and _counts_rows(each)
            ]
            if greater:
                sizes[point.knob.place] = (min(greater)[1],)
    return sizes


def _is_split_point(found: FoundKnob) -> bool:
    """Whether one slice ends at the value and another starts there."""
    slots = [use.slot for use in found.uses]
    if slots[0].role is Role.SLICE:
        value = found.knob.value
        slots = [slot for each, slot in found.scope.numbers if each.value == value]
    bounds = {
        slot.label
        for slot in slots
        if slot.role is Role.SLICE and not slot.flags & Flag.ARITHMETIC
    }
    return bounds >= {"lower", "upper"}


def _counts_rows(found: FoundKnob) -> bool:
    if found.knob.kind != "work":
        return False
    # A number that is passed on without a name, as in `load(12000)`, may be the rows.
    is_unnamed = found.knob.is_size and not any(use.name for use in found.uses)
    return is_unnamed or any(
        sizes_array(use) or names_rows(use.name) for use in found.uses
    )
