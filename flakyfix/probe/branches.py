"""Counts the steps from line to line in the project's library functions.

coverage.py could do it, but the project's interpreter may not have it.
"""

from __future__ import annotations

import dis
import inspect
import sys
import threading
from collections import defaultdict
from types import CodeType, FrameType
from typing import Any

from . import sizes
from .loading import Loader

_OUTSIDE = 0  # the line from which a function is entered, and to which it returns
_CALLS_TO_EXHAUST = 200
# Besides jumps, these let a function go on in more than one way.
_HANDLERS_AND_YIELDS = ("PUSH_EXC_INFO", "YIELD_VALUE", "YIELD_FROM")

# From line -> to line -> hits. Nested, so that no step has to build and hash a tuple.
_Steps = dict[int, defaultdict[int, int]]


class Tracer:
    """A context manager that traces the current thread and those that it starts."""

    def __init__(self, loader: Loader) -> None:
        self.broken = False  # another tracer took over, so some steps were missed
        self.operands: list[tuple[str, bool, dict[str, int]]] = []
        self.lengths: set[int] = set()
        self._loader = loader
        self._steps: dict[str, _Steps | None] = {}  # by file; None if not traced
        self._imports: list[None] = []  # one entry for each that is under way
        self._calls: dict[int, int] = {}  # by the id of a function's code
        # Functions without a branch, whose further calls would only slow the run.
        self._exhausted: dict[int, CodeType] = {}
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
        steps_by_file, add_file, imports = self._steps, self._add_file, self._imports
        is_function, first_visit = inspect.CO_OPTIMIZED, self._first_visit
        exhausted, calls = self._exhausted, self._calls

        def on_call(frame: FrameType, event: str, argument: object) -> Any:
            code = frame.f_code
            try:
                steps = steps_by_file[code.co_filename]
            except KeyError:
                steps = add_file(code.co_filename)
            if steps is None or imports or id(code) in exhausted:
                return None
            if not code.co_flags & is_function or code.co_name == "__getattr__":
                if _is_import(frame):
                    return self._skip_import(frame)
                if not code.co_flags & is_function:
                    return None
            next_lines = steps[_OUTSIDE]
            count = calls[id(code)] = calls.get(id(code), 0) + 1
            if count == _CALLS_TO_EXHAUST and _is_straight(code):
                exhausted[id(code)] = code

            def on_line(frame: FrameType, event: str, argument: object) -> Any:
                nonlocal next_lines
                if event == "line":
                    line = frame.f_lineno
                    next_lines[line] += 1
                    try:
                        next_lines = steps[line]
                    except KeyError:
                        is_entry = next_lines is steps[_OUTSIDE]
                        next_lines = steps[line] = defaultdict(int)
                        first_visit(frame, is_entry)
                elif event == "return":
                    next_lines[_OUTSIDE] += 1
                return on_line

            return on_line

        return on_call

    def _skip_import(self, frame: FrameType) -> Any:
        """A warm run has done its imports ahead, so their steps count in no run."""

        def on_event(frame: FrameType, event: str, argument: object) -> Any:
            if event == "return":
                self._imports.pop()
            return on_event

        self._imports.append(None)
        frame.f_trace_lines = False
        return on_event

    def _first_visit(self, frame: FrameType, is_entry: bool) -> None:
        if frame.f_lineno is None:  # Python made this instruction up
            return
        if is_entry:
            self.lengths |= sizes.lengths(frame)
        found = sizes.operands(frame)
        if found:
            path = self._loader.relative(frame.f_code.co_filename)
            self.operands.append((f"{path}:{frame.f_lineno}", *found))

    def _add_file(self, filename: str) -> _Steps | None:
        path = self._loader.relative(filename)
        steps: _Steps | None = None
        if path and path not in self._loader.test_code:
            steps = {_OUTSIDE: defaultdict(int)}
        return self._steps.setdefault(filename, steps)


def _is_straight(code: CodeType) -> bool:
    return not any(
        each.opcode in dis.hasjrel + dis.hasjabs or each.opname in _HANDLERS_AND_YIELDS
        for each in dis.get_instructions(code)
    )


def _is_import(frame: FrameType) -> bool:
    """The body of an imported module, or a module's `__getattr__`, which loads one."""
    if frame.f_code.co_name == "__getattr__":
        return frame.f_code.co_argcount == 1
    caller = frame.f_back
    return caller is not None and caller.f_code.co_name == "_call_with_frames_removed"
