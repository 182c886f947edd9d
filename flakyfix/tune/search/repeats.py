"""Decides by runs which equal numbers spell a knob, and which are equal by chance."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from flakyfix.core.knobs import Knob, Place
from flakyfix.core.ranges import scaled
from flakyfix.core.sites import Site
from flakyfix.core.stages import Baseline
from flakyfix.core.subject import Request, Subject
from flakyfix.core.trials import Outcome
from flakyfix.tune.search.screen import time_limit

# A deep cut tells the most, but the test has to pass. A flaky test needs more work.
_FACTORS_FOR_CUT = (0.25, 0.7)
_FACTORS_FOR_CURE = (4.0, 32.0)
_MOST_FOR_ALL_SUBSETS = 3  # repeats; these are 8 runs
_SEEDS = 3  # where the original has that many runs
# A divisor that is wrongly left or changed moves a value by the whole factor. The
# better choice has to be nearer to the original by this share of that, in logs.
_CLEARLY_NEARER = 0.4
_SMALLEST_VALUE = 1e-300  # keeps the logarithm defined

Repeats = tuple[Site, ...]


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


def with_repeats(knob: Knob, chosen: Iterable[Site]) -> Knob:
    """`knob` is from `with_all_repeats`."""
    own = tuple(site for site in knob.sites if site not in knob.repeats)
    return replace(knob, sites=(*own, *chosen), repeats=(), echoes=())


@dataclass(frozen=True)
class Resolution:
    needed: Repeats
    unseen: Repeats  # they have no bearing on this test


def resolve(
    subject: Subject, baseline: Baseline, knob: Knob, curing: bool
) -> Resolution | None:
    """None if the runs do not tell."""
    seeds = range(min(_SEEDS, len(baseline.runs)))
    for factor in _FACTORS_FOR_CURE if curing else _FACTORS_FOR_CUT:
        value = scaled(knob, knob.value, factor)
        limit = max(1, factor) * time_limit(baseline)
        runs = {}
        for chosen in _subsets(knob.repeats):
            values = {with_repeats(knob, chosen): value}
            requests = (Request(values, "search", at, limit=limit) for at in seeds)
            outcomes = subject.run(requests, until=lambda run: not run.passed)
            if outcomes[-1].passed:
                runs[chosen] = outcomes
        if runs:
            return _best(runs, baseline, factor)
    return None


def _subsets(repeats: Repeats) -> list[Repeats]:
    """The smallest first. Of many, only none, all, and all but one."""
    count = len(repeats)
    sizes = (
        range(count + 1) if count <= _MOST_FOR_ALL_SUBSETS else (0, count - 1, count)
    )
    return [chosen for size in sizes for chosen in combinations(repeats, size)]


def _best(
    passing: dict[Repeats, list[Outcome]], baseline: Baseline, factor: float
) -> Resolution | None:
    """The choice under which the asserted values stay nearest to the original's."""
    alike: dict[tuple[int, ...], list[Repeats]] = {}
    for chosen, runs in passing.items():
        alike.setdefault(tuple(run.fingerprint for run in runs), []).append(chosen)

    def distance(choices: Sequence[Repeats]) -> float:
        return _distance(baseline.runs, passing[choices[0]])

    best, *others = sorted(alike.values(), key=distance)
    margin = _CLEARLY_NEARER * abs(math.log(factor))
    if others and distance(others[0]) < distance(best) + margin:
        return None
    fewest = best[0]
    unseen = {site: None for chosen in best for site in chosen if site not in fewest}
    return Resolution(fewest, tuple(unseen))


def _distance(before: Sequence[Outcome], after: Sequence[Outcome]) -> float:
    """How far the checks' values and bounds have moved: in logs, over all checks."""
    moves: dict[tuple[str, str], list[float]] = {}
    for old_run, new_run in zip(before, after, strict=False):
        old = {check.id: check for check in old_run.checks}
        for new in new_run.checks:
            for part in ("value", "bound") if new.id in old else ():
                move = _log(getattr(new, part)) - _log(getattr(old[new.id], part))
                moves.setdefault((new.id, part), []).append(move)
    return sum(abs(statistics.median(each)) for each in moves.values())


def _log(number: float) -> float:
    return math.log(max(abs(number), _SMALLEST_VALUE))
