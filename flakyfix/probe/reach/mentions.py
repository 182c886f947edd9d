"""How code binds and mentions names. The scanner follows names by these rules too."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator

# With these, code gets at a name that it does not spell.
NAMESPACES = frozenset({"globals", "locals", "vars"})
RUNS_TEXT = frozenset({"exec", "eval"})
LOOKUPS = frozenset(
    "getattr getmembers attrgetter methodcaller __dict__ __getattribute__".split()
)
IMPORTERS = frozenset(
    {"import_module", "__import__", "spec_from_file_location", "run_path"}
)
# Among the mentions of such code.
ANY_NAME = "any name"

_MAIN_GUARD = "__name__ == '__main__'"
MUTATING_METHODS = {"add", "append", "extend", "insert", "setdefault", "update"}


def mentions(nodes: Iterable[ast.AST]) -> set[str]:
    """The variables, attributes, parameters and words of strings in `nodes`."""
    return {name for node in nodes for name in _mentions(node)}


def _mentions(node: ast.AST) -> Iterator[str]:
    children: Iterable[ast.AST] = ast.iter_child_nodes(node)
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
        yield ANY_NAME if node.id in NAMESPACES | RUNS_TEXT | LOOKUPS else node.id
    elif isinstance(node, ast.Attribute):  # `model.eval()` runs no text
        yield ANY_NAME if node.attr in LOOKUPS else node.attr
    elif isinstance(node, ast.alias):
        yield node.name
    elif isinstance(node, ast.arg):  # it may request a fixture
        yield node.arg
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield from re.findall(r"\w+", node.value)
    elif isinstance(node, ast.Call) and _spells_its_name(node):
        children = node.args
    for child in children:
        yield from _mentions(child)


def _spells_its_name(call: ast.Call) -> bool:
    """As `getattr(model, "fit")` does."""
    is_spelled = any(isinstance(name, ast.Constant) for name in call.args[1:2])
    return is_spelled and getattr(call.func, "id", "") == "getattr"


def filled_by(call: ast.Call) -> ast.expr | None:
    """`CASES` for `CASES.append(...)`. None for a call that fills no container."""
    if isinstance(call.func, ast.Attribute) and call.func.attr in MUTATING_METHODS:
        return call.func.value
    return None


def lines_of(node: ast.AST) -> range:
    """A statement's lines, with those of its decorators."""
    parts = [node, *getattr(node, "decorator_list", [])]
    first = min(getattr(part, "lineno", 1) for part in parts)
    return range(first, getattr(node, "end_lineno", first) + 1)


def without_main_guard(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """The statements of a module that run when it is imported."""
    for node in body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == _MAIN_GUARD:
            yield from without_main_guard(node.orelse)
        else:
            yield node
