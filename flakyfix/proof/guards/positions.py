"""Finds the whole numbers in a test that may be positions along one of its sizes."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from flakyfix.core.knobs import Knob
from flakyfix.core.syntax import Function, last_name
from flakyfix.proof.sources import whole_number
from flakyfix.scan import names

_MOST_POSITIONS = 20  # a longer range is data
# Beside a size, these take the values that their result holds, as draws do.
_FILLING = ("full", "linspace", "logspace", "geomspace")


class Position(NamedTuple):
    line: int
    value: int


def in_function(
    function: Function, size: Knob, known: names.Names
) -> Iterator[Position]:
    bound = _bindings(function)
    axes = {size.name, *(name for name, node in bound.items() if _is_grid(node, size))}
    for node in ast.walk(function):
        yield from _indexes(node)
        operands = list(_operands(node))
        if not any(_is_axis(each, axes, size) for _, each in operands):
            continue
        for keyword, operand in operands:
            name = operand.id if isinstance(operand, ast.Name) else ""
            literal = bound.get(name, operand)
            value = whole_number(literal)
            if value and not any(_is_no_position(n, known) for n in (keyword, name)):
                yield Position(literal.lineno, value)


def _indexes(node: ast.AST) -> Iterator[Position]:
    """Indexes, slices and short ranges with a step."""
    if isinstance(node, ast.Subscript):
        for part in ast.walk(node.slice):
            if position := whole_number(part):
                yield Position(getattr(part, "lineno", node.lineno), position)
    elif isinstance(node, ast.Call) and last_name(node).endswith("range"):
        limits = [whole_number(each) for each in node.args]
        if len(limits) == 3 and None not in limits and limits[2]:
            positions = range(*(each or 0 for each in limits))
            if positions and not positions[_MOST_POSITIONS:]:
                yield Position(node.lineno, max(positions))


def _operands(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """What may be measured along one axis, as in `bump(n, at=30)` or `grid - 30`."""
    match node:
        case ast.Call() if last_name(node) not in (*names.DRAWS, *_FILLING):
            yield from (("", each) for each in node.args)
            yield from ((each.arg or "", each.value) for each in node.keywords)
        case ast.BinOp(left, ast.Sub(), right) | ast.Compare(left, _, [right]):
            yield from (("", left), ("", right))


def _bindings(function: Function) -> dict[str, ast.expr]:
    return {
        target.id: node.value
        for node in ast.walk(function)
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    }


def _is_grid(node: ast.AST, size: Knob) -> bool:
    """Such as `np.arange(n)[:, None]`, whose values are the positions themselves."""
    while isinstance(node, ast.Subscript | ast.Attribute | ast.Call):
        if isinstance(node, ast.Call) and last_name(node).endswith("range"):
            return any(_is_axis(each, {size.name}, size) for each in node.args)
        node = node.func if isinstance(node, ast.Call) else node.value
    return False


def _is_axis(node: ast.expr, axes: set[str], size: Knob) -> bool:
    if isinstance(node, ast.Name):
        return node.id in axes
    is_spelled = whole_number(node) == size.value and node.lineno == size.line
    return is_spelled or _is_grid(node, size)


def _is_no_position(name: str, known: names.Names) -> bool:
    """Whether it names a seed, a tolerance or a count. A mere `m` may be a mean."""
    meaning = known.meaning(name)
    is_count = names.is_counted(name) or (meaning.kind and not meaning.is_vague)
    return bool(is_count) or names.never_candidate(name)
