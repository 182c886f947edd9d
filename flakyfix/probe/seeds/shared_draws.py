"""Lets a case that reuses a fixture draw the numbers that it would draw alone.

The global generators start anew for each case. Alone, a case would find them where the
fixture's set-up left them, so that is where they are put.
"""

from __future__ import annotations

import pickle
from typing import Any, NamedTuple

from .variation import GlobalStates, Variation


class _SetUp(NamedTuple):
    result: object  # pytest's, which tells one instance of the fixture from the next
    before: bytes
    after: GlobalStates


class SharedDraws:
    def __init__(self, variation: Variation) -> None:
        self._variation = variation
        self._set_ups: dict[object, _SetUp] = {}
        # Whether the present case has reused a fixture whose draws it may repeat.
        self.may_repeat = False

    def follow(self, fixture: Any, before: GlobalStates) -> None:
        """Call it once the fixture has been set up or reused."""
        known = self._set_ups.get(fixture)
        if known is None or known.result is not fixture.cached_result:
            after = self._variation.global_states()
            self._set_ups[fixture] = _SetUp(
                fixture.cached_result, _bytes(before), after
            )
        elif known.before != _bytes(known.after):
            if known.before == _bytes(before):
                self._variation.resume(known.after)
            else:
                self.may_repeat = True


def _bytes(states: GlobalStates) -> bytes:
    return pickle.dumps([state for state, _ in states.values()])
