"""Recognises conditions in test code, and takes them apart into their terms."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping

from ..rewriting import FUNCTIONS, dotted_name, last_name
from . import roles
from .terms import IN_ALL, IN_ANY, NEGATED, WHOLE, Position, within

# By the name under which something was imported, its own name.
Aliases = Mapping[str, str]
Placed = tuple[ast.expr, Position]

_JOINS = {
    ast.And: IN_ALL,
    ast.BitAnd: IN_ALL,
    ast.Mult: IN_ALL,
    ast.Or: IN_ANY,
    ast.BitOr: IN_ANY,
}
# Functions of one condition. As methods, they apply to what they are called on.
_UNARY = {
    **dict.fromkeys(("all", "alltrue", "reduce_all"), IN_ALL),
    **dict.fromkeys(("any", "reduce_any"), IN_ANY),
    **dict.fromkeys(("logical_not", "invert"), NEGATED),
    **dict.fromkeys(("bool", "list", "tuple", "array", "asarray", "stack"), WHOLE),
    **dict.fromkeys(("item", "tolist", "numpy", "to_numpy", "values"), WHOLE),
    **dict.fromkeys(("cpu", "detach", "flatten", "ravel", "squeeze"), WHOLE),
}
_BINARY = {"logical_and": IN_ALL, "logical_or": IN_ANY}
_COUNTERS = ("sum", "count_nonzero")
# `np.all(x)` is told from `x.all(axis)` by what stands before the dot.
_ARRAY_MODULE = re.compile(
    r"(np|numpy|onp|jnp|jax|xp|cp|cupy|torch|th|tf|tensorflow|builtins)(\.\w+)*"
)
_TRUTH_ASSERTIONS = {
    **dict.fromkeys(("assertTrue", "assert_", "assert_true", "_assert"), WHOLE),
    **dict.fromkeys(("assertFalse", "assert_false"), NEGATED),
}
_EQUALITY_ASSERTIONS = frozenset(
    ("assertEqual", "assertIs", "assert_equal", "assert_array_equal")
)


def aliases_of(nodes: list[ast.AST]) -> dict[str, str]:
    imported = [node for node in nodes if isinstance(node, ast.alias)]
    return {node.asname: node.name for node in imported if node.asname}


def called_name(call: ast.Call, aliases: Aliases) -> str:
    if isinstance(call.func, ast.Name):
        return aliases.get(call.func.id, call.func.id)
    return last_name(call.func)


def terms_of(
    node: ast.expr, aliases: Aliases, position: Position = WHOLE
) -> Iterator[Placed]:
    """The leaves of a condition, from left to right."""
    parts = parts_of(node, aliases)
    if parts is None:
        yield node, position
        return
    for part, inner in parts:
        yield from terms_of(part, aliases, within(position, inner))


def parts_of(node: ast.expr, aliases: Aliases) -> list[Placed] | None:
    """The conditions that this one is made of. None for a term."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, (ast.Not, ast.Invert)):
        return [(node.operand, NEGATED)]
    if isinstance(node, ast.BoolOp):
        return [(value, _JOINS[type(node.op)]) for value in node.values]
    if isinstance(node, ast.BinOp) and type(node.op) in _JOINS:
        join = _JOINS[type(node.op)]
        return [(node.left, join), (node.right, join)]
    if isinstance(node, ast.Compare):
        return _compared_with_truth(node) or _counted_as_none(node, aliases)
    if isinstance(node, ast.Call):
        return _parts_of_call(node, aliases)
    contents = _contents(node)
    if contents is None:
        return None
    return [(item, WHOLE) for item in contents]


def _contents(node: ast.expr) -> list[ast.expr] | None:
    """What an expression collects or passes on, without changing its truth."""
    if isinstance(node, (ast.List, ast.Tuple, ast.Set)):
        return [_unstarred(item) for item in node.elts]
    if isinstance(node, ast.Dict):
        return node.values
    if isinstance(node, (ast.ListComp, ast.SetComp)) and not _is_filtered(node):
        return [node.elt]
    if isinstance(node, ast.DictComp) and not _is_filtered(node):
        return [node.value]
    if isinstance(node, ast.IfExp):
        return [node.body, node.orelse]
    if isinstance(node, ast.NamedExpr):
        return [node.value]
    if isinstance(node, ast.Subscript) and _is_selection(node):
        return [node.value]
    return None


def _is_selection(node: ast.Subscript) -> bool:
    """Whether it takes a part of a condition, and is not itself picked by a bound."""
    if roles.holds_ordering(node.slice):
        return False
    return isinstance(node.value, (ast.Name, ast.Compare))


def _is_filtered(node: ast.ListComp | ast.SetComp | ast.DictComp) -> bool:
    """Whether it picks items by a bound, so that its emptiness may be the point."""
    filters = [test for generator in node.generators for test in generator.ifs]
    return roles.holds_ordering(*filters)


def _unstarred(node: ast.expr) -> ast.expr:
    return node.value if isinstance(node, ast.Starred) else node


