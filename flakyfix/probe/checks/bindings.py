"""Finds where the names of a function or module of test code get their values."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ..rewriting import FUNCTIONS, last_name
from . import roles
from .terms import IN_ALL, IN_ANY, NEGATED, WHOLE, Position, within

_SCOPES = (*FUNCTIONS, ast.ClassDef)
_UPDATES = {ast.BitAnd: IN_ALL, ast.Mult: IN_ALL, ast.BitOr: IN_ANY, ast.Add: WHOLE}
_COLLECTING_METHODS = ("append", "extend", "add")


@dataclass(frozen=True)
class Store:
    """One expression whose value goes into a name."""

    holder: ast.AST  # the node that has `value` as a child
    value: ast.expr
    # How the value is joined with what the name held. None if it replaces that.
    join: Position | None = None
    negated: bool = False  # as the test of `if error > limit: ok = False` is

    @property
    def position(self) -> Position:
        """Of `value`, in the condition that the name holds afterwards."""
        if self.negated:
            return within(self.join or WHOLE, NEGATED)
        return self.join or WHOLE


@dataclass(frozen=True)
class Branch:
    """One side of an `if`."""

    statement: ast.If
    taken: bool  # False for the `else`

    def as_store(self, truth: bool) -> Store:
        """`if c: ok = False` is `ok &= not c`, and `if c: ok = True` is `ok |= c`."""
        join = IN_ANY if truth else IN_ALL
        return Store(self.statement, self.statement.test, join, truth != self.taken)


class Bindings:
    """The names of one scope. It is made before any of that scope is rewritten."""

    def __init__(self, node: ast.AST, outer: Bindings | None = None) -> None:
        self.node = node
        self.outer = outer
        # By name, every expression that bears on its value.
        self.sources: dict[str, list[ast.expr]] = defaultdict(list)
        self.functions: dict[str, Bindings] = {}
        self.inner: dict[ast.AST, Bindings] = {}
        self.returns: list[Store] = []
        self.returns_are_followed = True
        self._stores: dict[str, list[Store]] = defaultdict(list)
        # Names that also get values in a way that is not followed.
        self._unfollowed: set[str] = set()
        self._changed_by_inner_scopes: set[str] = set()
        self._initial_truths: dict[str, bool] = {}
        self._is_recursive = False
        self._read(node, (), None)

    def stores(self, name: str) -> list[Store]:
        """Every store into a name, or nothing if one of them cannot be followed."""
        if name in self._unfollowed or name in self._changed_by_inner_scopes:
            return []
        # The hooks keep one origin for each name, which recursion would overwrite.
        if self._is_recursive:
            return []
        stores = self._stores.get(name, [])
        # Otherwise the origin of an earlier call would never be dropped.
        if all(store.join is not None for store in stores):
            return []
        return stores

    def owner_of(self, name: str) -> Bindings | None:
        """The nearest scope that binds a name."""
        if name in self.sources or name in self._unfollowed or name in self.functions:
            return self
        return self.outer.owner_of(name) if self.outer else None

    def is_given(self, name: str) -> bool:
        """Whether the name is a parameter, a loop variable or the like."""
        return name in self._unfollowed

    def _read(
        self, node: ast.AST, branches: tuple[Branch, ...], direct: Branch | None
    ) -> None:
        """`direct` is the last of `branches`, if the node stands right in it."""
        if isinstance(node, _SCOPES) and node is not self.node:
            self._read_inner_scope(node)
            return
        if isinstance(node, ast.If):
            self._read(node.test, branches, None)
            for taken, block in ((True, node.body), (False, node.orelse)):
                branch = Branch(node, taken)
                for statement in block:
                    self._read(statement, (*branches, branch), branch)
            return
        if isinstance(node, ast.Return) and node.value is not None:
            self._read_return(node, node.value, branches, direct)
        followed = self._read_store(node, branches, direct)
        self._read_other_binding(node)
        for child in ast.iter_child_nodes(node):
            if child is not followed:
                self._read(child, branches, None)

    def _read_inner_scope(self, node: ast.AST) -> None:
        # A method does not see the names of its class.
        outer = self.outer if isinstance(self.node, ast.ClassDef) else self
        inner = self.inner[node] = Bindings(node, outer)
        if isinstance(node, ast.FunctionDef):
            self.functions[node.name] = inner
        self._changed_by_inner_scopes.update(inner._foreign_names())

    def _foreign_names(self) -> set[str]:
        """The names of outer scopes that this one, or one inside it, changes."""
        names = {name for name in self._stores if not self._is_assigned(name)}
        return names | self._changed_by_inner_scopes

    def _is_assigned(self, name: str) -> bool:
        return any(store.join is None for store in self._stores[name])

    def _read_return(
        self,
        node: ast.Return,
        value: ast.expr,
        branches: tuple[Branch, ...],
        direct: Branch | None,
    ) -> None:
        self.returns.append(Store(node, value))
        truth = roles.truth_literal(value)
        if truth is None or node is getattr(self.node, "body", [None])[-1]:
            return
        if direct is None or _any_bounded(branches[:-1]):
            self.returns_are_followed = False
        else:
            self._add(self.returns, direct.as_store(truth))

    def _read_store(
        self, node: ast.AST, branches: tuple[Branch, ...], direct: Branch | None
    ) -> ast.AST | None:
        """Returns the target, if the node is a store that is followed."""
        found = _store_in(node)
        if found is None:
            return None
        target, store = found
        name = target.id
        truth = roles.truth_literal(store.value)
        self.sources[name].append(store.value)
        if store.join is not None or truth is not None:
            self.sources[name].extend(branch.statement.test for branch in branches)
        if truth is None:
            self._stores[name].append(store)
        elif store.join is not None or _any_bounded(branches[:-1]):
            self._unfollowed.add(name)
        elif direct is not None:
            self._add(self._stores[name], direct.as_store(truth))
        elif self._initial_truths.setdefault(name, truth) == truth:
            self._stores[name].append(store)
        else:
            # As in an `except`, or after a `continue`: we do not see what decides.
            self._unfollowed.add(name)
        return target

    @staticmethod
    def _add(stores: list[Store], new: Store) -> None:
        """Adds the test of an `if`. If both branches store, the test is the value."""
        for index, old in enumerate(stores):
            if old.holder is new.holder:
                if old.join != new.join and old.negated == new.negated:
                    stores[index] = Store(new.holder, new.value, None, new.negated)
                return
        stores.append(new)

    def _read_other_binding(self, node: ast.AST) -> None:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            self._unfollowed.add(node.id)
        elif isinstance(node, ast.arg):
            self._unfollowed.add(node.arg)
        elif isinstance(node, (ast.Global, ast.Nonlocal)):
            self._unfollowed.update(node.names)
            self._changed_by_inner_scopes.update(node.names)
        elif isinstance(node, ast.Assign) and _store_in(node) is None:
            for name in _assigned_names(node):
                self.sources[name].append(node.value)
        elif isinstance(node, ast.Call):
            own_name = getattr(self.node, "name", None)
            self._is_recursive |= last_name(node.func) == own_name


def _any_bounded(branches: tuple[Branch, ...]) -> bool:
    return roles.holds_ordering(*(branch.statement.test for branch in branches))


def _assigned_names(node: ast.Assign) -> Iterator[str]:
    for target in node.targets:
        for inner in ast.walk(target):
            if isinstance(inner, ast.Name) and inner.id not in ("_", "self"):
                yield inner.id


def _store_in(node: ast.AST) -> tuple[ast.Name, Store] | None:
    """Recognises `x = v`, `x &= v`, `x[i] = v` and `x.append(v)`."""
    target: ast.expr
    if isinstance(node, ast.Assign) and len(node.targets) == 1:
        target, store = node.targets[0], Store(node, node.value)
    elif isinstance(node, ast.AnnAssign) and node.value is not None:
        target, store = node.target, Store(node, node.value)
    elif isinstance(node, ast.AugAssign) and type(node.op) in _UPDATES:
        target, store = node.target, Store(node, node.value, _UPDATES[type(node.op)])
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        if node.func.attr not in _COLLECTING_METHODS or len(node.args) != 1:
            return None
        if isinstance(node.args[0], ast.Starred):
            return None
        target, store = node.func.value, Store(node, node.args[0], WHOLE)
    else:
        return None
    if isinstance(target, ast.Subscript):
        target, store = target.value, Store(node, store.value, store.join or WHOLE)
    if isinstance(target, ast.Name):
        return target, store
    return None
