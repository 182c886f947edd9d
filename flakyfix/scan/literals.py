"""Constant expressions in a libcst tree: their value, and their place without libcst's slow position pass."""

import math
import operator
import re
from collections.abc import Callable

import libcst as cst

from flakyfix.core.knobs import Number
from flakyfix.scan.facts import Literal
from flakyfix.scan.source import Source, Unreadable

_OPERATORS: dict[type, Callable[..., Number]] = {
    cst.Multiply: operator.mul,
    cst.Power: operator.pow,
    cst.Add: operator.add,
    cst.Subtract: operator.sub,
    cst.Divide: operator.truediv,
    cst.FloorDivide: operator.floordiv,
    cst.LeftShift: operator.lshift,
}
# Everything up to the next number or string.
_GAP = re.compile(
    r"""(?:[^\w#'".]++|\#[^\n]*+|(?![rRbBfFtTuU]{1,2}['"])[^\W\d][\w\x80-\U0010ffff]*+|\.(?!\d))*+"""
)
_EMPTY = cst.Module(body=())


def evaluate(node: cst.BaseExpression) -> Number | None:
    """The value of `1500`, `int(5e6)`, `10**4` and the like; None for anything that is not such a constant."""
    try:
        value = _evaluate(node)
        return value if value is not None and math.isfinite(value) else None
    except (ArithmeticError, TypeError, ValueError):
        return None


def _evaluate(node: cst.BaseExpression) -> Number | None:
    if type(node) is cst.Integer:
        return int(node.value, 0)
    if type(node) is cst.Float:
        return float(node.value)
    if type(node) is cst.UnaryOperation and type(node.operator) is cst.Minus:
        value = evaluate(node.expression)
        return None if value is None else -value
    if type(node) is cst.BinaryOperation and type(node.operator) in _OPERATORS:
        if (right := evaluate(node.right)) is None or (
            left := evaluate(node.left)
        ) is None:
            return None
        explodes = type(node.operator) in (cst.Power, cst.LeftShift) and abs(right) > 64
        return None if explodes else _OPERATORS[type(node.operator)](left, right)
    if (
        type(node) is cst.Call
        and type(node.func) is cst.Name
        and node.func.value in ("int", "float")
    ):
        if (
            len(node.args) != 1
            or node.args[0].star
            or (value := evaluate(node.args[0].value)) is None
        ):
            return None
        return int(value) if node.func.value == "int" else float(value)
    return None


def string_value(node: cst.CSTNode) -> str | None:
    return node.raw_value if type(node) is cst.SimpleString else None


class Cursor:
    """Follows the text while the tree is walked. Every number and string must be passed, in source order."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._index = 0

    def skip(self, token: str) -> int:
        """Move past the next number or string, and return where it starts."""
        gap = _GAP.match(self._source.text, self._index)
        start = gap.end() if gap else self._index
        if not self._source.text.startswith(token, start):
            raise Unreadable(
                self._source.locate(start)[0],
                "unsupported-syntax",
                "libcst and Python disagree here",
            )
        self._index = start + len(token)
        return start

    def skip_template(self, node: cst.BaseExpression) -> str:
        """Move past an f-string, and return its code."""
        code = _code(node)
        if "\n" not in code:
            self.skip(code)
        else:  # libcst cannot print the indentation of a node apart from its module
            self._index = self.skip(code.partition("\n")[0])
            for _ in range(code.count("\n")):
                self._index = self._source.text.index("\n", self._index) + 1
            tail = code.rpartition("\n")[2].lstrip()
            self._index = self._source.text.index(tail, self._index) + len(tail)
        return code

    def constant(self, node: cst.BaseExpression, value: Number) -> Literal | None:
        """Move past a constant. None if it spans lines, where an edit would take comments with it."""
        if type(node) is cst.Integer or type(node) is cst.Float:
            return self.literal(self.skip(node.value), node.value, value)
        tokens = _tokens(node)
        starts = [self.skip(token) for token in tokens]
        text = _code(node)
        start = starts[0] - text.index(tokens[0])
        fits = (
            "\n" not in text
            and text.isascii()
            and self._source.text.startswith(text, start)
        )
        return self.literal(start, text, value) if fits else None

    def literal(self, start: int, text: str, value: Number) -> Literal:
        return Literal(*self._source.locate(start), text, value)


def _code(node: cst.BaseExpression) -> str:
    return _EMPTY.code_for_node(
        node.with_changes(lpar=(), rpar=()) if node.lpar else node
    )


def _tokens(node: cst.BaseExpression) -> list[str]:
    if type(node) is cst.BinaryOperation:
        return _tokens(node.left) + _tokens(node.right)
    if type(node) is cst.UnaryOperation:
        return _tokens(node.expression)
    if type(node) is cst.Call:
        return _tokens(node.args[0].value)
    assert isinstance(node, cst.Integer | cst.Float)
    return [node.value]