def _compared_with_truth(node: ast.Compare) -> list[Placed] | None:
    """`x == True`, `x is not False` and so on."""
    if len(node.ops) > 1:
        return None
    placed = _beside_truth(node.left, node.comparators[0])
    if placed is None:
        return None
    if isinstance(node.ops[0], (ast.Eq, ast.Is)):
        return [placed]
    if isinstance(node.ops[0], (ast.NotEq, ast.IsNot)):
        return [(placed[0], within(NEGATED, placed[1]))]
    return None


def _beside_truth(left: ast.expr, right: ast.expr) -> Placed | None:
    for condition, other in ((left, right), (right, left)):
        truth = roles.truth_literal(other)
        if truth is not None:
            return condition, WHOLE if truth else NEGATED
    return None


def _counted_as_none(node: ast.Compare, aliases: Aliases) -> list[Placed] | None:
    """`(errors > bound).sum() == 0` says the same as `not any(errors > bound)`."""
    count, expected = node.left, node.comparators[0]
    is_zero = isinstance(expected, ast.Constant) and expected.value == 0
    if len(node.ops) > 1 or not isinstance(node.ops[0], ast.Eq) or not is_zero:
        return None
    if not isinstance(count, ast.Call) or called_name(count, aliases) not in _COUNTERS:
        return None
    operands = _operands(count, aliases)
    if len(operands) != 1:
        return None
    counted = operands[0]
    if isinstance(counted, (ast.GeneratorExp, ast.ListComp)):
        counted = counted.elt
    return [(counted, within(NEGATED, IN_ANY))] if roles.is_ordering(counted) else None


def _operands(call: ast.Call, aliases: Aliases) -> list[ast.expr]:
    """The first operand of a method is what it is called on."""
    operands = list(call.args)
    if isinstance(call.func, ast.Attribute):
        owner = dotted_name(call.func.value)
        if not _ARRAY_MODULE.fullmatch(aliases.get(owner, owner)):
            operands.insert(0, call.func.value)
    return operands


def _parts_of_call(call: ast.Call, aliases: Aliases) -> list[Placed] | None:
    name = called_name(call, aliases)
    if name not in _UNARY and name not in _BINARY:
        return None
    operands = _operands(call, aliases)
    if not operands or any(isinstance(each, ast.Starred) for each in operands):
        return None
    if name in _BINARY:
        return [(operand, _BINARY[name]) for operand in operands[:2]]
    operand = operands[0]
    # A generator is followed only here, where it is used up at once.
    if isinstance(operand, (ast.GeneratorExp, ast.ListComp)) and name != "bool":
        operand = operand.elt
    return [(operand, _UNARY[name])]


def asserted_argument(call: ast.Call, aliases: Aliases) -> Placed | None:
    """The condition in `assertTrue(x)`, `assertEqual(x, False)` and the like."""
    name = called_name(call, aliases)
    if any(isinstance(argument, ast.Starred) for argument in call.args):
        return None
    if name in _TRUTH_ASSERTIONS and call.args:
        return call.args[0], _TRUTH_ASSERTIONS[name]
    if name in _EQUALITY_ASSERTIONS and len(call.args) > 1:
        placed = _beside_truth(call.args[0], call.args[1])
        if placed is not None:
            return placed[0], within(IN_ALL, placed[1])
    return None


def is_failure(statement: ast.stmt, aliases: Aliases) -> bool:
    """Whether the statement fails the test whenever it is reached."""
    if isinstance(statement, ast.Assert):
        test = statement.test
        return isinstance(test, ast.Constant) and not test.value
    if isinstance(statement, ast.Raise) and statement.exc is not None:
        error = statement.exc
        if isinstance(error, ast.Call):
            error = error.func
        return last_name(error) in ("AssertionError", "failureException")
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        return called_name(statement.value, aliases) == "fail"
    return False


def escapes_from_failure(nodes: list[ast.AST], aliases: Aliases) -> set[ast.If]:
    """Each `if ...: break` or `if ...: return` that is the way round a failure."""
    escapes: set[ast.If] = set()
    for node in nodes:
        if isinstance(node, FUNCTIONS):
            if is_failure(node.body[-1], aliases):
                escapes.update(_ifs_ending_in(node.body, (ast.Return,)))
        elif isinstance(node, (ast.For, ast.While)):
            if node.orelse and is_failure(node.orelse[-1], aliases):
                escapes.update(_ifs_ending_in(node.body, (ast.Return, ast.Break)))
            if is_failure(node.body[-1], aliases):
                escapes.update(_ifs_ending_in(node.body, (ast.Continue,)))
    return escapes


def _ifs_ending_in(
    block: list[ast.stmt], exits: tuple[type[ast.stmt], ...]
) -> Iterator[ast.If]:
    for statement in block:
        for node in ast.walk(statement):
            if isinstance(node, ast.If) and isinstance(node.body[-1], exits):
                yield node
