"""Questions about single libcst nodes.

In this package `type(node) is X` stands in for isinstance, which is several times
slower on libcst's abstract classes.
"""

import libcst as cst

from flakyfix.core.knobs import Number
from flakyfix.scan import constants

_EMPTY_MODULE = cst.Module(body=())


def dotted(node: cst.CSTNode) -> str:
    """`a.b.c` as text; empty for anything but a chain of names."""
    if type(node) is cst.Name:
        return node.value
    if type(node) is cst.Attribute:
        base = dotted(node.value)
        if base:
            return f"{base}.{node.attr.value}"
    return ""


def target_names(target: cst.BaseExpression) -> str:
    """`a,b` for the target `a, b`. Those after a `*rest` have no fixed position."""
    if type(target) is not cst.Tuple and type(target) is not cst.List:
        return dotted(target)
    names: list[str] = []
    for element in target.elements:
        if type(element) is not cst.Element:
            return ",".join([*names, ""])
        names.append(dotted(element.value))
    return ",".join(names)


def callee_of(node: cst.BaseExpression) -> str:
    """What is called, spelled as `Call.callee` is."""
    name = dotted(node)
    if name:
        return name
    if type(node) is not cst.Attribute:
        return "?"
    if type(node.value) is cst.Call:
        maker = dotted(node.value.func)
        if maker:
            return f"{maker}().{node.attr.value}"
    return f"?.{node.attr.value}"


def string_value(node: cst.CSTNode) -> str:
    """The text of a plain string; empty for any other node."""
    return node.raw_value if type(node) is cst.SimpleString else ""


def keyword_of(argument: cst.Arg) -> str:
    return "" if argument.keyword is None else argument.keyword.value


def key_of(node: cst.Subscript) -> str:
    """`steps` for `config["steps"]`; empty for any other subscript."""
    index = node.slice[0].slice
    return string_value(index.value) if type(index) is cst.Index else ""


def subject(node: cst.CSTNode) -> str:
    """What an operand speaks of: `len` for `len(x)`, `shape` for `x.shape[0]`."""
    if type(node) is cst.Call:
        return subject(node.func)
    if type(node) is cst.Subscript:
        return key_of(node) or subject(node.value)
    if type(node) is cst.Attribute:
        return node.attr.value
    return dotted(node)


def code_of(node: cst.BaseExpression) -> str:
    """The source of an expression, without the parentheses around it."""
    if node.lpar:
        node = node.with_changes(lpar=(), rpar=())
    return _EMPTY_MODULE.code_for_node(node)


def evaluate(node: cst.BaseExpression) -> Number | None:
    """The value of `1500`, `int(5e6)`, `10**4` and the like; else None."""
    if type(node) is cst.Integer:
        return constants.checked(int(node.value, 0))
    if type(node) is cst.Float:
        return constants.checked(float(node.value))
    if type(node) is cst.Call:
        return _evaluate_cast(node)
    if type(node) is cst.BinaryOperation:
        return _evaluate_binary(node)
    if type(node) is cst.UnaryOperation and type(node.operator) is cst.Minus:
        value = evaluate(node.expression)
        if value is not None:
            return -value
    return None


def _evaluate_binary(node: cst.BinaryOperation) -> Number | None:
    function = constants.OPERATORS.get(type(node.operator).__name__)
    # A long sum nests to the left, so the right side is the quick one to rule it out.
    right = evaluate(node.right)
    if function is None or right is None:
        return None
    left = evaluate(node.left)
    return None if left is None else constants.fold(function, left, right)


def _evaluate_cast(node: cst.Call) -> Number | None:
    if type(node.func) is not cst.Name or node.func.value not in constants.CASTS:
        return None
    if len(node.args) != 1 or node.args[0].star:
        return None
    value = evaluate(node.args[0].value)
    return None if value is None else constants.CASTS[node.func.value](value)
