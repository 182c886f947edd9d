"""Counts the steps from line to line in the project's library functions.

coverage.py could do it, but the project's interpreter may not have it.
"""

from __future__ import annotations

import inspect
import sys
import threading
from collections import defaultdict
from types import FrameType
from typing import Any

from .loading import Loader

_OUTSIDE = 0  # the line from which a function is entered, and to which it returns
# From line -> to line -> hits. Nested, so that no step has to build and hash a tuple.
_Steps = defaultdict[int, defaultdict[int, int]]


class Tracer:
    """A context manager that traces the current thread and those that it starts."""

    def __init__(self, loader: Loader) -> None:
        self.broken = False  # another tracer took over, so some steps were missed
        self._loader = loader
        self._steps: dict[str, _Steps | None] = {}  # by file; None if not traced
        self._settrace = sys.settrace
        self._on_call = self._make_call_hook()

    def __enter__(self) -> None:
        sys.settrace = self._replace_tracer
        threading.settrace(self._on_call)
        self._settrace(self._on_call)

    def __exit__(self, *exception: object) -> None:
        # Compiled tracers do not go through `sys.settrace`, and Python drops a tracer
        # that raises, as ours does when a test exhausts the stack.
        if sys.gettrace() is not self._on_call:
            self.broken = True
        self._settrace(None)
        threading.settrace(None)
        sys.settrace = self._settrace

    def arcs(self) -> list[tuple[str, int, int, int]]:
        """Path, from line, to line and hits."""
        arcs = []
        # The loops work on copies, because the test's threads may still be running.
        for filename, steps in list(self._steps.items()):
            path = self._loader.relative(filename)
            if path is None or steps is None:
                continue
            for start, ends in list(steps.items()):
                for end, hits in list(ends.items()):
                    arcs.append((path, start or _OUTSIDE, end or _OUTSIDE, hits))
        return arcs

    def _replace_tracer(self, tracer: Any) -> None:
        """Stands in for `sys.settrace`."""
        if tracer is None:  # Hypothesis does this, even if it never set a tracer
            tracer = self._on_call
        if tracer is not self._on_call:
            self.broken = True
        self._settrace(tracer)

    def _make_call_hook(self) -> Any:
        # These two functions run for each call and each line. Closures are the
        # cheapest way for them to get at their state.
        steps_by_file, add_file = self._steps, self._add_file
        is_function = inspect.CO_OPTIMIZED

        def on_call(frame: FrameType, event: str, argument: object) -> Any:
            code = frame.f_code
            try:
                steps = steps_by_file[code.co_filename]
            except KeyError:
                steps = add_file(code.co_filename)
            # Module and class bodies run only on import, which a warm run skips.
            if steps is None or not code.co_flags & is_function:
                return None
            return _make_line_hook(steps)

        return on_call

    def _add_file(self, filename: str) -> _Steps | None:
        path = self._loader.relative(filename)
        steps: _Steps | None = None
        if path and path not in self._loader.test_code:
            steps = defaultdict(lambda: defaultdict(int))
        return self._steps.setdefault(filename, steps)


def _make_line_hook(steps: _Steps) -> Any:
    next_lines = steps[_OUTSIDE]

    def on_line(frame: FrameType, event: str, argument: object) -> Any:
        nonlocal next_lines
        if event == "line":
            line = frame.f_lineno
            next_lines[line] += 1
            next_lines = steps[line]
        elif event == "return":
            next_lines[_OUTSIDE] += 1
        return on_line

    return on_line
