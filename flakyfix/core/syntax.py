"""Shared, read-only syntax trees of the project's files, and questions about nodes."""

import ast
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

from flakyfix.core.parsing import parse

Read = Callable[[str], bytes]
Function = ast.FunctionDef | ast.AsyncFunctionDef

FILES_KEPT = 256  # more than the tests that are tuned at a time cover


def parsed(path: str, read: Read) -> ast.Module | None:
    """None also for a file that only a run has written."""
    with suppress(OSError):
        return tree_of(read(path))
    return None


@lru_cache(FILES_KEPT)
def tree_of(source: bytes) -> ast.Module | None:
    """The tree is shared, so it must not be changed."""
    with suppress(SyntaxError, ValueError, RecursionError):
        return parse(source)
    return None


def last_name(node: ast.AST) -> str:
    """`arange` of `np.arange` and of `np.arange(3)`. Empty if it ends in no name."""
    named = node.func if isinstance(node, ast.Call) else node
    return str(getattr(named, "attr", getattr(named, "id", "")))


def root_of(node: ast.AST | None) -> str:
    """`a` for `a.b[0]`. Empty if it starts with no variable."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def argument(call: ast.Call, position: int | None, name: str) -> ast.expr | None:
    if position is not None and position < len(call.args):
        return call.args[position]
    return next((each.value for each in call.keywords if each.arg == name), None)


def defaults_of(given: ast.arguments) -> dict[str, ast.expr]:
    """By the name of the parameter. They belong to the last of the positional ones."""
    positional = reversed([*given.posonlyargs, *given.args])
    pairs = [
        *zip(positional, reversed(given.defaults), strict=False),
        *zip(given.kwonlyargs, given.kw_defaults, strict=True),
    ]
    return {each.arg: default for each, default in pairs if default is not None}
