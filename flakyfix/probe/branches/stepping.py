"""Records steps with `sys.settrace`, which can slow a test tenfold.

It serves where counters cannot: in a Python that a test launches, in code that our
loader has not compiled, and beside compilers that read bytecode.
"""

from __future__ import annotations

import dis
import inspect
import sys
import threading
from collections.abc import Callable
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any

from ..introspection import is_import, path_inside
from .journal import Journal, Step
from .recorder import OUTSIDE, Recorder

if TYPE_CHECKING:
    from ..loading import Loader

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


class _Tracer:
    """Traces the current thread, and those that it starts."""

    def __init__(
        self,
        is_traced: Callable[[str], bool],
        on_new_step: Callable[[Step], None],
        on_new_line: Callable[[FrameType, int, bool], None] = lambda *_: None,
    ) -> None:
        self.steps: dict[str, _Steps | None] = {}  # by file; None if not traced
        self._is_traced = is_traced
        self._on_new_step, self._on_new_line = on_new_step, on_new_line
        self._imports: list[None] = []  # one entry for each that is under way
        self._calls: dict[int, int] = {}  # by the id of a function's code
        # Functions without a branch, whose further calls would only slow the run.
        self._exhausted: dict[int, CodeType] = {}
        self.on_call = self._make_call_hook()

    def start(self) -> None:
        threading.settrace(self.on_call)
        sys.settrace(self.on_call)

    def _ends(self, filename: str, start: int) -> _Ends:
        return _Ends(lambda end: self._on_new_step((filename, start, end)))

    def _add_file(self, filename: str) -> _Steps | None:
        steps = {OUTSIDE: self._ends(filename, OUTSIDE)}
        return self.steps.setdefault(
            filename, steps if self._is_traced(filename) else None
        )

    def _make_call_hook(self) -> Any:
        # These two functions run for each call and each line. Closures are the
        # cheapest way for them to get at their state.
        steps_by_file, add_file, imports = self.steps, self._add_file, self._imports
        is_function, on_new_line = inspect.CO_OPTIMIZED, self._on_new_line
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
                if is_import(frame) or (frame.f_back and is_import(frame.f_back)):
                    return self._skip_import(frame)
                if not code.co_flags & is_function:
                    return None
            next_lines = steps[OUTSIDE]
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
                        is_entry = next_lines is steps[OUTSIDE]
                        next_lines = steps[line] = new_ends(code.co_filename, line)
                        if line is not None:  # or Python made this instruction up
                            on_new_line(frame, line, is_entry)
                elif event == "return":
                    next_lines[OUTSIDE] += 1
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


class SteppingRecorder(Recorder):
    def __init__(self, loader: Loader) -> None:
        super().__init__(loader)
        self._tracer = _Tracer(loader.is_library, self._on_new_step, self._on_new_line)
        self._settrace = sys.settrace

    def __enter__(self) -> None:
        super().__enter__()
        self._tracer.start()
        sys.settrace = self._replace_tracer

    def __exit__(self, *exception: object) -> None:
        # Compiled tracers do not go through `sys.settrace`, and Python drops a tracer
        # that raises, as ours does when a test exhausts the stack.
        self.broken |= sys.gettrace() is not self._tracer.on_call
        self._settrace(None)
        threading.settrace(None)
        sys.settrace = self._settrace
        super().__exit__(*exception)

    def _hits(self) -> dict[Step, int]:
        # The loops work on copies, because the test's threads may still be running.
        return {
            (filename, start, end): count
            for filename, steps in list(self._tracer.steps.items())
            for start, ends in list((steps or {}).items())
            for end, count in list(ends.items())
        }

    def _replace_tracer(self, tracer: Any) -> None:
        """Stands in for `sys.settrace`."""
        if tracer is None:  # Hypothesis does this, even if it never set a tracer
            tracer = self._tracer.on_call
        self.broken |= tracer is not self._tracer.on_call
        self._settrace(tracer)


def trace_in_child() -> None:
    """In a Python that a test has launched."""
    journal = Journal.published()

    def is_traced(filename: str) -> bool:
        return path_inside(filename, journal.tree) is not None

    journal.add_warnings()
    _Tracer(is_traced, journal.add_step).start()


def _is_straight(code: CodeType) -> bool:
    return not any(
        each.opcode in dis.hasjrel + dis.hasjabs or each.opname in _HANDLERS_AND_YIELDS
        for each in dis.get_instructions(code)
    )
