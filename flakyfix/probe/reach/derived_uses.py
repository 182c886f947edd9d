"""Traces a test, to see whether it runs code that mentions a derived value."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any, Callable

from ..loading import Loader
from .derived import Derived
from .mentions import LOOKUPS, NAMESPACES

# How Python names code that comes from `exec` or a doctest.
_TEXT_FILES = ("<string>", "<doctest")


class UseTracer:
    """Calls `on_use` when test code mentions a derived name or runs a site's line."""

    def __init__(
        self, derived: Derived, loader: Loader, on_use: Callable[[], None]
    ) -> None:
        self._names = derived.names | derived.holders
        self._lines = derived.lines
        self._loader = loader
        self._on_use = on_use

    @contextmanager
    def active(self) -> Iterator[None]:
        """Enter this for each test: Python drops a tracer once it has raised."""
        if not self._names and not self._lines:
            yield
            return
        sys.settrace(self._on_call)
        threading.settrace(self._on_call)
        try:
            yield
        finally:
            sys.settrace(None)

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        code = frame.f_code
        is_text = code.co_filename.startswith(_TEXT_FILES)
        is_test_code = self._loader.relative(code.co_filename) in self._loader.test_code
        if not is_text and not is_test_code:
            return None
        if self._mentions_derived(code, is_text):
            self._on_use()
        return self._on_line if self._lines else None

    def _on_line(self, frame: FrameType, event: str, argument: object) -> Any:
        path = self._loader.relative(frame.f_code.co_filename)
        if event == "line" and (path, frame.f_lineno) in self._lines:
            self._on_use()
        return self._on_line

    def _mentions_derived(self, code: CodeType, is_text: bool) -> bool:
        if not self._names:
            return False
        # Libraries such as dataclasses compile text too, and it is full of `getattr`.
        if not is_text and (NAMESPACES | LOOKUPS).intersection(code.co_names):
            return True
        strings = [value for value in code.co_consts if isinstance(value, str)]
        return not self._names.isdisjoint([code.co_name, *code.co_names, *strings])
