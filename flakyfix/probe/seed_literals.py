"""Rewrites seed literals in test code, so that they can be varied."""

from __future__ import annotations

import ast
import re

from . import roles
from .rewriting import hook_call, is_compiled

_SEED_NAME = re.compile(r"(.*_)?(seed|random_?state)", re.IGNORECASE)


class SeedMarker(ast.NodeTransformer):
    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        if is_compiled(node):
            return node
        given = node.args
        named = [*given.posonlyargs, *given.args][
            len(given.posonlyargs) + len(given.args) - len(given.defaults) :
        ]
        given.defaults = [
            _seed(arg.arg, value) for arg, value in zip(named, given.defaults)
        ]
        given.kw_defaults = [
            value and _seed(a.arg, value)
            for a, value in zip(given.kwonlyargs, given.kw_defaults)
        ]
        return self.generic_visit(node)

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        node.value = _seed(node.arg or "", node.value)
        return self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        node.value = _seed(roles.last_name(node.targets[0]), node.value)
        return self.generic_visit(node)

    def visit_Dict(self, node: ast.Dict) -> ast.AST:
        node.values = [
            _seed(str(getattr(key, "value", "")), value)
            for key, value in zip(node.keys, node.values)
        ]
        return self.generic_visit(node)


def _seed(name: str, value: ast.expr) -> ast.expr:
    if (
        isinstance(value, ast.Constant)
        and type(value.value) is int
        and _SEED_NAME.fullmatch(name)
    ):
        return hook_call("seed_literal", value, value)
    return value
