"""Reads the form of a comparison from its text."""

import ast
import re
from functools import lru_cache

from flakyfix.core.parsing import parse

_TEXTS_KEPT = 1024  # more than the checks of the tests that are tuned at a time
_CALLER = re.compile(r" \(called from line \d+\)$")
_SIZES = {"abs", "fabs", "absolute", "norm", "max"}
_EXTREME = re.compile(r"\b(a?min|a?max|nanmin|nanmax|all|any)\(")


def takes_extreme(text: str) -> bool:
    """Such as `samples.max() <= 2`."""
    return bool(_EXTREME.search(text))


@lru_cache(_TEXTS_KEPT)
def has_fixed_relative_bound(text: str) -> bool:
    """Such as `abs(found - exact) < 1e-6 * abs(exact)`."""
    try:
        (statement,) = parse(_CALLER.sub("", text)).body
    except (SyntaxError, ValueError):  # a long text is cut short
        return False
    match getattr(statement, "value", None):
        case ast.Compare(error, [ast.Lt() | ast.LtE()], [bound]):
            pass
        case ast.Compare(bound, [ast.Gt() | ast.GtE()], [error]):
            pass
        case _:
            return False
    match _without_sizes(error):
        case ast.BinOp(one, ast.Sub(), other):
            return _is_share_of(bound, {ast.dump(one), ast.dump(other)})
    return False


def _is_share_of(bound: ast.expr, operands: set[str]) -> bool:
    match bound:
        case ast.BinOp(ast.Constant(), ast.Add(), rest):
            return _is_share_of(rest, operands)
        case ast.BinOp(rest, ast.Add(), ast.Constant()):
            return _is_share_of(rest, operands)
        case ast.BinOp(ast.Constant(), ast.Mult(), scale):
            return ast.dump(_without_sizes(scale)) in operands
        case ast.BinOp(scale, ast.Mult() | ast.Div(), ast.Constant()):
            return ast.dump(_without_sizes(scale)) in operands
    return False


def _without_sizes(node: ast.expr) -> ast.expr:
    """`x` for `np.abs(x).max()`."""
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), [inner]):
            if name in _SIZES:
                return _without_sizes(inner)
        case ast.Call(ast.Attribute(inner, name), []) if name in _SIZES:
            return _without_sizes(inner)
    return node
