"""Measures the time spent on imports: of test code, and of what a test imports."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any

from .. import clock

_IMPORT_SYSTEM: Any = sys.modules["_frozen_importlib"]


class ImportTimer:
    """A clock that runs during a test module's body, and stops for what it imports."""

    def __init__(self, is_test_file: Callable[[str], bool]) -> None:
        self.seconds = 0.0
        self._is_test_file = is_test_file
        self._running_since: float | None = None
        # Each import of a module that is not loaded yet goes through this function.
        self._find_and_load = _IMPORT_SYSTEM._find_and_load

    def install(self) -> None:
        # `create_module` has returned before a body runs. Wrapping `exec_module` for
        # all modules would add a frame, and change whom their warnings blame.
        def create_module(loader: Any, spec: ModuleSpec) -> None:
            if self._is_test_file(loader.path):
                loader.exec_module = lambda module: self._execute(loader, module)

        SourceFileLoader.create_module = create_module  # type: ignore[method-assign,assignment]

    @contextmanager
    def lazy_imports(self) -> Iterator[list[float]]:
        """Lists the time of each import meanwhile, without that of test code."""
        times: list[float] = []

        def find_and_load(*args: object) -> object:
            if threading.current_thread() is not threading.main_thread():
                return self._find_and_load(*args)
            outer, start, own = len(times), clock.now(), self.seconds
            try:
                return self._find_and_load(*args)
            finally:
                # This time includes the imports that were listed meanwhile.
                times[outer:] = [clock.now() - start - (self.seconds - own)]

        # `warnings` skips the frames of this file, and so blames whom it did before.
        hidden = self._find_and_load.__code__.co_filename
        find_and_load.__code__ = find_and_load.__code__.replace(co_filename=hidden)
        _IMPORT_SYSTEM._find_and_load = find_and_load
        try:
            yield times
        finally:
            _IMPORT_SYSTEM._find_and_load = self._find_and_load

    def _execute(self, loader: SourceFileLoader, module: ModuleType) -> None:
        code: Any = loader.get_code(module.__name__)  # compiling is not the test's time
        with self._clock(running=True):
            exec(code, module.__dict__)

    def _import_untimed(self, *args: object) -> object:
        with self._clock(running=False):
            return self._find_and_load(*args)

    @contextmanager
    def _clock(self, running: bool) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        was_running = self._running_since is not None
        self._switch(running)
        try:
            yield
        finally:
            self._switch(was_running)

    def _switch(self, running: bool) -> None:
        now = clock.now()
        if self._running_since is not None:
            self.seconds += max(0.0, now - self._running_since)
        if running:
            self._running_since = now
            _IMPORT_SYSTEM._find_and_load = self._import_untimed
        else:
            self._running_since = None
            _IMPORT_SYSTEM._find_and_load = self._find_and_load
