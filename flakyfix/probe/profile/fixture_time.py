"""A pytest plugin that times the fixtures that the tests of a suite would share.

pytest makes class and module fixtures of `setUpClass` and `setUpModule` too.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Generator
from typing import Any

import pytest

from .. import clock


class FixtureTimer:
    """Each instance of a fixture has a key, which is the same in every process."""

    def __init__(self) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self.used_by: dict[pytest.Item, list[str]] = {}
        self.keys: dict[object, str] = {}  # by definition, of its latest instance
        self._parameters: dict[str, list[str]] = {}  # by fixture name
        self._running: list[str] = []  # a fixture may ask for another while it runs
        self._since = 0.0

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: Any, request: Any
    ) -> Generator[None, Any, None]:
        if request.scope == "function":
            yield
            return
        key = self.keys[fixturedef] = self._key(fixturedef, request)
        # Finalizers run last in, first out. So these two enclose the teardown.
        fixturedef.addfinalizer(self._stop)
        self._start(key)
        yield
        self._stop()
        fixturedef.addfinalizer(lambda: self._start(key))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_teardown(self, item: Any) -> Generator[None, Any, None]:
        # The request also knows the fixtures that the test asked for while it ran.
        request = getattr(item, "_request", None)
        used = getattr(request, "_fixture_defs", {}).values()
        self.used_by[item] = [self.keys[each] for each in used if each in self.keys]
        yield

    def total(self) -> float:
        return sum(self.seconds.values())

    def shared_seconds(self, item: pytest.Item) -> dict[str, float]:
        return {key: self.seconds[key] for key in self.used_by.get(item, [])}

    def _key(self, fixturedef: Any, request: Any) -> str:
        """Where the fixture is defined, its parameters, and the node it lives with."""
        # A fixture is made anew for each parameter of the fixtures that it uses.
        parameters = []
        for name in fixturedef.argnames:
            parameters.extend(self._parameters.get(name, []))
        if hasattr(request, "param"):
            parameters.append(f"{fixturedef.argname}={_parameter_name(request)}")
        self._parameters[fixturedef.argname] = parameters
        name = f"{fixturedef.baseid}::{fixturedef.argname}[{','.join(parameters)}]"
        return f"{name} for {request.scope} {request.node.nodeid}".rstrip()

    def _start(self, key: str) -> None:
        self._charge()
        self._running.append(key)

    def _stop(self) -> None:
        self._charge()
        if self._running:
            self._running.pop()

    def _charge(self) -> None:
        now = clock.now()
        if self._running:
            self.seconds[self._running[-1]] += max(0.0, now - self._since)
        self._since = now


def _parameter_name(request: Any) -> str:
    """pytest shares an instance among tests whose parameters are equal."""
    try:
        text = repr(request.param)
    except Exception:
        return f"#{request.param_index}"
    if " at 0x" in text:  # an address differs from process to process
        return f"#{request.param_index}"
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:8]
