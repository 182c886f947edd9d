"""Tells from sampled stacks which time goes to a cost that flakyfix has no edit for."""

from __future__ import annotations

import dis
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from io import FileIO
from os import listdir
from types import CodeType, FrameType

from ..introspection import outwards
from ..protocol import CostKind, SampledCost

# By the start of `module.function`. Running compiled code leaves none of these frames.
_FUNCTIONS: dict[CostKind, tuple[str, ...]] = {
    "workers": (
        "multiprocessing.process.start",
        "multiprocessing.managers.start",
        "joblib.externals.loky.reusable_executor.get_reusable_executor",
        "distributed.deploy.",
        "pyspark.java_gateway.launch_gateway",
        "ray._private.worker.init",
    ),
    "compiling": (
        "numba.core.dispatcher._compile_for_args",
        "numba.core.dispatcher.compile",
        "jax._src.compiler.",
        "jax._src.interpreters.mlir.",
        "jax._src.interpreters.partial_eval.trace_to_jaxpr",
        "torch._dynamo.convert_frame.",
        "torch.jit._script.script",
        "torch.utils.cpp_extension.",
        "tensorflow.python.framework.func_graph.func_graph_from_py_func",
        "pytensor.compile.function.function",
        "pytensor.link.c.cmodule.",
        "cmdstanpy.compilation.",
        "Cython.Build.",
        "cffi.recompiler.",
    ),
    "hypothesis": ("hypothesis.core.run_engine",),
    "fixture": ("unittest.case._callSetUp",),
}
_POOLS = ("multiprocessing.", "concurrent.futures.", "joblib.", "subprocess.")
_MAKES_A_FIXTURE = "_pytest.fixtures.call_fixture_func"
_SLEEP = re.compile(r"\bsleep\(")
_DATE = r"""(["']\d{4}-\d\d|\b(date|datetime|Timestamp)\()"""
_DATE_RANGE = re.compile(rf"(date|period)_range\(|\bend\w* ?= ?[\w.]*{_DATE}")


class Costs:
    def __init__(self) -> None:
        # By kind, and by `path:line` of test code.
        self._seconds: dict[CostKind, dict[str, float]] = defaultdict(
            lambda: defaultdict(float)
        )
        self._children = _Children()

    def sample(
        self,
        frame: FrameType,
        test_code: Sequence[tuple[str, int, CodeType]],
        seconds: float,
    ) -> None:
        """`test_code` has the path, line and code of each frame, from outside in."""
        inner, outer = test_code[-1], test_code[0]
        for kind in set(self._kinds(frame)):
            path, line, _ = inner
            if kind in ("fixture", "hypothesis"):
                path, line = outer[0], outer[2].co_firstlineno
            self._seconds[kind][f"{path}:{line}"] += seconds
        for path, line, code in test_code:
            if 0 < _line_of_date_range(code) <= line:
                self._seconds["dates"][f"{path}:{_line_of_date_range(code)}"] += seconds
                break

    def shares(self, total: float) -> list[SampledCost]:
        """The largest first, each with the line that has most of it."""
        costs = [
            SampledCost(
                kind=kind,
                where=max(lines, key=lines.__getitem__),
                share=sum(lines.values()) / total,
            )
            for kind, lines in self._seconds.items()
        ]
        return sorted(costs, key=lambda cost: -cost["share"])

    def _kinds(self, innermost: FrameType) -> Iterator[CostKind]:
        is_in_pool = False
        for frame in outwards(innermost):
            name = f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}"
            is_in_pool |= name.startswith(_POOLS)
            yield from _kinds_of_function(name)
            if name == _MAKES_A_FIXTURE:
                request = frame.f_locals.get("request")
                if getattr(request, "scope", "") == "function":
                    yield "fixture"
        if is_in_pool:  # which sleeps while it waits for results
            if self._children.are_starting():
                yield "workers"
        elif _SLEEP.search(_source(innermost.f_code, innermost.f_lineno or 0)):
            yield "sleeping"


@cache
def _kinds_of_function(name: str) -> list[CostKind]:
    return [kind for kind, starts in _FUNCTIONS.items() if name.startswith(starts)]


@cache
def _line_of_date_range(code: CodeType) -> int:
    """The first in a function, or 0."""
    if code.co_name == "<module>":
        return 0
    lines = sorted({line for _, line in dis.findlinestarts(code) if line})
    for line in lines:
        if _DATE_RANGE.search(_source(code, line)):
            return line
    return 0


def _source(code: CodeType, line: int) -> str:
    return "".join(_lines_of(code.co_filename)[line - 1 : line])


@cache
def _lines_of(path: str) -> list[str]:
    with suppress(OSError):  # the code may have no file
        return _read(path).split("\n")
    return []


class _Children:
    """A pool waits in the same way for a worker that starts and for one that works.

    But one that imports its modules reads files and sends nothing back. Only Linux
    shows that.
    """

    def __init__(self) -> None:
        self._calls: dict[str, tuple[int, int]] = {}  # reads and writes, by process

    def are_starting(self) -> bool:
        before, self._calls = self._calls, dict(_reads_and_writes())
        return any(
            reads > before[child][0] and writes == before[child][1]
            for child, (reads, writes) in self._calls.items()
            if child in before
        )


def _reads_and_writes() -> Iterator[tuple[str, tuple[int, int]]]:
    with suppress(OSError):  # a thread or a child may have ended meanwhile
        for thread in listdir("/proc/self/task"):
            for child in _read(f"/proc/self/task/{thread}/children").split():
                counts = dict(map(str.split, _read(f"/proc/{child}/io").splitlines()))
                yield child, (int(counts["syscr:"]), int(counts["syscw:"]))


def _read(path: str) -> str:
    with FileIO(path) as file:  # a test may have replaced `open`
        return file.readall().decode(errors="replace")
