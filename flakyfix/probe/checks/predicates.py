"""Finds the helpers of test code that return a condition, and rewrites their returns.

A helper such as `is_close` may also run in a hot loop. So each rewritten expression
keeps its original beside it, and uses that unless an assertion waits for the result.
"""

from __future__ import annotations

import ast
import re
from typing import Any

from ..rewriting import copied, hook_call
from . import conditions, roles
from .bindings import Bindings, Store
from .term_hooks import TermRewriter

# Functions from elsewhere whose name suggests that they return a condition.
_PREDICATE_NAME = re.compile(
    r"_*(is|are|has|all)_\w+|\w*(close|near|within|agree|match|equal|converged)\w*"
    r"|(less|greater)(_equal)?|[lg][te]"
)


def _is_condition(
    node: ast.expr, scope: Bindings, aliases: conditions.Aliases, seen: set[ast.AST]
) -> bool:
    """Whether the source suggests that an expression gives booleans."""
    if node in seen:
        return False
    seen.add(node)
    for leaf, _ in conditions.terms_of(node, aliases):
        if isinstance(leaf, ast.Compare) or roles.truth_literal(leaf) is not None:
            return True
        stores, owner = [], scope
        if isinstance(leaf, ast.Name):
            stores = scope.stores(leaf.id)
        elif isinstance(leaf, ast.Call):
            name = conditions.called_name(leaf, aliases)
            if _PREDICATE_NAME.fullmatch(name) or roles.EXACT_PREDICATE.fullmatch(name):
                return True
            outer = scope.owner_of(name)
            if outer is not None and name in outer.functions:
                owner = outer.functions[name]
                stores = owner.returns
        if any(_is_condition(each.value, owner, aliases, seen) for each in stores):
            return True
    return False


def rewrite_stores(rewriter: TermRewriter) -> None:
    """Makes the names that a scope's assertions read, and its returns, report."""
    scope, aliases = rewriter.scope, rewriter.aliases
    done: set[str] = set()
    _rewrite_names(rewriter, done, only_if_awaited=False)
    if not isinstance(scope.node, ast.FunctionDef) or not scope.returns_are_followed:
        return
    if not any(_is_condition(s.value, scope, aliases, set()) for s in scope.returns):
        return
    for store in scope.returns:
        hook = "deciding" if isinstance(store.holder, ast.If) else "returning"
        _rewrite(rewriter, store, hook, (), only_if_awaited=True)
    _rewrite_names(rewriter, done, only_if_awaited=True)


def rewrite_lambda(rewriter: TermRewriter, node: ast.Lambda) -> bool:
    """Returns False, and leaves the lambda alone, if it gives no condition."""
    if not _is_condition(node.body, rewriter.scope, rewriter.aliases, set()):
        return False
    _rewrite(rewriter, Store(node, node.body), "returning", (), only_if_awaited=True)
    return True


def _rewrite_names(
    rewriter: TermRewriter, done: set[str], only_if_awaited: bool
) -> None:
    # Rewriting one store can add the names that it reads.
    while rewriter.names_read:
        name = rewriter.names_read.pop(0)
        if name in done:
            continue
        done.add(name)
        for store in rewriter.scope.stores(name):
            arguments = (rewriter.key(name), store.join)
            _rewrite(rewriter, store, "storing", arguments, only_if_awaited)


def _rewrite(
    rewriter: TermRewriter,
    store: Store,
    hook: str,
    arguments: tuple[object, ...],
    only_if_awaited: bool,
) -> None:
    holder: Any = store.holder
    field = {ast.If: "test", ast.Lambda: "body"}.get(type(holder), "value")
    # Not `store.value`: the test of an `if` may have been rewritten for another name.
    original = (
        holder.args[0] if isinstance(holder, ast.Call) else getattr(holder, field)
    )
    begin = hook_call("begin", original)
    condition = rewriter.condition(original, store.position)
    value = hook_call(hook, original, *arguments, begin, condition)
    if only_if_awaited:
        is_awaited = hook_call("is_awaited", original)
        value = ast.IfExp(is_awaited, value, copied(original, {}))
        ast.copy_location(value, original)
    if isinstance(holder, ast.Call):
        holder.args = [value]
    else:
        setattr(holder, field, value)
