"""Observes which of the tests that pytest collects really use a knob's value."""

from collections.abc import Collection, Sequence
from typing import TypedDict, cast

from flakyfix.core.file_runs import slots
from flakyfix.core.knobs import Knob
from flakyfix.core.trials import Case, ObservedReach
from flakyfix.edits.literal import LiteralSite
from flakyfix.run.runner import Runner


class _Site(TypedDict):
    """This record and the next are those of `probe/reach/task.py`."""

    path: str
    line: int
    offset: int
    length: int  # of the literal to replace by a marker; 0 to watch the line


class _Reply(TypedDict):
    collected: list[str]
    reached: list[str]
    finished: bool


def observe_reach(
    runner: Runner,
    knobs: Sequence[Knob],
    cases: Sequence[Case],
    known: Collection[str],
    limit: float,
) -> ObservedReach:
    """Those of `cases`, which are all of their files, that use a value of `knobs`.

    The `known` cases count as reached, and are not run. If the observation does not
    finish within `limit` seconds, they are all that is returned.
    """
    taken = {case.id for case in cases}.intersection(known)
    reached: set[str] | None = set()
    if knobs and len(taken) < len(cases):
        reached = _observe(runner, knobs, cases, taken, limit)
    found = taken.union(reached or ())
    return ObservedReach(
        tuple(case for case in cases if case.id in found),
        finished=reached is not None,
    )


def _observe(
    runner: Runner,
    knobs: Sequence[Knob],
    cases: Sequence[Case],
    known: set[str],
    limit: float,
) -> set[str] | None:
    """The ids of the reached cases. None if they could not be observed."""
    paths = list(dict.fromkeys(case.path for case in cases))
    key = runner.identity.key("reach", _sites(knobs, True), paths, sorted(known))
    stored: list[str] | None = runner.store.recall(key)
    if stored is not None:
        return set(stored)
    # Where code that runs at import cannot work with a marker, names have to do.
    for with_markers in (True, False):
        request = {
            "sites": _sites(knobs, with_markers),
            "paths": paths,
            "known": sorted(known),
            "case_count": len(cases),
        }
        answer = runner.run_task("reach.task", request, (), limit)
        if answer is None:
            return None
        reached = _reached_ids(cast(_Reply, answer), cases)
        if reached is not None:
            runner.store.remember(key, sorted(reached))
            return reached
    return None


def _sites(knobs: Sequence[Knob], with_markers: bool) -> list[_Site]:
    sites = []
    for site in (site for knob in knobs for site in knob.sites):
        length = 0
        if with_markers and isinstance(site, LiteralSite):
            length = len(site.text.encode())
        sites.append(
            _Site(path=site.path, line=site.line, offset=site.offset, length=length)
        )
    return sorted(sites, key=lambda site: (site["path"], site["offset"]))


def _reached_ids(reply: _Reply, cases: Sequence[Case]) -> set[str] | None:
    """The reply in the ids of `cases`. None if the probe saw other tests than these."""
    if not reply["finished"]:
        return None
    ids = [case.id for case in cases]
    if set(reply["collected"]) == set(ids):
        return set(reply["reached"])
    # Some ids differ from run to run, as those that hold an address do.
    by_slot = {slot: case_id for case_id, slot in slots(ids).items()}
    seen = slots(reply["collected"])
    if set(seen.values()) != set(by_slot):
        return None
    return {by_slot[seen[case_id]] for case_id in reply["reached"]}
