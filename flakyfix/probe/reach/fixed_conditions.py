"""Evaluates expressions that a case's parameters decide, alike on every machine."""

from __future__ import annotations

import ast
import builtins
import enum
import operator
from collections.abc import Collection, Mapping
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any, Callable

from ..rewriting import COMPARISONS

# A global number, string or boolean is left out, as it may say what is installed.
_IDENTITIES = (type, FunctionType, enum.Enum)
# None is left out too: it often stands for a package that is missing here.
_PLAIN = (bool, int, float, str)
_COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], object]] = {
    **COMPARISONS,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, group: item in group,
    ast.NotIn: lambda item, group: item not in group,
}


class Undecided(Exception):
    """The value hangs on more than the parameters."""


class Names:
    """`parameters` keep their values throughout. Other `local` names are unknown."""

    def __init__(
        self,
        parameters: Mapping[str, object],
        local: Collection[str],
        module: Mapping[str, object],
    ) -> None:
        self._parameters = parameters
        self._local = local
        self._module = module

    def truth(self, node: ast.expr) -> bool | None:
        """None if it is undecided."""
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            inner = self.truth(node.operand)
            return None if inner is None else not inner
        if isinstance(node, ast.BoolOp):
            deciding = isinstance(node.op, ast.Or)
            truths = [self.truth(value) for value in node.values]
            if deciding in truths:
                return deciding
            return None if None in truths else not deciding
        try:
            return bool(self.value(node))
        except (Undecided, TypeError):
            return None

    def value(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, (ast.Tuple, ast.List, ast.Set)):
            return tuple(map(self.value, node.elts))
        if isinstance(node, ast.Compare) and len(node.ops) == 1:
            compare = _COMPARISONS[type(node.ops[0])]
            return compare(self.value(node.left), self.value(node.comparators[0]))
        if isinstance(node, ast.Call):
            return self._is_instance(node)
        if isinstance(node, ast.Name) and node.id in self._parameters:
            parameter = self._parameters[node.id]
            if type(parameter) in _PLAIN or isinstance(parameter, _IDENTITIES):
                return parameter
        found = self.named(node)
        if isinstance(found, _IDENTITIES):
            return found
        raise Undecided

    def named(self, node: ast.expr) -> object:
        """What a global name or a dotted one stands for. None for anything else."""
        if isinstance(node, ast.Name) and node.id not in self._local:
            return self._module.get(node.id, getattr(builtins, node.id, None))
        if isinstance(node, ast.Attribute):
            owner = self.named(node.value)
            if isinstance(owner, (ModuleType, type)):
                with suppress(Exception):  # a lazy module may fail to import
                    return getattr(owner, node.attr)
        return None

    def _is_instance(self, call: ast.Call) -> bool:
        if self.named(call.func) is isinstance and len(call.args) == 2:
            subject, classes = call.args
            if isinstance(subject, ast.Name):
                parameter = self._parameters.get(subject.id)
                if parameter is not None:
                    return isinstance(parameter, self.value(classes))
        raise Undecided
