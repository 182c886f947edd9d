"""Deals the tests out to shards, which agree on the result without talking."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from scipy.cluster.hierarchy import DisjointSet

from flakyfix.core.budget import Budget
from flakyfix.core.shards import WHOLE, Shard
from flakyfix.core.trials import Case
from flakyfix.lab.project import Project
from flakyfix.store.identity import digest
from flakyfix.tune.selection import Choice, Selection, choose
from flakyfix.tune.units import KnobsByCase


@dataclass(frozen=True)
class Split:
    """The shard of each test, by id."""

    shards: Mapping[str, int]

    @property
    def name(self) -> str:
        """The same in all shards that agree."""
        return digest(sorted(self.shards.items()))


def choose_share(
    project: Project, selection: Selection, shard: Shard, total: Budget
) -> tuple[Choice, Split]:
    """A shard's own timings are noisy, so they rank its tests only after the split."""
    split = Split({})

    def own_cases(knobs: KnobsByCase, seconds: Mapping[str, float]) -> list[Case]:
        nonlocal split
        split = split_tests(knobs, seconds, shard.count)
        return [case for case in knobs if split.shards[case.id] == shard.index]

    if selection.durations is None and shard != WHOLE:
        selection = replace(selection, share=lambda knobs: own_cases(knobs, {}))
        return choose(project, selection, total), split
    choice = choose(project, selection, total)
    own = {case: choice.knobs[case] for case in own_cases(choice.knobs, choice.seconds)}
    return replace(choice, knobs=own), split


def split_tests(knobs: KnobsByCase, seconds: Mapping[str, float], count: int) -> Split:
    """The longest group first, each to the shard that has least so far."""

    with_knobs = {case.id for case, own in knobs.items() if own}

    def load(group: Sequence[str]) -> tuple[float, bool, int]:
        # Without times, those with knobs are spread first: they are the likely work.
        time = sum(seconds.get(test, 0) for test in group)
        return time, not with_knobs.isdisjoint(group), len(group)

    groups = sorted(_groups(knobs))  # ties must not depend on the order of the cases
    shards = {}
    lightest = [(0.0, 0, index) for index in range(1, count + 1)]
    for group in sorted(groups, key=load, reverse=True):
        time_so_far, cases_so_far, index = lightest[0]
        time, _, cases = load(group)
        heapq.heapreplace(lightest, (time_so_far + time, cases_so_far + cases, index))
        shards.update(dict.fromkeys(group, index))
    return Split(shards)


def _groups(knobs: KnobsByCase) -> list[list[str]]:
    """The ids of cases that share a file or a knob, or whose knobs share a file.

    A file has to pass with all its changes, which only one call can show.
    """
    linked = DisjointSet(case.path for case in knobs)
    for case, own in knobs.items():
        for knob in own:
            if knob.place not in linked:
                linked.add(knob.place)
                for path in (test.partition("::")[0] for test in knob.tests):
                    linked.add(path)
                    linked.merge(knob.place, path)
            linked.merge(case.path, knob.place)
    groups = defaultdict(list)
    for case in knobs:
        groups[linked[case.path]].append(case.id)
    return [sorted(group) for group in groups.values()]
