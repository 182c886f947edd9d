"""Recognises a library's function whose answer no tolerance can have decided."""

from __future__ import annotations

import ast
from functools import cache
from types import CodeType

from ..rewriting import definition_of, last_name
from . import roles, traits

# These only store, fetch or count. Any other call may compare numbers.
_HARMLESS_CALLS = frozenset(
    "add append bool clear copy dict discard extend frozenset get insert items keys "
    "len list pop remove set setdefault sorted str tuple type update values".split()
)


@cache
def holds_no_bound(code: CodeType) -> bool:
    function = definition_of(code)
    if function is None or function.decorator_list:
        return False
    nodes = list(ast.walk(function))
    calls = [last_name(node.func) for node in nodes if isinstance(node, ast.Call)]
    deciding = [node.value for node in nodes if isinstance(node, ast.Return)]
    deciding += [getattr(node, "test", None) for node in nodes]
    others = [name for name in calls if name not in _HARMLESS_CALLS]
    return (
        not roles.holds_ordering(function)
        and all(map(roles.EXACT_PREDICATE.fullmatch, others))
        and all(map(_is_exact, filter(None, deciding)))
    )


def _is_exact(node: ast.expr) -> bool:
    """A stored boolean is not, since a bound may have decided it earlier."""
    if isinstance(node, ast.BoolOp):
        return all(map(_is_exact, node.values))
    if isinstance(node, ast.UnaryOp):
        return _is_exact(node.operand)
    if isinstance(node, ast.Call) and last_name(node.func) == "bool":
        return all(isinstance(each, ast.Call) for each in node.args)
    return traits.is_exact(node)
