"""A pytest plugin that notices when sharing a fixture would change a case's result."""

from __future__ import annotations

import pickle
import random
import sys
from collections.abc import Generator
from typing import Any

import pytest

from .checks.hooks import RECORD


class SharingWatch:
    """Watches the set-up of fixtures that outlive a case."""

    def __init__(self) -> None:
        self._asserted = False
        self._drew = False

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, request: Any) -> Generator[None, Any, None]:
        if request.scope == "function":
            yield
            return
        assertions, states = _assertions_so_far(), global_generator_states()
        yield
        self._asserted |= _assertions_so_far() != assertions
        self._drew |= global_generator_states() != states

    def changes_result(self, states_at_start: bytes) -> bool:
        """Whether the case that just ran after others would have differed alone."""
        if self._asserted:  # only the first case is credited with those assertions
            return True
        # The global generators start anew for each case. So this one may have drawn
        # the very numbers that the fixture drew.
        return self._drew and global_generator_states() != states_at_start


def global_generator_states() -> bytes:
    states: list[object] = [random.getstate()]
    if "numpy.random" in sys.modules:
        states.append(sys.modules["numpy.random"].get_state())
    if "torch.random" in sys.modules:
        states.append(sys.modules["torch.random"].get_rng_state().tolist())
    return pickle.dumps(states)


def _assertions_so_far() -> int:
    summary = RECORD.summary(passed=False)
    return len(summary["reached"]) + sum(summary["repeats"].values())
