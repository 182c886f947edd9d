"""Rewrites test code for a first run, so that it shows what it calls and reads.

Expressions are marked before assertions are rewritten, and get their hooks afterwards.
So the ids and texts of assertions are those of any other run.
"""

from __future__ import annotations

import ast
import builtins
import sys
from collections.abc import Iterator
from typing import Any

from .checks.uninstrumented import compiled_functions
from .rewriting import FUNCTIONS, bound_names, copied, is_compiler, lookup

# The global name under which rewritten code finds `sightings.py`.
SIGHTINGS = "_flakyfix_sightings_"
# The attribute of a node that holds its hook's name and key. Copies keep it.
_MARK = "flakyfix_mark"
_LOOPS = (ast.For, ast.AsyncFor, ast.While, ast.comprehension)
# Fields that allow no call, or whose calls serve all the cases of a test at once.
_SKIPPED_FIELDS = ("annotation", "returns", "pattern", "decorator_list", "type_params")


def mark(tree: ast.Module, path: str, test: str) -> None:
    """Mark every callee, and the values that the function named `test` reads."""
    compiled = compiled_functions(list(ast.walk(tree)))
    nodes = list(_hookable(tree, compiled))
    standard = _standard_names(tree)
    for function in nodes:
        # Libraries that generate tests extend the function's name.
        if isinstance(function, FUNCTIONS) and test.startswith(function.name):
            _mark_values(function, path, compiled, standard)
    for node in nodes:
        if isinstance(node, ast.Call):
            root = _root(node.func)
            if root is None or root.id not in standard:
                _mark(node.func, "callee", path)


def add_hooks(tree: ast.Module) -> None:
    _Hooks().visit(tree)


def _hookable(node: ast.AST, compiled: list[Any]) -> Iterator[ast.AST]:
    """The nodes under `node`, but for those that a compiler may get."""
    if node in compiled or isinstance(node, (ast.Lambda, ast.arguments)):
        return
    if isinstance(node, ast.Call) and is_compiler(node):
        return
    yield node
    for field, value in ast.iter_fields(node):
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST) and field not in _SKIPPED_FIELDS:
                yield from _hookable(child, compiled)


def _mark_values(
    function: ast.AST, path: str, compiled: list[Any], standard: set[str]
) -> None:
    # A loop's own variables are most of what it reads, and hooks would slow it.
    loops = [node for node in ast.walk(function) if isinstance(node, _LOOPS)]
    changing = {name for loop in loops for name in bound_names(loop)}
    for node in _hookable(function, compiled):
        root = _root(node)
        is_read = isinstance(getattr(node, "ctx", None), ast.Load)
        if root and is_read and root.id not in changing and root.id not in standard:
            _mark(node, "value", path)


def _root(node: ast.AST) -> ast.Name | None:
    """`a` in `a.b["c"]`. None for an expression that does more than look up."""
    if isinstance(node, ast.Name):
        return node
    if isinstance(node, ast.Attribute):
        return _root(node.value)
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        return _root(node.value)
    return None


def _standard_names(tree: ast.Module) -> set[str]:
    """Builtins and standard modules. They hold no data, and hooks would slow loops."""
    modules = getattr(sys, "stdlib_module_names", ())  # Python 3.10
    names = set(dir(builtins))
    for node in tree.body:
        if isinstance(node, ast.Import):
            plain = [alias.name for alias in node.names if alias.asname is None]
            names.update(name for name in plain if name in modules)
    # A test may use such a name for its own, as with `input` or `filter`.
    parameters = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    return names - bound_names(tree) - parameters


def _mark(node: Any, hook: str, path: str) -> None:
    span = f"{node.lineno}:{node.col_offset}:{node.end_lineno}:{node.end_col_offset}"
    setattr(node, _MARK, (hook, f"{path}:{span}"))


class _Hooks(ast.NodeTransformer):
    """Turns `f` into `f if KEY in SETTLED else hook(KEY, f)`, which is soon cheap."""

    def __init__(self, guarded: bool = True) -> None:
        self._guarded = guarded

    def visit(self, node: ast.AST) -> ast.AST:
        if not hasattr(node, _MARK) or not isinstance(node, ast.expr):
            return self.generic_visit(node)
        hook, key = getattr(node, _MARK)
        if self._guarded and _root(node):
            hooked: Any = _Hooks(guarded=False).visit(copied(node, {}))
            keys = lookup(f"{SIGHTINGS}.SETTLED")
            settled = ast.Compare(ast.Constant(key), [ast.In()], [keys])
            return ast.copy_location(ast.IfExp(settled, node, hooked), node)
        self.generic_visit(node)
        call = ast.Call(lookup(f"{SIGHTINGS}.{hook}"), [ast.Constant(key), node], [])
        return ast.copy_location(call, node)
