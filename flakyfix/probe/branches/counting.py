"""Records steps with counters in the library's own code, which hardly slow it.

The library is imported as it is. A traced run then gives each of its functions the
counted code, for as long as the run's process lasts. A parent prepares that for all of
its forks.
"""

from __future__ import annotations

import gc
import os
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable
from types import CodeType, FrameType, FunctionType
from typing import Any

from ..bytecode import counterparts
from ..introspection import is_import, outwards
from ..loading import Loader
from ..protocol import MOST_HITS
from .counted_code import PLACEHOLDER, PREFIX, steps_of, with_counters
from .journal import Step
from .recorder import OUTSIDE, Recorder


class _Counters:
    """Those of one file. Each counts down, and then costs one lookup."""

    # Whether a counter's first hit counts. It is set while a case runs.
    admits: Callable[[_Counters, str, FrameType], bool] | None = None

    def hit(self, name: str) -> None:
        left, admits = vars(self)[name], _Counters.admits
        if left < MOST_HITS or (admits and admits(self, name, sys._getframe(1))):
            vars(self)[name] = max(0, left - 1)

    def __reduce__(self) -> tuple[Any, ...]:
        """For a function that is pickled with its code. Any Python has this class."""
        return Exception, (), dict.fromkeys(vars(self), 0)


class CountedLibrary:
    """Knows the counted version of all the code that the loader has compiled."""

    def __init__(self, loader: Loader) -> None:
        self.has_other_code = False  # from an import hook or `runpy`, with no counters
        self._loader = loader
        self._is_on = False
        self._modules: list[CodeType] = []  # that have no counted version yet
        self._counted: dict[int, tuple[CodeType, CodeType]] = {}  # by the id of either
        self._functions: list[FunctionType] = []
        loader.adopt = self._adopt

    def _adopt(self, module: CodeType) -> CodeType:
        if self._is_on:
            return self._compile(module)
        self._modules.append(module)
        return module

    def compile_ahead(self) -> None:
        """It can take seconds, for which the limit of a run has no room."""
        # Workers that start at once share the work, as each takes its own order.
        self._modules.sort(key=lambda module: hash((os.getpid(), module.co_filename)))
        while self._modules:
            self._compile(self._modules.pop())

    def prepare(self) -> None:
        """The collector lists only what has been made since the last fork."""
        self.compile_ahead()
        self._functions += (
            each
            for each in gc.get_objects()
            if type(each) is FunctionType
            and self._loader.is_library(each.__code__.co_filename)
        )

    def switch_on(self) -> None:
        if self._is_on:
            return
        self.prepare()
        for function in self._functions:
            if id(function.__code__) in self._counted:
                function.__code__ = self._counted[id(function.__code__)][1]
            else:
                self.has_other_code = True
        self._is_on = True
        sys.addaudithook(self._on_audit)

    def _on_audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec" and id(arguments[0]) not in self._counted:
            filename = getattr(arguments[0], "co_filename", "<>")
            self.has_other_code |= self._loader.is_library(filename)

    def _compile(self, module: CodeType) -> CodeType:
        try:
            counted = self._loader.compile_with(_compile_counted, module.co_filename)
        except (OSError, RecursionError):  # it is gone, or nested very deeply
            return module
        counted = _linked(counted, _Counters())
        for pair in ((module, counted), *counterparts(module, counted)):
            self._counted[id(pair[0])] = self._counted[id(pair[1])] = pair
        return counted


def _compile_counted(source: bytes, filename: str) -> CodeType:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the plain version has given them
        return compile(with_counters(source), filename, "exec", dont_inherit=True)


def _linked(code: CodeType, counters: _Counters) -> CodeType:
    def link(constant: object) -> object:
        if isinstance(constant, CodeType):
            return _linked(constant, counters)
        is_placeholder = type(constant) is str and constant == PLACEHOLDER
        return counters if is_placeholder else constant

    names = (name for name in code.co_names if name.startswith(PREFIX))
    vars(counters).update(dict.fromkeys(names, MOST_HITS))
    return code.replace(co_consts=tuple(map(link, code.co_consts)))


class CountingRecorder(Recorder):
    def __init__(self, loader: Loader, library: CountedLibrary) -> None:
        super().__init__(loader)
        self._library = library
        self._steps: dict[tuple[_Counters, str], list[Step]] = {}  # of those hit
        self._counts: dict[Step, int] = defaultdict(int)
        self._lines: set[tuple[str, int]] = set()

    def __enter__(self) -> None:
        self._library.switch_on()
        super().__enter__()
        _Counters.admits = self._admits

    def __exit__(self, *exception: object) -> None:
        _Counters.admits = None
        self.broken = self._library.has_other_code
        super().__exit__(*exception)

    def _hits(self) -> dict[Step, int]:
        """The counters start anew, for the next fixture or case."""
        for (counters, name), steps in list(self._steps.items()):
            left, vars(counters)[name] = vars(counters)[name], MOST_HITS
            for step in steps:
                self._counts[step] += MOST_HITS - left
        return dict(self._counts)

    def _admits(self, counters: _Counters, name: str, frame: FrameType) -> bool:
        if (counters, name) in self._steps:
            return True
        if any(map(is_import, outwards(frame))):
            return False  # a warm run has done its imports ahead
        filename = frame.f_code.co_filename
        steps = [(filename, start, end) for start, end in steps_of(name)]
        self._steps[counters, name] = steps
        for step in steps:
            self._on_new_step(step)
            _, start, line = step
            if line != OUTSIDE and (filename, line) not in self._lines:
                self._lines.add((filename, line))
                self._on_new_line(frame, line, is_entry=start == OUTSIDE)
        return True
