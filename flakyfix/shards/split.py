"""Deals the tests out to shards, which agree on the result without talking."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from flakyfix.core.budget import Budget
from flakyfix.core.ids import path_of
from flakyfix.core.knobs import Place
from flakyfix.core.shards import WHOLE, Shard
from flakyfix.core.trials import Case
from flakyfix.lab.project import Project
from flakyfix.scan import test_code
from flakyfix.scan.shared_generators import files_sharing_a_generator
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
        together = _files_that_meet(project, knobs)
        split = split_tests(knobs, seconds, shard.count, together)
        return [case for case in knobs if split.shards[case.id] == shard.index]

    if selection.durations is None and shard != WHOLE:
        selection = replace(selection, share=lambda knobs: own_cases(knobs, {}))
        return choose(project, selection, total), split
    choice = choose(project, selection, total)
    own = {case: choice.knobs[case] for case in own_cases(choice.knobs, choice.seconds)}
    return replace(choice, knobs=own), split


def _files_that_meet(project: Project, knobs: KnobsByCase) -> Iterator[set[str]]:
    """A test's file with those of its knobs, and files that share a generator."""
    for case, own in knobs.items():
        yield {case.path, *(knob.path for knob in own)}
    snapshot, settings = project.workspace.snapshot, project.settings
    code = test_code(snapshot.sources, settings)
    # A conftest.py seeds the generator, so one file can answer for its folder.
    for path in {case.path.rpartition("/")[0]: case.path for case in knobs}.values():
        yield files_sharing_a_generator(
            [path], code, snapshot.read, settings.pytest_names
        )


def split_tests(
    knobs: KnobsByCase,
    seconds: Mapping[str, float],
    count: int,
    together: Iterable[set[str]] = (),
) -> Split:
    """The longest group first, each to the shard that has least so far.

    Each set of files in `together` goes to one shard.
    """
    if count == 1:
        return Split({case.id: 1 for case in knobs})
    with_knobs = {case.id for case, own in knobs.items() if own}

    def load(group: Sequence[str]) -> tuple[float, bool, int]:
        # Without times, those with knobs are spread first: they are the likely work.
        time = sum(seconds.get(test, 0) for test in group)
        return time, not with_knobs.isdisjoint(group), len(group)

    groups = sorted(_groups(knobs, together))  # so ties never depend on the order
    shards = {}
    lightest = [(0.0, 0, index) for index in range(1, count + 1)]
    for group in sorted(groups, key=load, reverse=True):
        time_so_far, cases_so_far, index = lightest[0]
        time, _, cases = load(group)
        heapq.heapreplace(lightest, (time_so_far + time, cases_so_far + cases, index))
        shards.update(dict.fromkeys(group, index))
    return Split(shards)


def _groups(knobs: KnobsByCase, together: Iterable[set[str]]) -> list[list[str]]:
    """The ids of cases that share a file or a knob, or whose files go `together`.

    A file has to pass with all its changes, which only one call can show.
    """
    from scipy.cluster.hierarchy import DisjointSet  # slow to import

    reached: dict[Place, set[str]] = {}
    for case, own in knobs.items():
        for knob in own:
            if knob.place not in reached:
                reached[knob.place] = set(map(path_of, knob.tests))
            reached[knob.place].add(case.path)
    sets = [*together, *reached.values()]
    linked = DisjointSet({case.path for case in knobs}.union(*sets))
    for paths in sets:
        for one, other in pairwise(paths):
            linked.merge(one, other)
    groups = defaultdict(list)
    for case in knobs:
        groups[linked[case.path]].append(case.id)
    return [sorted(group) for group in groups.values()]
