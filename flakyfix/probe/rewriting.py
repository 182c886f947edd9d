"""What the rewriters of test code share."""

from __future__ import annotations

import ast
import copy
import inspect
import operator
import re
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from types import CodeType
from typing import Any, Callable, TypeVar, Union

# The global name under which instrumented code finds the hooks.
ALIAS = "_flakyfix_"
FAULTS_ALIAS = f"{ALIAS}faults_"  # and faulty code finds faults.py under this one

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
Function = Union[ast.FunctionDef, ast.AsyncFunctionDef]
WrappedCall = tuple[str, int, int]  # a callee, which of its calls, and a fault's number
Node = TypeVar("Node", bound=ast.AST)

# The comparisons that may hold a bound.
COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
# These compile a function's bytecode or trace it, and reject calls of our hooks.
_COMPILER = re.compile(
    r"(^|\.)(\w?jit|filter_jit|script|script_method|(gu)?vectorize|cfunc)($|\.)"
    r"|^(tf|tensorflow)\.function$|^torch\.compile$"
)


def hook_call(name: str, at: ast.expr, *arguments: Any) -> ast.expr:
    """A call of one of the hooks. Arguments that are not nodes become constants."""
    nodes = [a if isinstance(a, ast.expr) else ast.Constant(a) for a in arguments]
    return ast.copy_location(ast.Call(lookup(f"{ALIAS}.{name}"), nodes, []), at)


def lookup(dotted: str) -> ast.expr:
    """The expression that reads a dotted name."""
    owner, _, name = dotted.rpartition(".")
    if not owner:
        return ast.Name(name, ast.Load())
    return ast.Attribute(lookup(owner), name, ast.Load())


def is_compiled(node: Function) -> bool:
    """Whether a decorator hands the function to a compiler."""
    return any(is_compiler(decorator) for decorator in node.decorator_list)


def is_compiler(node: ast.expr) -> bool:
    """Whether this is `jit`, `jit(...)`, `partial(jit, ...)` or the like."""
    if isinstance(node, ast.Call):
        if dotted_name(node.func).endswith("partial") and node.args:
            return is_compiler(node.args[0])
        return is_compiler(node.func)
    name = dotted_name(node)
    is_pytest_mark = "mark" in name.split(".")
    return not is_pytest_mark and bool(_COMPILER.search(name))


def dotted_name(node: ast.expr) -> str:
    """Such as `np.testing.assert_allclose`. Parts that are no names are empty."""
    if isinstance(node, ast.Attribute):
        return f"{dotted_name(node.value)}.{node.attr}"
    if isinstance(node, ast.Name):
        return node.id
    return ""


def wrap_calls(tree: ast.Module, source: bytes, wraps: Sequence[WrappedCall]) -> None:
    """Passes the results of some calls of `source` through faults.

    `tree` may be instrumented already, so that its assertions keep their ids.
    """
    calls = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]
    numbers = {}
    for callee, ordinal, number in wraps:
        named = [call for call in calls if dotted_name(call.func) == callee]
        numbers.update({_span(call): number for call in named[ordinal : ordinal + 1]})
    for node in list(ast.walk(tree)):
        if not isinstance(node, ast.Call) or _span(node) not in numbers:
            continue
        # A hook has the same place as the call that it reports.
        if not dotted_name(node.func).startswith(ALIAS):
            arguments = [copy.copy(node), ast.Constant(numbers[_span(node)])]
            node.func = lookup(f"{FAULTS_ALIAS}.wrapped")
            node.args, node.keywords = arguments, []
    ast.fix_missing_locations(tree)


def _span(node: ast.expr) -> tuple[int | None, ...]:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def copied(node: Node, replacements: Mapping[ast.AST, ast.AST]) -> Node:
    """A deep copy, in which some nodes are replaced."""

    def copy_of(value: Any) -> Any:
        if isinstance(value, list):
            return [copy_of(item) for item in value]
        if not isinstance(value, ast.AST):
            return value
        if value in replacements:
            return replacements[value]
        clone = copy.copy(value)
        for field, child in ast.iter_fields(value):
            setattr(clone, field, copy_of(child))
        return clone

    result: Node = copy_of(node)
    return result


def last_name(node: ast.AST) -> str:
    """`c` for both `c` and `a.b.c`. Empty for other nodes."""
    if isinstance(node, ast.Attribute):
        return node.attr
    if isinstance(node, ast.Name):
        return node.id
    return ""


def bound_names(tree: ast.AST) -> set[str]:
    """The variables that are assigned or deleted anywhere in `tree`."""
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    return {name.id for name in names if not isinstance(name.ctx, ast.Load)}


@cache
def definition_of(code: CodeType) -> ast.FunctionDef | None:
    """With the lines of its file. Generated code and lambdas have none."""
    with suppress(OSError, SyntaxError, ValueError):
        lines, first = inspect.getsourcelines(code)
        tree = ast.parse(textwrap.dedent("".join(lines)))
        if isinstance(tree.body[0], ast.FunctionDef):
            return ast.increment_lineno(tree.body[0], first - 1)
    return None
