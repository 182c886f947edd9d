"""Rewrites test code so that assertions report their operands and seed literals can be varied."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from . import roles
from .rewriting import ALIAS, Function, hook_call, is_compiled
from .seed_literals import SeedMarker

_SYMBOLS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "=="}


def instrument(source: bytes, path: str) -> ast.Module:
    try:
        tree: ast.Module = SeedMarker().visit(
            _Rewriter(path).visit(ast.parse(source, path))
        )
    except RecursionError:
        return ast.parse(source, path)
    position = 0 if ast.get_docstring(tree) is None else 1
    while (
        getattr(next(iter(tree.body[position:]), None), "module", None) == "__future__"
    ):
        position += 1
    tree.body.insert(position, ast.Import([ast.alias(f"{__package__}.margins", ALIAS)]))
    return ast.fix_missing_locations(tree)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, path: str) -> None:
        self._path = path
        self._scope: list[str] = []
        self._names = roles.Names()
        self._seen: Counter[str] = Counter()

    def _site(
        self, node: ast.expr, text: str, role: str = ""
    ) -> tuple[str, str, str, str]:
        """The id leaves out numbers and lines, so that it survives edits to knobs, tolerances and other code."""
        shape = re.sub(r"(?<![\w.])\d[\d_.]*(e[-+]?\d+)?", "#", text)
        name = f"{self._path}::{'.'.join(self._scope)}: {shape}"
        self._seen[name] += 1
        return (
            f"{name} {self._seen[name]}",
            f"{self._path}:{node.lineno}",
            text[:160],
            role,
        )

    @contextmanager
    def _within(self, name: str) -> Iterator[None]:
        self._scope.append(name)
        yield
        self._scope.pop()

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        with self._within(node.name):
            return self.generic_visit(node)

    def visit_FunctionDef(self, node: Function) -> ast.AST:
        if is_compiled(node):
            return node
        outer, self._names = self._names, roles.Names(node)
        with self._within(node.name):
            self.generic_visit(node)
        self._names = outer
        return node

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> ast.AST:
        return self.visit_FunctionDef(node)

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        reached = hook_call(
            "reached", node.test, self._site(node.test, ast.unparse(node.test))
        )
        node.test = ast.copy_location(
            ast.BoolOp(ast.And(), [reached, self._claim(node.test, True)]), node.test
        )
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = roles.last_name(node.func)
        if "assert" not in name.lower():
            return self.generic_visit(node)
        text = ast.unparse(node)
        if name in ("assertTrue", "assert_", "assertFalse") and node.args:
            node.args[0] = self._claim(node.args[0], name != "assertFalse")
        return self._watched(node, text)

    def _watched(self, node: ast.Call, text: str) -> ast.Call:
        swapped = len(node.args) > 1 and roles.bound_is_left(node.args[0], node.args[1])
        role = self._names.role(node.args[swapped]) if node.args else ""
        fixed = len(node.args) > 1 and roles.is_literal(node.args[not swapped])
        node.func = hook_call(
            "watch", node, self._site(node, text, role), node.func, swapped, fixed
        )
        return node

    def _claim(self, node: ast.expr, holds: bool) -> ast.expr:
        """Instrument the comparisons that must each be `holds` for the assertion to pass."""
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            node.operand = self._claim(node.operand, not holds)
        elif isinstance(node, ast.BoolOp) and isinstance(
            node.op, ast.And if holds else ast.Or
        ):
            node.values = [self._claim(value, holds) for value in node.values]
        elif isinstance(node, ast.BinOp) and isinstance(
            node.op, (ast.BitAnd, ast.Mult) if holds else ast.BitOr
        ):
            node.left, node.right = (
                self._claim(node.left, holds),
                self._claim(node.right, holds),
            )
        elif isinstance(node, (ast.GeneratorExp, ast.ListComp)):
            node.elt = self._claim(node.elt, holds)
        elif isinstance(node, ast.Compare) and all(
            type(op) in _SYMBOLS for op in node.ops
        ):
            return (
                self._comparison(node, holds) if holds or len(node.ops) == 1 else node
            )
        elif isinstance(node, ast.Call):
            name = roles.last_name(node.func)
            if name in ("all" if holds else "any", "bool", "item"):
                if node.args:
                    node.args[0] = self._claim(node.args[0], holds)
                elif isinstance(node.func, ast.Attribute):
                    node.func.value = self._claim(node.func.value, holds)
            elif holds and name in ("isclose", "allclose"):
                return self._watched(node, ast.unparse(node))
        return node

    def _comparison(self, node: ast.Compare, holds: bool) -> ast.expr:
        operands = [node.left, *node.comparators]
        links = []
        for index, op in enumerate(node.ops):
            left, right = operands[index : index + 2]
            swapped = index == 0 and (
                len(node.ops) > 1 or roles.bound_is_left(left, right)
            )
            value, bound = (right, left) if swapped else (left, right)
            text = ("" if holds else "not ") + ast.unparse(
                ast.Compare(left, [op], [right])
            )
            rule = (_SYMBOLS[type(op)], swapped, holds, roles.is_literal(bound))
            # A chain evaluates its middle operand once.
            first = hook_call("middle", node) if index else left
            chained = index + 1 < len(node.ops)
            site = self._site(node, text, self._names.role(value))
            links.append(hook_call("compare", node, site, rule, first, right, chained))
        return (
            links[0]
            if len(links) == 1
            else ast.copy_location(ast.BoolOp(ast.And(), links), node)
        )
