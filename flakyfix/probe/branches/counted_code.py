"""Puts a counter before each statement of a function, and on each way past a block.

A counter is an attribute of one constant, and its name holds its lines:

    if COUNTERS._step_4_5_6: COUNTERS.hit("_step_4_5_6")

That is the step from the header on line 4 to the first statement of its block, on lines
5 and 6. A later statement of a block steps from its own line. No line moves.
"""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

from ..rewriting import FUNCTIONS, Function, is_compiled
from .recorder import OUTSIDE

PLACEHOLDER = "the counters of flakyfix"  # stands for the constant until it is linked
PREFIX = "_step_"

_LOOPS = (ast.For, ast.AsyncFor, ast.While)
_MAY_BRANCH_INSIDE = re.compile(rb"\b(lambda|else|for)\b")
_NUMBA = re.compile(rb"numba|njit")
_LOAD = ast.Load()


def with_counters(source: bytes) -> ast.Module:
    tree = ast.parse(source)
    _Inserter(source.splitlines(), _is_for_numba(source)).outside_functions(tree)
    return tree


def _is_for_numba(source: bytes) -> bool:
    """numba would reject a counter. The `jit` of JAX simply runs the function."""
    is_off = os.environ.get("NUMBA_DISABLE_JIT", "0") != "0"
    if is_off or not _NUMBA.search(source):
        return False
    return "numba" in sys.modules or find_spec("numba") is not None


def steps_of(name: str) -> list[tuple[int, int]]:
    """A statement of several lines takes a step to each."""
    start, first, last = map(int, name[len(PREFIX) :].split("_"))
    return [(start, first), *((first, line) for line in range(first + 1, last + 1))]


class _Inserter:
    def __init__(self, lines: list[bytes], is_for_numba: bool) -> None:
        self._lines = lines
        self._is_for_numba = is_for_numba

    def outside_functions(self, node: ast.AST) -> None:
        blocks = list(_blocks(node))
        for _, block in blocks:
            for statement in block:
                if isinstance(statement, FUNCTIONS):
                    self._function(statement)
                else:
                    self.outside_functions(statement)
        if not blocks and isinstance(node, ast.stmt):
            self._expressions(node)

    def _function(self, node: Function) -> None:
        if not (self._is_for_numba and is_compiled(node)):
            first = ast.get_docstring(node, clean=False) is not None
            node.body[first:] = self._block(node.body[first:], OUTSIDE, OUTSIDE)

    def _block(self, block: list[ast.stmt], start: int, after: int) -> list[ast.stmt]:
        """It is entered from the line `start`, and goes on to the line `after`."""
        counted = []
        following = [*(node.lineno for node in block[1:]), after]
        for node, next_line in zip(block, following):
            last = self._statement(node, next_line)
            counted += [_counter(node, start, node.lineno, last), node]
            start = next_line
        return counted

    def _statement(self, node: ast.stmt, after: int) -> int:
        """Returns its last line, or that of its header."""
        line, blocks = node.lineno, list(_blocks(node))
        if not blocks:
            self._expressions(node)
            if isinstance(node, ast.Return) and node.value:
                node.value = _then_counter(node.value, line, OUTSIDE)
            return node.end_lineno or line
        last = max(line, blocks[0][1][0].lineno - 1)
        if isinstance(node, FUNCTIONS):
            self._function(node)
        elif isinstance(node, ast.ClassDef):
            self.outside_functions(node)
        else:
            for start, block in blocks:
                goes_round = isinstance(node, _LOOPS) and block is node.body
                first = block[0].lineno
                block[:] = self._block(block, start, line if goes_round else after)
                if goes_round:  # so that the loop's own line tells its rounds
                    block.insert(0, _counter(node, first, line, last))
        if isinstance(node, (ast.If, *_LOOPS)) and not node.orelse:
            node.orelse = [_counter(node, line, after, after)]
        return last

    def _expressions(self, statement: ast.stmt) -> None:
        """Lambdas, comprehensions, and parts of conditionals on lines of their own."""
        lines = self._lines[statement.lineno - 1 : statement.end_lineno]
        if not any(map(_MAY_BRANCH_INSIDE.search, lines)):
            return
        for node in list(ast.walk(statement)):
            if isinstance(node, ast.Lambda):
                node.body = _then_counter(node.body, OUTSIDE, node.lineno)
            elif isinstance(node, ast.comprehension):
                line, always = node.iter.lineno, ast.Constant(True, **_place(node.iter))
                node.ifs.insert(0, _then_counter(always, line, line))
            elif isinstance(node, ast.IfExp):
                node.body, node.orelse = (
                    part
                    if part.lineno == node.test.lineno
                    else _then_counter(part, node.test.lineno, part.lineno)
                    for part in (node.body, node.orelse)
                )


def _blocks(node: Any) -> Iterator[tuple[int, list[ast.stmt]]]:
    """The lists of statements in it, each with the line that leads there."""
    for field in ("body", "orelse", "finalbody"):
        if getattr(node, field, None):
            yield getattr(node, "lineno", OUTSIDE), getattr(node, field)
    for handler in getattr(node, "handlers", ()):
        yield handler.lineno, handler.body
    for case in getattr(node, "cases", ()):
        yield case.pattern.lineno, case.body


def _counter(at: ast.stmt, start: int, first: int, last: int) -> ast.stmt:
    place = _place(at)
    is_open, hit = _parts(f"{PREFIX}{start}_{first}_{last}", place)
    return ast.If(is_open, [ast.Expr(hit, **place)], [], **place)


def _then_counter(value: ast.expr, start: int, end: int) -> ast.expr:
    """`(value, counter)[0]`"""
    place = _place(value)
    parts = list(_parts(f"{PREFIX}{start}_{end}_{end}", place))
    pair = ast.Tuple([value, ast.BoolOp(ast.And(), parts, **place)], _LOAD, **place)
    return ast.Subscript(pair, ast.Constant(0, **place), _LOAD, **place)


def _parts(name: str, place: dict[str, Any]) -> tuple[ast.expr, ast.expr]:
    counters = ast.Constant(PLACEHOLDER, **place)
    method = ast.Attribute(counters, "hit", _LOAD, **place)
    hit = ast.Call(method, [ast.Constant(name, **place)], [], **place)
    return ast.Attribute(counters, name, _LOAD, **place), hit


def _place(node: ast.stmt | ast.expr) -> dict[str, Any]:
    """Walking the tree to fill these in would double the time."""
    line = node.lineno
    return {"lineno": line, "end_lineno": line, "col_offset": 0, "end_col_offset": 0}
