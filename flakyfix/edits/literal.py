"""A number that stands in the source."""

import ast
from dataclasses import dataclass

from flakyfix.core.edits import Edit
from flakyfix.core.sites import Number, Site
from flakyfix.edits.spelling import DECIMAL, respelled

CASTS = ("int", "float")


@dataclass(frozen=True)
class LiteralSite(Site):
    """`text` is replaced by the new value, spelled in the same style."""

    def edits(self, value: Number) -> tuple[Edit, ...]:
        return respelled(self, value)


def undo(old: ast.AST, new: ast.AST) -> ast.AST:
    match old, new:
        case ast.Constant(str(old_text)), ast.Constant(str(new_text)):
            words = DECIMAL.split
            return old if words(old_text) == words(new_text) else new
    return old if is_number(old) and is_number(new) else new


def is_number(node: ast.AST | None) -> bool:
    """Such as `15_000`, `5 * 10**4` or `int(1e3)`."""
    match node:
        case ast.Constant(value):
            return type(value) in (int, float)
        case ast.UnaryOp(ast.USub(), operand):
            return is_number(operand)
        case ast.BinOp(left, _, right):
            return is_number(right) and is_number(left)
        case ast.Call(ast.Name(name), [argument], []):
            return name in CASTS and is_number(argument)
    return False
