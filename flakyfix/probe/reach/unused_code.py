"""Finds the code of a parametrized test that one of its cases can never use.

That is a branch that its parameters rule out, what follows a `return` or a skip that
they lead to, and the other cases' entries in a table that they index.
"""

from __future__ import annotations

import ast
import linecache
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from types import FunctionType

import pytest

from ..protocol import UnusedSpan
from ..rewriting import FUNCTIONS, bound_names, last_name
from .fixed_conditions import Names, Undecided
from .mentions import lines_of

_SCOPES = (*FUNCTIONS, ast.Lambda, ast.ClassDef)
_ITERATING = ("parametrize", "list", "sorted", "tuple")


def unused_code(item: pytest.Item) -> tuple[list[UnusedSpan], bool]:
    """The spans in the item's own file, and whether it skips itself everywhere."""
    function = getattr(item, "function", None)
    parameters = _direct_parameters(item)
    # A decorator may pass other values on.
    if not isinstance(function, FunctionType) or hasattr(function, "__wrapped__"):
        return [], False
    code = function.__code__
    if not parameters or function.__globals__.get("__file__") != str(item.path):
        return [], False
    source = _source(str(item.path))
    definition = source.functions.get(code.co_firstlineno)
    if definition is None or definition.name != code.co_name:
        return [], False
    rebound = bound_names(definition)
    fixed = {name: value for name, value in parameters.items() if name not in rebound}
    local = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
    reader = _Reader(source, definition, Names(fixed, local, function.__globals__))
    ending = reader.read(definition.body)
    skips = isinstance(ending, ast.Expr) and not reader.may_return
    return [source.span(node) for node in reader.unused], skips


def _direct_parameters(item: pytest.Item) -> dict[str, object]:
    """Without those that go to a fixture, which makes something else of them."""
    values = getattr(getattr(item, "callspec", None), "params", {})
    direct = {}
    for mark in item.iter_markers("parametrize"):
        if mark.args and len(mark.args) <= 2 and not mark.kwargs.get("indirect"):
            names = mark.args[0]
            if isinstance(names, str):
                names = names.replace(",", " ").split()
            direct.update({name: values[name] for name in names if name in values})
    return direct


class _Source:
    def __init__(self, path: str) -> None:
        self._lines = linecache.getlines(path)
        self.tree = ast.parse("".join(self._lines))
        # By the line at which Python says that they start.
        self.functions = {
            lines_of(node).start: node
            for node in ast.walk(self.tree)
            if isinstance(node, ast.FunctionDef)
        }

    @cached_property
    def outside_tests(self) -> Mapping[str, list[ast.expr]]:
        """The mentions of each name, in code that any of the tests may run."""
        names = [node for node in ast.walk(self.tree) if isinstance(node, ast.Name)]
        called = {name.id for name in names}
        inside: set[ast.AST] = set()
        for function in self.functions.values():
            if function.name.startswith("test") and function.name not in called:
                inside.update(ast.walk(function))
        mentions: defaultdict[str, list[ast.expr]] = defaultdict(list)
        for name in names:
            if name not in inside:
                mentions[name.id].append(name)
        return mentions

    def span(self, node: ast.stmt | ast.expr) -> UnusedSpan:
        last_line = node.end_lineno or node.lineno
        first = self._characters(node.lineno, node.col_offset) + 1
        last = self._characters(last_line, node.end_col_offset or 0)
        return node.lineno, first, last_line, last

    def _characters(self, line: int, byte_count: int) -> int:
        return len(self._lines[line - 1].encode()[:byte_count].decode())


_source = lru_cache(maxsize=1)(_Source)  # pytest lists a file's cases together


class _Reader:
    def __init__(
        self, source: _Source, function: ast.FunctionDef, names: Names
    ) -> None:
        self.unused: list[ast.stmt | ast.expr] = []
        self.may_return = False
        self._source = source
        self._function = function
        self._names = names

    def read(self, block: Sequence[ast.stmt]) -> ast.stmt | None:
        """Returns the `return` or the skip at which the block surely ends, if any."""
        for position, statement in enumerate(block):
            ending = self._read_statement(statement)
            if ending:
                self.unused += block[position + 1 :]
                return ending
        return None

    def _read_statement(self, statement: ast.stmt) -> ast.stmt | None:
        if isinstance(statement, ast.If):
            truth = self._names.truth(statement.test)
            if truth is not None:
                self.unused += statement.orelse if truth else statement.body
                return self.read(statement.body if truth else statement.orelse)
        self._read_parts(statement)
        if isinstance(statement, ast.Return):
            self.may_return = True
            return statement
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
            callee = self._names.named(statement.value.func)
            if callee is pytest.skip or callee is pytest.xfail:
                return statement
        return None

    def _read_parts(self, node: ast.AST) -> None:
        if isinstance(node, _SCOPES):
            return
        if isinstance(node, ast.IfExp):
            truth = self._names.truth(node.test)
            if truth is not None:
                self.unused.append(node.orelse if truth else node.body)
        if isinstance(node, ast.Subscript):
            self.unused += self._other_entries(node)
        for _, part in ast.iter_fields(node):
            parts = part if isinstance(part, list) else [part]
            if parts and isinstance(parts[0], ast.stmt):
                self.read(parts)
            else:
                for each in parts:
                    if isinstance(each, ast.AST):
                        self._read_parts(each)

    def _other_entries(self, lookup: ast.Subscript) -> list[ast.expr]:
        table, index = lookup.value, lookup.slice
        if not isinstance(index, ast.Name):
            return []
        try:
            wanted = self._names.value(index)
        except Undecided:
            return []
        if isinstance(table, ast.Name):
            table = self._table_read_only_by(lookup, table.id) or table
        if not isinstance(table, ast.Dict):
            return []
        try:
            return [
                entry
                for key, entry in zip(table.keys, table.values)
                if key and self._names.value(key) != wanted and _is_inert(entry)
            ]
        except (Undecided, TypeError):
            return []

    def _table_read_only_by(self, lookup: ast.Subscript, name: str) -> ast.expr | None:
        """Its value, if this test has no other way to get at it than such a lookup."""
        nodes = list(ast.walk(self._function))
        others: set[ast.AST] = {n for n in nodes if getattr(n, "id", None) == name}
        for node in nodes:
            if isinstance(node, ast.Subscript) and ast.dump(node) == ast.dump(lookup):
                others.discard(node.value)
        for decorator in self._function.decorator_list:
            others.difference_update(_read_for_keys(decorator))
        statements = self._function.body
        if name not in bound_names(self._function):
            others.update(self._source.outside_tests[name])
            statements = self._source.tree.body
        for statement in statements:
            if isinstance(statement, ast.Assign) and others == set(statement.targets):
                return statement.value
        return None


def _read_for_keys(decorator: ast.expr) -> Iterator[ast.expr]:
    """The tables in `parametrize("algo", list(STEPS))` and its like."""
    for node in ast.walk(decorator):
        if isinstance(node, ast.Attribute) and node.attr == "keys":
            yield node.value
        if isinstance(node, ast.Call) and last_name(node.func) in _ITERATING:
            yield from node.args


def _is_inert(entry: ast.expr) -> bool:
    """Every case evaluates every entry, so one with a call does work for all."""
    for node in ast.walk(entry):
        if isinstance(node, ast.Call) and last_name(node.func) not in ("int", "dict"):
            return False
    return True
