"""Reports the bounds in functions that a compiler gets, and that we leave alone.

Nothing can be added inside such a function. Its assertions count as run, and as
unread, when other code of its file uses its name.
"""

from __future__ import annotations

import ast
import posixpath
from collections.abc import Iterable, Iterator

from ..rewriting import (
    FUNCTIONS,
    Function,
    hook_call,
    is_compiled,
    is_compiler,
    last_name,
)
from . import conditions, roles, traits
from .terms import Term


def compiled_functions(nodes: list[ast.AST]) -> list[Function]:
    """Those under a decorator such as `@jit`, and those passed as in `jit(f)`."""
    functions = []
    passed: set[str] = set()
    for node in nodes:
        if isinstance(node, FUNCTIONS):
            functions.append(node)
        elif isinstance(node, ast.Call) and is_compiler(node):
            passed.update(map(last_name, node.args))
    return [node for node in functions if is_compiled(node) or node.name in passed]


def standing_report(term: Term) -> ast.stmt:
    """A statement that makes an assertion unread for every test of the process."""
    at = ast.Constant(None, lineno=1, col_offset=0, end_lineno=1, end_col_offset=0)
    return ast.Expr(hook_call("always_unread", at, tuple(term)))


def report_uses(
    tree: ast.Module, path: str, compiled: list[Function], aliases: conditions.Aliases
) -> None:
    terms = {}
    for function in compiled:
        found = assertions_among(ast.walk(function), aliases)
        if any(may_hold_bound(node, aliases) for node, _ in found):
            terms[function.name] = Term(
                id=f"{path}::{function.name}: compiled",
                where=f"{path}:{function.lineno}",
                text=f"the assertions of the compiled function {function.name}",
            )
    if not terms:
        return
    uses = _UseReporter(terms, compiled)
    uses.visit(tree)
    name = posixpath.basename(path)
    is_test_module = name.startswith("test") or name.endswith("_test.py")
    for function_name, term in terms.items():
        # Its callers may be out of sight: other files, compiled code, or pytest.
        if not is_test_module or function_name not in uses.used:
            tree.body.append(standing_report(term))


def assertions_among(
    nodes: Iterable[ast.AST], aliases: conditions.Aliases
) -> Iterator[tuple[ast.AST, ast.expr]]:
    """Each with its condition or call."""
    for node in nodes:
        if isinstance(node, ast.Call):
            if roles.names_assertion(conditions.called_name(node, aliases)):
                yield node, node
        elif isinstance(node, ast.Assert) or (
            isinstance(node, ast.If) and conditions.is_failure(node.body[-1], aliases)
        ):
            yield node, node.test


def may_hold_bound(node: ast.AST, aliases: conditions.Aliases) -> bool:
    """For a node that `assertions_among` has found."""
    if isinstance(node, ast.Call):
        return not roles.names_exact_assertion(conditions.called_name(node, aliases))
    if isinstance(node, ast.Assert):
        terms = conditions.terms_of(node.test, aliases)
        return not all(traits.is_exact(term) for term, _ in terms)
    return True


class _UseReporter(ast.NodeTransformer):
    """Wraps each use of a compiled function's name inside another function."""

    def __init__(self, terms: dict[str, Term], compiled: list[Function]) -> None:
        self.used: set[str] = set()
        self._terms = terms
        self._compiled = compiled
        self._depth = 0  # of functions

    def visit(self, node: ast.AST) -> ast.AST:
        if node in self._compiled:
            return node
        is_function = isinstance(node, FUNCTIONS)
        self._depth += is_function
        self.generic_visit(node)
        self._depth -= is_function
        if not isinstance(node, (ast.Name, ast.Attribute)) or not self._depth:
            return node
        name = last_name(node)
        if name not in self._terms or not isinstance(node.ctx, ast.Load):
            return node
        self.used.add(name)
        return hook_call("using_unread", node, tuple(self._terms[name]), node)
