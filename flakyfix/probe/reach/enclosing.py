"""Finds the functions that could run a site, so that other tests need not be run.

Most sites lie in a test that little else calls. This spares most of the cost of
observing reach.
"""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from .derived import FUNCTIONS, Line, is_main_guard, lines_of

# With one of these, code can call a function without spelling its name.
_REFLECTING_NAMES = {
    *("getattr", "globals", "locals", "vars", "exec", "eval"),
    *("getmembers", "attrgetter", "methodcaller"),
}
# `model.eval()` is not among them.
_REFLECTING_ATTRIBUTES = {
    *("__dict__", "__getattribute__"),
    *("getmembers", "attrgetter", "methodcaller"),
}
_ANY_NAME = "any name"


def possible_callers(
    sources: Mapping[str, bytes], sites: Iterable[Line]
) -> set[str] | None:
    """The names of the functions around `sites`, and of all that could call them.

    `sources` is all the test code that was imported. None if code outside any function
    could call one, or hand it on.
    """
    try:
        trees = {path: ast.parse(source) for path, source in sources.items()}
    except SyntaxError:  # an import hook of the project reads it
        return None
    names = set()
    for path, line in sites:
        function = _outermost_function(trees[path], line) if path in trees else None
        if function is None:
            return None
        names.add(function)
    return _Mentions(trees.values()).with_callers(names)


def _outermost_function(tree: ast.Module, line: int) -> str | None:
    for node in ast.walk(tree):
        if isinstance(node, FUNCTIONS) and line in lines_of(node):
            return node.name
    return None


class _Mentions:
    """The names that each function mentions. Functions of one name count as one."""

    def __init__(self, trees: Iterable[ast.Module]) -> None:
        self._inside: defaultdict[str, set[str]] = defaultdict(set)
        self._outside: set[str] = set()
        self._decorators: defaultdict[str, set[str]] = defaultdict(set)
        self._defined: set[str] = set()
        for tree in trees:
            self._read(tree, self._outside)

    def with_callers(self, names: set[str]) -> set[str] | None:
        wanted = {*names, _ANY_NAME}
        callers = {name for name, seen in self._inside.items() if seen & wanted}
        if not callers <= names:
            return self.with_callers(names | callers)
        # A decorator of the project's own may hand the function to other tests.
        is_handed_on = any(self._decorators[name] & self._defined for name in names)
        return None if is_handed_on or self._outside & wanted else names

    def _read(self, node: ast.AST, seen: set[str]) -> None:
        if _assigns_all(node):
            return  # a test that is imported keeps its name
        if isinstance(node, ast.If) and is_main_guard(node):
            return
        if isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            self._defined.add(node.name)
        if isinstance(node, FUNCTIONS) and seen is self._outside:
            self._read_function(node)
            return
        if _is_doctest(node):
            seen = self._outside  # pytest runs it as a test of its own
        seen.update(_names_in(node))
        for child in _children(node):
            self._read(child, seen)

    def _read_function(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        for decorator in node.decorator_list:
            callee = ast.unparse(decorator).partition("(")[0].rpartition(".")[2]
            self._decorators[node.name].add(callee)
            self._read(decorator, self._outside)
        for part in (node.args, *node.body):
            self._read(part, self._inside[node.name])


def _assigns_all(node: ast.AST) -> bool:
    return isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__"


def _is_doctest(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and ">>>" in str(node.value)


def _names_in(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Name):
        return [_ANY_NAME if node.id in _REFLECTING_NAMES else node.id]
    if isinstance(node, ast.Attribute):
        return [_ANY_NAME if node.attr in _REFLECTING_ATTRIBUTES else node.attr]
    if isinstance(node, ast.alias):
        return [node.name]
    if isinstance(node, ast.arg):  # it may request a fixture
        return [node.arg]
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return re.findall(r"\w+", node.value)
    return []


def _children(node: ast.AST) -> Iterable[ast.AST]:
    """`getattr(model, "name")` spells its name, and so counts as its arguments do."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        is_spelled = any(isinstance(name, ast.Constant) for name in node.args[1:2])
        if node.func.id == "getattr" and is_spelled:
            return node.args
    return ast.iter_child_nodes(node)
