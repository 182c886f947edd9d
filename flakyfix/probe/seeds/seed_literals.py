"""Rewrites test code so that its seeds pass through the hooks of `WrittenSeeds`."""

from __future__ import annotations

import ast
import builtins
import re
from collections import Counter
from typing import Any

from ..rewriting import ALIAS, Function, hook_call, is_compiled, last_name
from .written import Place

# Such as `seed`, `DATA_SEED` and `random_state`, but not a count or switch of seeds.
_SEED_NAME = re.compile(
    r"(?!(n|num|min|max|use|has|per)_)(.*_)?(seed|random_?state)", re.IGNORECASE
)
# A function whose first argument is a seed.
_SEEDING_FUNCTION = re.compile(r"((\w*set|manual)_(\w+_)?|re)?seed(_all|_everything)?")


class SeedMarker(ast.NodeTransformer):
    """Finds seeds by their names: of a keyword, variable, attribute or dict key."""

    def __init__(self) -> None:
        self._scope: list[str] = []
        self._marks_in_scope: Counter[str] = Counter()
        self._only_passed_on: set[str] = set()

    def visit_Module(self, node: ast.Module) -> ast.AST:
        self._only_passed_on = _names_only_passed_on(node)
        return self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return node if is_compiled(node) else self._visit_scope(node)

    def visit_arguments(self, node: ast.arguments) -> ast.AST:
        self.generic_visit(node)
        positional = [*node.posonlyargs, *node.args]
        first_with_default = len(positional) - len(node.defaults)
        for index, parameter in enumerate(positional[first_with_default:]):
            node.defaults[index] = self._definition(parameter.arg, node.defaults[index])
        for index, parameter in enumerate(node.kwonlyargs):
            default = node.kw_defaults[index]
            if default is not None:
                node.kw_defaults[index] = self._definition(parameter.arg, default)
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        node.value = self._assigned(node.targets[0], node.value)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        self.generic_visit(node)
        if node.value is not None:
            node.value = self._assigned(node.target, node.value)
        return node

    def visit_Dict(self, node: ast.Dict) -> ast.AST:
        self.generic_visit(node)
        for index, key in enumerate(node.keys):
            if _is_seed_key(key):
                node.values[index] = self._hook("stored", node.values[index])
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        places = _seed_places(node)
        self.generic_visit(node)
        if places:
            node.func = self._hook("passed", node.func, tuple(places))
        return node

    def _visit_scope(self, node: Function | ast.ClassDef) -> ast.AST:
        self._scope.append(node.name)
        self.generic_visit(node)
        self._scope.pop()
        return node

    visit_ClassDef = visit_AsyncFunctionDef = _visit_scope

    def _assigned(self, target: ast.expr, value: ast.expr) -> ast.expr:
        if isinstance(target, ast.Subscript) and _is_seed_key(target.slice):
            return self._hook("stored", value)
        # A constant at the top of a file would count as a seed of every test in it.
        if not self._scope and last_name(target) in self._only_passed_on:
            return value
        return self._definition(last_name(target), value)

    def _definition(self, name: str, value: ast.expr) -> ast.expr:
        is_integer = isinstance(value, ast.Constant) and type(value.value) is int
        if is_integer and _SEED_NAME.fullmatch(name):
            return self._hook("defined", value)
        return value

    def _hook(self, name: str, value: ast.expr, *more: Any) -> ast.expr:
        # The key has no line or column, which an edit to a number could change.
        scope = ".".join(self._scope)
        self._marks_in_scope[scope] += 1
        key = f"{scope} {self._marks_in_scope[scope]}"
        return hook_call(f"seed_literal.{name}", value, value, key, *more)


def _names_only_passed_on(module: ast.Module) -> set[str]:
    """The variables whose every use gets a hook, so their definition needs none."""
    hooked: set[ast.AST] = set()
    uses = []
    for node in ast.walk(module):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            uses.append(node)
        elif isinstance(node, ast.Dict):
            pairs = zip(node.keys, node.values)
            hooked.update(value for key, value in pairs if _is_seed_key(key))
        elif isinstance(node, ast.Call):
            is_built_in = hasattr(builtins, last_name(node.func))
            if _seed_places(node) and not is_built_in:
                hooked.update(node.args, (each.value for each in node.keywords))
    used_otherwise = {use.id for use in uses if use not in hooked}
    return {use.id for use in uses} - used_otherwise


def _seed_places(call: ast.Call) -> list[Place]:
    """The arguments of a call that are seeds."""
    function = last_name(call.func)
    if _is_our_hook(call.func) or "assert" in function.lower():
        return []
    places: list[Place] = []
    for index, argument in enumerate(call.args):
        if isinstance(argument, ast.Starred):
            break  # the positions after it are not known
        is_first_of_seeding = index == 0 and _SEEDING_FUNCTION.fullmatch(function)
        if is_first_of_seeding or _names_a_seed(argument):
            places.append((index, isinstance(argument, ast.Constant)))
    for keyword in call.keywords:
        if keyword.arg is None:
            continue
        if _SEED_NAME.fullmatch(keyword.arg) or _names_a_seed(keyword.value):
            places.append((keyword.arg, isinstance(keyword.value, ast.Constant)))
    return places


def _names_a_seed(node: ast.expr) -> bool:
    """Whether it is such as `seed`, `self.seed` or `seed + 1`."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return _names_a_seed(node.left) or _names_a_seed(node.right)
    return bool(_SEED_NAME.fullmatch(last_name(node)))


def _is_seed_key(node: ast.expr | None) -> bool:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return bool(_SEED_NAME.fullmatch(node.value))
    return False


def _is_our_hook(function: ast.expr) -> bool:
    """Whether it is a hook for assertions, or a function that such a hook wraps."""
    if isinstance(function, ast.Call):
        function = function.func
    return isinstance(function, ast.Attribute) and last_name(function.value) == ALIAS
