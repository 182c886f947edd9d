"""Samples the main thread's stack by wall time, since a test may sleep or wait."""

from __future__ import annotations

import _thread
import sys
import time
from collections import defaultdict
from types import CodeType, FrameType
from typing import NamedTuple

from ..bytecode import without_collector
from ..introspection import IMPORT_SYSTEM, outwards
from ..loading import Loader
from .costs import Costs
from .hidden_limits import HiddenLimits

# Each sample holds the test up, so the pauses grow with the length of the run.
_SHORTEST_PAUSE = 0.002
_LONGEST_PAUSE = 0.05
_PAUSE_PER_SECOND = 0.01
# A deep stack takes milliseconds, and the test's time would then be far too high.
_PAUSE_OVER_SAMPLE = 12


class Frame(NamedTuple):
    """One level of a sampled stack."""

    code: CodeType
    module: str
    # These two are filled in for test code only.
    path: str = ""
    line: int = 0


Stack = tuple[Frame, ...]  # from the outermost frame of test code inwards


class Sampler:
    """Counts the time of test code and all that it calls, but for imports."""

    def __init__(self, loader: Loader, is_sparse: bool = False) -> None:
        """If it `is_sparse`, it leaves quick tests alone and hardly slows any."""
        self._first_pause = _LONGEST_PAUSE if is_sparse else _SHORTEST_PAUSE
        self.seconds: defaultdict[Stack, float] = defaultdict(float)
        self.costs = Costs()
        self.hidden_limits = HiddenLimits()
        self._loader = loader
        self._thread = _thread.get_ident()
        self._running = _thread.allocate_lock()
        self._sampling = _thread.allocate_lock()
        # A test may replace the module's.
        self._clock, self._cpu_clock = time.perf_counter, time.thread_time

    def start(self) -> None:
        self._running.acquire()
        self._sampling.acquire()
        # `threading` does not list such a thread, so a test cannot count or join it.
        _thread.start_new_thread(self._sample_until_stopped, ())

    def stop(self) -> None:
        self._running.release()
        self._sampling.acquire()

    def _sample_until_stopped(self) -> None:
        start = last = self._clock()
        pause = self._first_pause
        try:
            while not self._running.acquire(timeout=pause):
                now, cpu = self._clock(), self._cpu_clock()
                self._sample(now - last)
                last = now
                pause = self._first_pause + _PAUSE_PER_SECOND * (now - start)
                pause = max(pause, _PAUSE_OVER_SAMPLE * (self._cpu_clock() - cpu))
                pause = min(pause, _LONGEST_PAUSE)
        finally:
            self._sampling.release()

    def _sample(self, seconds: float) -> None:
        # A collection here would run the test's finalizers in the wrong thread.
        with without_collector():
            frame = sys._current_frames().get(self._thread)
            stack = self._stack(frame)
            if frame and stack:
                self.seconds[stack] += seconds
                own = [(each.path, each.line, each.code) for each in stack if each.path]
                self.costs.sample(frame, own, seconds)
                self.hidden_limits.sample(frame, len(stack), seconds)

    def _stack(self, innermost: FrameType | None) -> Stack:
        frames: list[Frame] = []
        outermost = 0
        for frame in outwards(innermost):
            code = frame.f_code
            if not outermost and code.co_filename.startswith(IMPORT_SYSTEM):
                return ()
            module = str(frame.f_globals.get("__name__", ""))
            path = self._loader.relative(code.co_filename) or ""
            # The hooks of a conftest.py serve the session, and not this test.
            is_hook = code.co_name.startswith("pytest_")
            if path in self._loader.test_code and not is_hook:
                line = frame.f_lineno or code.co_firstlineno
                frames.append(Frame(code, module, path, line))
                outermost = len(frames)
            else:
                frames.append(Frame(code, module))
        return tuple(reversed(frames[:outermost]))
