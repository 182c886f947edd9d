"""A pytest plugin that runs some tests of long files, and others as time allows."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from typing import Any

import pytest

from . import clock
from .loading import Loader
from .whole_suite import case_id


class Focus:
    """Other tests get `seconds` at the start, and again after each of `functions`."""

    def __init__(
        self, loader: Loader, functions: Collection[str], seconds: float
    ) -> None:
        self.left_out = 0
        self._loader, self._functions, self._seconds = loader, functions, seconds

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if not self._functions:
            return None
        coming = self._in_time(session.items)
        item = next(coming, None)
        while item:
            following = next(coming, None)  # pytest keeps the fixtures that it needs
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
            item = following
        return True

    def _in_time(self, items: list[pytest.Item]) -> Iterator[pytest.Item]:
        """An edit can make an xfail pass, or change a fixture that tests share."""
        own = {
            item
            for item in items
            if case_id(item, self._loader).partition("[")[0] in self._functions
        }
        fixtures = {each for item in own for each in self._shared_fixtures(item)}
        deadline = clock.now() + self._seconds
        for item in items:
            shares = not fixtures.isdisjoint(self._shared_fixtures(item))
            is_tied = item in own or shares or item.get_closest_marker("xfail")
            if is_tied or clock.now() < deadline:
                yield item
            else:
                self.left_out += 1
            if item in own:  # it starts only now, once its successor is known
                deadline = math.inf
            elif deadline == math.inf:
                deadline = clock.now() + self._seconds

    def _shared_fixtures(self, item: Any) -> set[object]:
        """An installed plugin's, such as `tmp_path_factory`, hold nothing of a test."""
        if not hasattr(item, "_fixtureinfo"):
            return set()
        return {
            fixture
            for *_, fixture in item._fixtureinfo.name2fixturedefs.values()
            if fixture.scope != "function"
            and (fixture.scope != "session" or self._is_own(fixture.func))
        }

    def _is_own(self, function: Any) -> bool:
        code = getattr(function, "__code__", None)
        return code is None or self._loader.relative(code.co_filename) is not None
