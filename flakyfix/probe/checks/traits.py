"""What the source says about a term, once its names are followed to their values."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from ..rewriting import last_name
from . import roles
from .bindings import Bindings

# Calls that count, collect or convert their operand, so that it still shows through.
_TRANSPARENT = frozenset(
    "abs all any argwhere array asarray astype bool ceil count_nonzero flatnonzero "
    "float floor int item len list max mean min nonzero numel set size sorted sum "
    "tolist total_seconds tuple where".split()
)
_ROUNDING = frozenset(("round", "around", "round_"))
_SCALING = (ast.Mult, ast.Div, ast.FloorDiv, ast.Pow)


def role(value: ast.expr, scope: Bindings) -> str:
    """The role of a `Check`: "statistic", "distance" or nothing."""
    if roles.mentions(roles.STATISTIC, _local_origins(value, scope, set())):
        return "statistic"
    if roles.mentions(roles.DISTANCE, ast.walk(value)):
        return "distance"
    return ""


def is_fixed(bound: ast.expr, scope: Bindings) -> bool:
    """Whether no knob can move the bound: it is numbers, and tolerances of numbers."""
    names = [node.id for node in ast.walk(bound) if isinstance(node, ast.Name)]
    for name in names:
        owner = scope.owner_of(name)
        if owner is None or owner.is_given(name):
            return False
        if not roles.TOLERANCE.fullmatch(name):
            return False
        if not all(map(roles.is_literal, owner.sources.get(name, []))):
            return False
    return True


def has_fixed_bound(node: ast.expr, scope: Bindings) -> bool:
    """For a comparison, or a call such as `isclose`."""
    if isinstance(node, ast.Call):
        name = last_name(node.func)
        tolerances = [keyword.value for keyword in node.keywords]
        if name == "approx":
            tolerances.extend(node.args[1:])
        else:
            tolerances.extend(node.args[2:])
        is_known = bool(roles.CLOSENESS.fullmatch(name))
        return is_known and all(is_fixed(each, scope) for each in tolerances)
    if not isinstance(node, ast.Compare):
        return False
    if len(node.ops) > 1:
        return is_fixed(node.left, scope) and is_fixed(node.comparators[-1], scope)
    sides = (node.left, node.comparators[0])
    return any(is_fixed(side, scope) or has_fixed_bound(side, scope) for side in sides)


def is_exact(node: ast.expr) -> bool:
    """Whether the source alone shows that a term holds no bound."""
    if isinstance(node, ast.Compare):
        is_approximate = roles.mentions(roles.CLOSENESS, ast.walk(node))
        return not roles.is_ordering(node) and not is_approximate
    if isinstance(node, ast.Call):
        return is_exact(node.func)
    if isinstance(node, ast.Constant):
        return True
    return bool(roles.EXACT_PREDICATE.fullmatch(last_name(node)))


def compares_sizes(value: ast.expr, bound: ast.expr, scope: Bindings) -> bool:
    """Tells `len(history) <= steps` from `misses <= steps // 100`."""
    if roles.is_literal(bound):
        return False
    written = [*ast.walk(value), *ast.walk(bound)]
    if roles.mentions(roles.TALLY, written) or roles.mentions(roles.TOLERANCE, written):
        return False
    for node, _ in _ingredients([bound], scope):
        if isinstance(node, ast.BinOp) and isinstance(node.op, _SCALING):
            return False
    return roles.mentions(roles.SIZE, written)


def is_volatile(operands: Sequence[ast.expr], scope: Bindings) -> bool:
    """Whether an operand is a time, an address or the like."""
    for node, _ in _ingredients(operands, scope):
        if isinstance(node, ast.Call) and roles.mentions(roles.VOLATILE, [node.func]):
            return True
    return False


def hides_bound(operands: Sequence[ast.expr], scope: Bindings) -> bool:
    """As in `(errors > tolerance).sum() == 0` and `round(x, digits) == 1`."""
    for node, owner in _ingredients(operands, scope):
        if applies_tolerance(node) and not has_fixed_bound(node, owner):
            return True
        if not isinstance(node, ast.Call):
            continue
        if _rounds_to_computed_digits(node) or _counts_by_tolerance(node, owner):
            return True
    return False


def applies_tolerance(node: ast.expr) -> bool:
    """Whether this holds an error to a bound, and does not merely select data."""
    if isinstance(node, ast.Call):
        name = last_name(node.func)
        return name != "approx" and bool(roles.CLOSENESS.fullmatch(name))
    if not roles.is_ordering(node):
        return False
    nodes = list(ast.walk(node))
    patterns = (roles.DISTANCE, roles.TOLERANCE)
    return any(roles.mentions(pattern, nodes) for pattern in patterns)


def _counts_by_tolerance(call: ast.Call, scope: Bindings) -> bool:
    """As in `library.count_outliers(values, tolerance)`."""
    if not roles.mentions(roles.TALLY, [call.func]):
        return False
    passed = [(last_name(argument), argument) for argument in call.args]
    passed += [(keyword.arg or "", keyword.value) for keyword in call.keywords]
    return any(
        roles.TOLERANCE.fullmatch(name) and not is_fixed(value, scope)
        for name, value in passed
    )


def _rounds_to_computed_digits(call: ast.Call) -> bool:
    if last_name(call.func) not in _ROUNDING:
        return False
    digits = [keyword.value for keyword in call.keywords]
    digits.extend(call.args[1:])
    if isinstance(call.func, ast.Attribute) and len(call.args) == 1:
        # `x.round(digits)`, unless it is `np.round(x)`.
        owner = last_name(call.func.value)
        if owner not in ("np", "numpy", "jnp", "torch"):
            digits.append(call.args[0])
    return not all(map(roles.is_literal, digits))


def _local_origins(
    node: ast.expr, scope: Bindings, seen: set[str]
) -> Iterator[ast.AST]:
    """All that the function computes an expression from."""
    for inner in ast.walk(node):
        yield inner
        if isinstance(inner, ast.Name) and inner.id not in seen:
            seen.add(inner.id)
            for source in scope.sources.get(inner.id, []):
                yield from _local_origins(source, scope, seen)


def _ingredients(
    operands: Sequence[ast.expr], scope: Bindings
) -> Iterator[tuple[ast.expr, Bindings]]:
    """The expressions that operands are made from by arithmetic and counting.

    The arguments of other calls are left out: what went into a model says little
    about what comes out of it.
    """
    waiting = [(operand, scope) for operand in operands]
    seen = set()
    while waiting:
        node, owner = waiting.pop()
        if node not in seen:
            seen.add(node)
            yield node, owner
            waiting.extend(_made_from(node, owner))


def _made_from(node: ast.expr, scope: Bindings) -> list[tuple[ast.expr, Bindings]]:
    if isinstance(node, ast.Name):
        owner = scope.owner_of(node.id)
        if owner is None:
            return []
        return [(source, owner) for source in owner.sources.get(node.id, [])]
    if isinstance(node, ast.Call) and last_name(node.func) not in _TRANSPARENT:
        return _returned_by(node, scope)
    children = []
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.comprehension):
            children.extend(child.ifs)
        elif isinstance(child, ast.expr):
            children.append(child)
    return [(child, scope) for child in children]


def _returned_by(call: ast.Call, scope: Bindings) -> list[tuple[ast.expr, Bindings]]:
    """What a function of the same file returns, unless that is several things."""
    if not isinstance(call.func, ast.Name):
        return []
    owner = scope.owner_of(call.func.id)
    if owner is None or call.func.id not in owner.functions:
        return []
    function = owner.functions[call.func.id]
    values = [store.value for store in function.returns]
    return [(value, function) for value in values if not isinstance(value, ast.Tuple)]
