"""Upper limits from the code: the total above a burn-in, and the data above a batch."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from flakyfix.core.knobs import Knob, Place
from flakyfix.scan.facts import Flag, Role, Scope, last_part
from flakyfix.scan.link.flow import Flow, Use
from flakyfix.scan.link.reach import Reach
from flakyfix.scan.names import words
from flakyfix.scan.rules.randomness import is_draw_size
from flakyfix.scan.rules.records import FoundKnob

# These patterns are for names in lower case and without separators.
_BURN_IN = re.compile(r"burn|discard|learningstarts")
_TOTAL = re.compile(r"step|iter|sample|draw|sweep|epoch|^n$")
_DATA_SIZE = re.compile(
    r"(n|num|numberof)(train|training)?(samples|data|examples|points|obs|rows|train)?"
    r"|data(set)?size"
)
_ROWS = re.compile(r"(total)?(size|count|length|rows|samples|points|examples|ntotal)")
_DATA_VARIABLE = re.compile("^x|data", re.IGNORECASE)


class Limits:
    """Sets `Knob.below` and `Knob.high`."""

    def __init__(self, found: Sequence[FoundKnob], reach: Reach, flow: Flow) -> None:
        self._reach = reach
        self._flow = flow
        self._places = {each.knob.place for each in found}
        self._by_scope: dict[Scope, list[FoundKnob]] = defaultdict(list)
        for each in found:
            self._by_scope[each.scope].append(each)

    def limited(self, found: FoundKnob, scopes: Sequence[Scope]) -> Knob:
        """The knob with its limits. `scopes` are all that its tests run."""
        knob = found.knob
        if knob.kind == "work" and is_burn_in(found):
            return replace(knob, below=self._totals(found, scopes))
        if knob.kind != "batch":
            return knob
        sizes = list(self._data_sizes(knob, scopes))
        if not sizes:
            return knob
        size, place = min(sizes)
        knob = replace(knob, high=min(size, knob.high or size))
        if place in self._places and size > knob.value:
            return replace(knob, below=(place,))
        return knob

    def _totals(self, burn_in: FoundKnob, scopes: Sequence[Scope]) -> tuple[Place, ...]:
        """The knobs that count the runs of which `burn_in` is the start."""
        totals = []
        for scope in scopes:
            knobs = self._by_scope.get(scope, ())
            totals += [other for other in knobs if _may_be_total(other, burn_in.knob)]
        if not totals:
            return ()
        calls = _calls(burn_in)
        in_same_call = [total for total in totals if calls & _calls(total)]
        homes = _scopes(burn_in)
        in_same_scope = [total for total in totals if homes & _scopes(total)]
        likeliest = [total.knob for total in in_same_call or in_same_scope or totals]

        # Of several runs in one test, a burn-in belongs to the one beside it.
        likeliest.sort(key=lambda total: abs(total.line - burn_in.knob.line))
        nearest, *others = likeliest
        of_other_tests = [total for total in others if total.tests != nearest.tests]
        return tuple(total.place for total in (nearest, *of_other_tests))

    def _data_sizes(
        self, batch: Knob, scopes: Sequence[Scope]
    ) -> Iterator[tuple[int, Place]]:
        """The sizes of the data sets that the batches may be taken from."""
        for scope in scopes:
            for literal, slot in scope.numbers:
                size = literal.value
                place = (scope.path, literal.offset)
                if not isinstance(size, int) or size < batch.value:
                    continue
                if (
                    slot.flags & (Flag.ARITHMETIC | Flag.CHECKED)
                    or place == batch.place
                ):
                    continue
                use = self._flow.use(scope, slot)
                if self._is_data_size(use) and self._reaches_any(use, batch.tests):
                    yield size, place

    def _is_data_size(self, use: Use) -> bool:
        if not use.is_nested and _DATA_SIZE.fullmatch(_normalised(use.name)):
            return True
        call = use.call
        if call is None or not _DATA_VARIABLE.search(call.target):
            return False
        return is_draw_size(use, self._flow.program)

    def _reaches_any(self, use: Use, tests: Sequence[str]) -> bool:
        field = use.name if use.slot.role is Role.DEFAULT else ""
        return not set(tests).isdisjoint(self._reach.tests_of(use.scope, field))


def is_burn_in(found: FoundKnob) -> bool:
    """Whether the knob is a part of a total that is thrown away.

    A warm-up that runs before the draws, and is added to them, is not.
    """
    is_cut_off = False
    for use in found.uses:
        role = use.slot.role
        if use.has(Flag.SUMMED) and role not in (Role.SLICE, Role.INDEX):
            return False
        if role is Role.COMPARE or (role is Role.SLICE and use.slot.label == "lower"):
            is_cut_off = True
    names = _names(found)
    if is_cut_off and any("warmup" in name for name in names):
        return True
    return any(_BURN_IN.search(name) for name in names)


def names_rows(name: str) -> bool:
    """Such as `n_samples`, `rows` or `size`."""
    plain = _normalised(name)
    return bool(_DATA_SIZE.fullmatch(plain) or _ROWS.fullmatch(plain))


def _may_be_total(other: FoundKnob, burn_in: Knob) -> bool:
    if other.knob.kind != "work" or other.knob.value <= burn_in.value:
        return False
    if is_burn_in(other) or set(other.knob.tests).isdisjoint(burn_in.tests):
        return False
    return any(_TOTAL.search(name) for name in _names(other))


def _calls(found: FoundKnob) -> set[tuple[Scope, int]]:
    return {(use.scope, use.slot.call) for use in found.uses if use.call}


def _scopes(found: FoundKnob) -> set[Scope]:
    return {use.scope for use in found.uses}


def _names(found: FoundKnob) -> list[str]:
    """All that the knob is called on its way."""
    names = [found.knob.name, *(use.name for use in found.uses)]
    return [_normalised(name) for name in names]


def _normalised(name: str) -> str:
    return "".join(words(last_part(name)))
