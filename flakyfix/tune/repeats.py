"""Decides by runs which equal numbers spell a knob, and which are equal by chance."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, permutations

from flakyfix.core.knobs import Knob, Place, Values
from flakyfix.core.sites import Site
from flakyfix.core.trials import Case, Outcome
from flakyfix.tune.proposals import runs_if_all_pass
from flakyfix.tune.workbench import Workbench

_MOST_FOR_ALL_SUBSETS = 3  # repeats; these are 8 runs
# A divisor that is wrongly left or changed moves a value by the whole factor. The
# better choice has to be nearer to the original by this share of that, in logs.
_CLEARLY_NEARER = 0.4
_SMALLEST_VALUE = 1e-300  # keeps the logarithm defined

Repeats = tuple[Site, ...]
_Runs = Mapping[Case, Outcome]


def with_all_repeats(knobs: Iterable[Knob]) -> list[Knob]:
    """Each knob with its repeats as sites. Of two that repeat each other, the first."""
    joined = []
    taken: set[Place] = set()
    for knob in knobs:
        sites = (*knob.sites, *knob.repeats)
        places = {(site.path, site.offset) for site in sites if not site.is_added}
        if taken.isdisjoint(places):
            joined.append(replace(knob, sites=sites))
            taken |= places
    return joined


def settle(bench: Workbench, knob: Knob, values: Values) -> Knob | None:
    """`knob` with its true repeats only. None if it passes with no choice of them."""
    others = {other: value for other, value in values.items() if other != knob}
    passing: dict[Repeats, _Runs] = {}
    for chosen in _subsets(knob.repeats):
        is_few = 0 < len(chosen) < len(knob.repeats) - 1
        if is_few and list(passing) == [knob.repeats]:
            continue  # it has needed each of them
        runs = runs_if_all_pass(
            bench, {**others, _with_repeats(knob, chosen): values[knob]}
        )
        if runs:
            passing[chosen] = runs
    if not passing:
        return None
    shape = _sides_of_one_shape(knob)
    passing = {c: runs for c, runs in passing.items() if shape <= set(c)} or passing
    factor = values[knob] / knob.value
    return _with_repeats(knob, _nearest(bench, passing, factor))


def _sides_of_one_shape(knob: Knob) -> set[Site]:
    """As in `(256, 256)`, which is not equal by chance."""
    step = len(knob.text) + len(", ")
    beside = [s for s in knob.sites if (s.path, s.line) == (knob.path, knob.line)]
    pairs = permutations(beside, 2)
    return {a for a, b in pairs if abs(a.offset - b.offset) <= step} & set(knob.repeats)


def _with_repeats(knob: Knob, chosen: Iterable[Site]) -> Knob:
    own = tuple(site for site in knob.sites if site not in knob.repeats)
    return replace(knob, sites=(*own, *chosen), repeats=(), echoes=())


def _subsets(repeats: Repeats) -> list[Repeats]:
    """None, all and all but one. If they are few, the other choices follow."""
    count = len(repeats)
    rest = range(1, count - 1) if count <= _MOST_FOR_ALL_SUBSETS else ()
    sizes = dict.fromkeys([0, count, count - 1, *rest])
    return [chosen for size in sizes for chosen in combinations(repeats, size)]


def _nearest(
    bench: Workbench, passing: Mapping[Repeats, _Runs], factor: float
) -> Repeats:
    """The choice under which the asserted values stay nearest to the original's.

    Of those that are about as near, the one that keeps most equal numbers equal. A
    repeat that has no bearing on the runs is left alone.
    """
    alike: dict[tuple[int, ...], list[Repeats]] = {}
    for chosen in sorted(passing, key=len):
        fingerprints = tuple(run.fingerprint for run in passing[chosen].values())
        alike.setdefault(fingerprints, []).append(chosen)

    def distance(choices: Sequence[Repeats]) -> float:
        runs = passing[choices[0]].items()
        return sum(_distance(bench.baseline(case).look, run) for case, run in runs)

    near = min(map(distance, alike.values())) + _CLEARLY_NEARER * abs(math.log(factor))
    return max((each[0] for each in alike.values() if distance(each) <= near), key=len)


def _distance(before: Outcome, after: Outcome) -> float:
    """How far the checks' values and bounds have moved, in logs."""
    old = {check.id: check for check in before.checks}
    return sum(
        abs(_log(getattr(new, part)) - _log(getattr(old[new.id], part)))
        for new in after.checks
        if new.id in old
        for part in ("value", "bound")
    )


def _log(number: float) -> float:
    return math.log(max(abs(number), _SMALLEST_VALUE))
