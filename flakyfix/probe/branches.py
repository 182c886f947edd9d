"""Counts the steps from line to line in the project's library functions.

coverage.py could do it, but the project's interpreter may not have it. Python child
processes trace themselves, and add each new step to a journal, since a pool's workers
are often killed or kept.
"""

from __future__ import annotations

import dis
import inspect
import json
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from io import FileIO
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any

from . import sizes
from .introspection import path_inside

if TYPE_CHECKING:  # a child process has no loader, and has to start quickly
    from .loading import Loader

_VARIABLE = "FLAKYFIX_TRACING"  # names the worktree and the journal
_OUTSIDE = 0  # the line from which a function is entered, and to which it returns
_CALLS_TO_EXHAUST = 200
# Besides jumps, these let a function go on in more than one way.
_HANDLERS_AND_YIELDS = ("PUSH_EXC_INFO", "YIELD_VALUE", "YIELD_FROM")


class _Ends(dict[int, int]):
    """The hits of the steps from one line, by the line that each goes to."""

    def __init__(self, on_new: Callable[[int], None]) -> None:
        self._on_new = on_new

    def __missing__(self, end: int) -> int:
        self._on_new(end)
        return 0


# By line. Nested, so that no step has to build and hash a tuple.
_Steps = dict[int, _Ends]


class _Tracing:
    """Traces the current thread, and those that it starts."""

    def __init__(self, journal: str) -> None:
        self._journal = journal
        self._reader: int | None = None  # the process that needs no journal
        self._steps: dict[str, _Steps | None] = {}  # by file; None if not traced
        self._imports: list[None] = []  # one entry for each that is under way
        self._calls: dict[int, int] = {}  # by the id of a function's code
        # Functions without a branch, whose further calls would only slow the run.
        self._exhausted: dict[int, CodeType] = {}
        self._settrace = sys.settrace
        self._on_call = self._make_call_hook()

    def start(self) -> None:
        threading.settrace(self._on_call)
        self._settrace(self._on_call)

    def _is_traced(self, filename: str) -> bool:
        raise NotImplementedError

    def _first_visit(self, frame: FrameType, is_entry: bool) -> None:
        """Called when a line runs for the first time."""

    def _ends(self, filename: str, start: int) -> _Ends:
        return _Ends(partial(self._note, filename, start))

    def _note(self, filename: str, start: int, end: int) -> None:
        if os.getpid() != self._reader:
            # A test may have replaced `open`, or removed the folder.
            with suppress(OSError), FileIO(self._journal, "a") as journal:
                journal.write(json.dumps([filename, start, end]).encode() + b"\n")

    def _add_file(self, filename: str) -> _Steps | None:
        steps = {_OUTSIDE: self._ends(filename, _OUTSIDE)}
        return self._steps.setdefault(
            filename, steps if self._is_traced(filename) else None
        )

    def _make_call_hook(self) -> Any:
        # These two functions run for each call and each line. Closures are the
        # cheapest way for them to get at their state.
        steps_by_file, add_file, imports = self._steps, self._add_file, self._imports
        is_function, first_visit = inspect.CO_OPTIMIZED, self._first_visit
        new_ends = self._ends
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
                        next_lines = steps[line] = new_ends(code.co_filename, line)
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


class Tracer(_Tracing):
    """A context manager for the test's own process."""

    def __init__(self, loader: Loader) -> None:
        name = f"flakyfix-steps-{os.getpid()}-{time.time_ns()}"
        super().__init__(os.path.join(loader.cache, name))
        self.broken = False  # another tracer took over, so some steps were missed
        self.operands: list[tuple[str, bool, dict[str, int]]] = []
        self.lengths: set[int] = set()
        self._loader = loader
        self._reader = os.getpid()

    def __enter__(self) -> None:
        os.environ[_VARIABLE] = json.dumps([self._loader.tree, self._journal])
        sys.settrace = self._replace_tracer
        self.start()

    def __exit__(self, *exception: object) -> None:
        # Compiled tracers do not go through `sys.settrace`, and Python drops a tracer
        # that raises, as ours does when a test exhausts the stack.
        if sys.gettrace() is not self._on_call:
            self.broken = True
        self._settrace(None)
        threading.settrace(None)
        sys.settrace = self._settrace
        os.environ.pop(_VARIABLE, None)

    def arcs(self) -> list[tuple[str, int, int, int]]:
        """Path, from line, to line and hits. Those in child processes count no hit."""
        # The loops work on copies, because the test's threads may still be running.
        hits = {
            (filename, start, end): count
            for filename, steps in list(self._steps.items())
            for start, ends in list((steps or {}).items())
            for end, count in list(ends.items())
        }
        with suppress(FileNotFoundError), FileIO(self._journal) as journal:
            *lines, _ = journal.readall().split(b"\n")
            for line in sorted(lines):
                hits.setdefault(tuple(json.loads(line)), 0)
        return [
            (path, start or _OUTSIDE, end or _OUTSIDE, count)
            for (filename, start, end), count in hits.items()
            if self._is_traced(filename) and (path := self._loader.relative(filename))
        ]

    def _replace_tracer(self, tracer: Any) -> None:
        """Stands in for `sys.settrace`."""
        if tracer is None:  # Hypothesis does this, even if it never set a tracer
            tracer = self._on_call
        if tracer is not self._on_call:
            self.broken = True
        self._settrace(tracer)

    def _is_traced(self, filename: str) -> bool:
        path = self._loader.relative(filename)
        return path is not None and path not in self._loader.test_code

    def _first_visit(self, frame: FrameType, is_entry: bool) -> None:
        if frame.f_lineno is None:  # Python made this instruction up
            return
        if is_entry:
            self.lengths |= sizes.lengths(frame)
        found = sizes.operands(frame)
        if found:
            path = self._loader.relative(frame.f_code.co_filename)
            self.operands.append((f"{path}:{frame.f_lineno}", *found))


class _ChildTracer(_Tracing):
    def __init__(self, tree: str, journal: str) -> None:
        super().__init__(journal)
        self._tree = tree

    def _is_traced(self, filename: str) -> bool:
        return path_inside(filename, self._tree) is not None


def trace_in_child() -> None:
    """In a Python that a test has launched. A fork goes on with its parent's tracer."""
    _ChildTracer(*json.loads(os.environ[_VARIABLE])).start()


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
