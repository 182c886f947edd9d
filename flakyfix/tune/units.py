"""The unit of work: numbers, with all the tests that they reach."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from flakyfix.core.knobs import Knob, Values
from flakyfix.core.ranges import is_free_count, overlaps
from flakyfix.core.trials import Case, grouped

# A number that reaches more tests that nobody asked for is dear to prove. Those that
# were asked for then get a value of their own, if they can.
MOST_UNASKED = 8

KnobsByCase = Mapping[Case, Sequence[Knob]]


@dataclass(frozen=True)
class Unit:
    cases: tuple[Case, ...]  # that were asked for, the slowest first
    knobs: tuple[Knob, ...]
    stake: float  # the seconds that its tests might save
    # Each test function has one unit of its own. That also gets the numbers that a run
    # finds, and a value of its own for those that cannot change for all their tests.
    is_own: bool = False
    shared: tuple[Knob, ...] = ()
    wide: tuple[Knob, ...] = ()  # those of `shared` that reach many unasked tests
    unasked: frozenset[str] = frozenset()  # the other functions that its knobs reach

    @property
    def functions(self) -> int:
        return len({case.function for case in self.cases})

    @property
    def name(self) -> str:
        first = self.cases[0]
        if not self.is_own:
            return f"{self.knobs[0].name} at {self.knobs[0].where}"
        return first.function if self.cases[1:] else first.id


def units_of(knobs: KnobsByCase, stakes: Mapping[str, float]) -> list[Unit]:
    """The greatest stake first, so a shared number goes before those of its tests."""

    def unit(cases: Iterable[Case], own: Iterable[Knob]) -> Unit:
        ordered = sorted(cases, key=lambda case: -stakes.get(case.id, 0))
        stake = sum(stakes.get(case.id, 0) for case in ordered)
        return Unit(tuple(ordered), tuple(own), stake)

    functions = grouped(knobs, lambda case: case.function)
    sharing: dict[tuple[str, ...], dict[Case, None]] = defaultdict(dict)
    for case, reaching in knobs.items():
        for knob in filter(is_free_count, reaching):
            if knob.tests[1:]:
                sharing[knob.tests][case] = None
    units = []
    for tests, cases in sharing.items():
        joint = unit(cases, _with_companions(_all(knobs, cases), set(tests)))
        units.append(replace(joint, unasked=frozenset(tests).difference(functions)))
    wide = {k for each in units if len(each.unasked) > MOST_UNASKED for k in each.knobs}
    for family in functions.values():
        own = _with_companions(_all(knobs, family), None)
        shared = tuple(knob for knob in _all(knobs, family) if knob not in own)
        dear = tuple(knob for knob in shared if knob in wide)
        units.append(replace(unit(family, own), is_own=True, shared=shared, wide=dear))
    return sorted(units, key=lambda each: -each.stake)


def _all(knobs: KnobsByCase, cases: Iterable[Case]) -> list[Knob]:
    return list(dict.fromkeys(knob for case in cases for knob in knobs[case]))


def _with_companions(knobs: Sequence[Knob], tests: set[str] | None) -> list[Knob]:
    """The knobs of exactly these tests, or else of one test, and their burn-ins."""
    own = [k for k in knobs if (set(k.tests) == tests if tests else not k.tests[1:])]
    own.sort(key=lambda knob: not is_free_count(knob))
    places = {knob.place for knob in own}
    return list(
        dict.fromkeys([*own, *(k for k in knobs if places.intersection(k.below))])
    )


def still_free(knobs: Iterable[Knob], decided: Values) -> list[Knob]:
    """Those that the changes and drafts of earlier turns have left alone."""
    taken = {site for knob in decided for site in knob.sites}
    free = [k for k in knobs if k.value > 0 and taken.isdisjoint(k.sites)]
    free = [knob for knob in free if not overlaps(knob, decided)]
    return [_with_new_peers(knob, decided) for knob in _with_equal_rows_joined(free)]


def _with_equal_rows_joined(knobs: Collection[Knob]) -> list[Knob]:
    """A value that several rows of a parametrize list hold is one quantity."""
    joined: list[Knob] = []
    for knob in knobs:
        for index, first in enumerate(joined):
            is_equal_row = (knob.place, first.value) in first.peers
            if is_equal_row and knob.form == "parametrize":
                joined[index] = replace(first, sites=(*first.sites, *knob.sites))
                break
        else:
            joined.append(knob)
    return joined


def _with_new_peers(knob: Knob, decided: Values) -> Knob:
    new = {
        (site.path, site.offset): value
        for other, value in decided.items()
        for site in other.sites
    }
    peers = tuple((place, new.get(place, value)) for place, value in knob.peers)
    return replace(knob, peers=peers)
