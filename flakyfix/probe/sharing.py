"""A pytest plugin that credits what a shared fixture did to every case that uses it."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any, NamedTuple

import pytest

from .branches.recorder import Recorder
from .checks.assertion_record import RECORD, AssertionSummary
from .profile.fixture_time import FixtureTimer
from .protocol import CaseResult

_Hits = dict[tuple[str, int, int], int]  # of each step from line to line


class _SetUp(NamedTuple):
    recorder: Recorder  # of the case that it ran for
    hits: _Hits
    operands: list[Any]
    lengths: set[int]
    assertions: AssertionSummary


class SharedFixtures:
    def __init__(self, timer: FixtureTimer, recorder: Recorder) -> None:
        self.recorder = recorder  # of the present case
        self._timer = timer
        self._set_ups: dict[str, _SetUp] = {}  # by the fixture's key

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: Any, request: Any
    ) -> Generator[None, Any, None]:
        if request.scope == "function":
            yield
            return
        recorder = self.recorder
        hits, noted = _hits(recorder.arcs()), len(recorder.operands)
        asserted = RECORD.summary(passed=True)
        yield
        self._set_ups[self._timer.keys[fixturedef]] = _SetUp(
            recorder,
            _new_hits(hits, _hits(recorder.arcs())),
            recorder.operands[noted:],
            set(recorder.lengths),
            _added(asserted, RECORD.summary(passed=True)),
        )

    def credit(self, item: pytest.Item, result: CaseResult) -> None:
        """Add what the fixtures did that earlier cases have set up for this one."""
        execution, own = result["execution"], result["assertions"]
        hits = _hits(execution["arcs"])
        for key in self._timer.used_by.get(item, []):
            recorder, steps, operands, lengths, shared = self._set_ups[key]
            if recorder is self.recorder:
                continue
            hits = {s: steps.get(s, 0) + hits.get(s, 0) for s in {**steps, **hits}}
            execution["operands"] = [*execution["operands"], *operands]
            execution["lengths"] = sorted({*execution["lengths"], *lengths})
            known = {check["id"] for check in own["checks"]}
            own["checks"] += (c for c in shared["checks"] if c["id"] not in known)
            own["reached"] = {**shared["reached"], **own["reached"]}
            own["repeats"] = {**shared["repeats"], **own["repeats"]}
            own["unread"] = list(dict.fromkeys([*shared["unread"], *own["unread"]]))
            own["fingerprint"] ^= shared["fingerprint"]
        execution["arcs"] = [(*step, count) for step, count in hits.items()]


def _hits(arcs: list[tuple[str, int, int, int]]) -> _Hits:
    return {arc[:3]: arc[3] for arc in arcs}


def _new_hits(before: _Hits, after: _Hits) -> _Hits:
    """A step of a child process is there with no hit."""
    return {s: n - before.get(s, 0) for s, n in after.items() if n != before.get(s)}


def _added(before: AssertionSummary, after: AssertionSummary) -> AssertionSummary:
    ran = {
        name: text
        for name, text in after["reached"].items()
        if name not in before["reached"]
        or after["repeats"].get(name) != before["repeats"].get(name)
    }
    return AssertionSummary(
        checks=[check for check in after["checks"] if check not in before["checks"]],
        reached=ran,
        repeats={name: n for name, n in after["repeats"].items() if name in ran},
        fingerprint=after["fingerprint"] ^ before["fingerprint"],
        unread=[name for name in after["unread"] if name in ran],
        failed_at="",
    )
