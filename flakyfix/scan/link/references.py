"""Which scopes each scope names, and which of their defaults it overrides."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from flakyfix.scan.facts import Role, Scope, first_part, last_part
from flakyfix.scan.link.program import Program

_NOTHING: frozenset[str] = frozenset()
_COPYING_METHODS = (".copy", ".update", "._replace", ".replace")


class Edge(NamedTuple):
    """A reason for `target` to run."""

    target: Scope
    instance: Scope | None  # the class of `self` there
    # The defaults and fields of the target that this use does not see.
    overridden: frozenset[str] = _NOTHING


class References:
    """The graph of names. It is built as far as `edges` is asked."""

    def __init__(self, program: Program) -> None:
        self._program = program
        # Who names each scope, and how. The inner dict serves as an ordered set.
        self._readers: dict[Scope, dict[tuple[Scope, str], None]] = defaultdict(dict)
        self._edges = cache(self._find_edges)

    def edges(self, scope: Scope, instance: Scope | None) -> list[Edge]:
        if not scope.is_member:
            instance = None  # it makes no difference, so share one cache entry
        return self._edges(scope, instance)

    def readers(self, scope: Scope) -> list[tuple[Scope, str]]:
        """Each scope that some test runs and that names `scope`, with that name."""
        return list(self._readers.get(scope, ()))

    def _find_edges(self, scope: Scope, instance: Scope | None) -> list[Edge]:
        edges: list[Edge] = []
        for name in scope.references:
            if name in ("self", "cls"):
                edges += self._through_self(scope, instance)
            for target in self._program.resolve(scope, name, instance):
                if target is scope and target.is_statement:
                    continue
                self._readers[target][scope, name] = None
                if target.is_class:
                    edges += self._into_class(scope, name, target)
                overridden = _overridden(scope, name, target)
                if first_part(name) in ("self", "cls", "super"):
                    edges.append(Edge(target, instance, overridden))
                else:
                    edges.append(Edge(target, None, overridden))
        return edges

    def _through_self(self, scope: Scope, instance: Scope | None) -> Iterator[Edge]:
        """Whoever is handed `self` may use any member but the tests."""
        cls = instance or self._program.owner(scope)
        if cls is None:
            return
        for name, members in self._program.all_members(cls).items():
            if not name.startswith("test"):
                yield from (Edge(member, instance) for member in members)

    def _into_class(self, scope: Scope, name: str, cls: Scope) -> Iterator[Edge]:
        """Whoever has a class may use all of it."""
        members = self._program.all_members(cls)
        # Without `__init__`, the arguments fill the fields, as in a dataclass.
        is_record = "__init__" not in members
        fields = [key for key, found in members.items() if found[-1].is_statement]
        for key, definitions in members.items():
            for member in definitions:
                if key == "__init__":
                    yield Edge(
                        member, cls, _supplied(scope, name, member.parameters[1:])
                    )
                elif is_record and member.is_statement:
                    yield Edge(member, cls, _supplied(scope, name, fields))
                elif not key.startswith("test") or key in scope.fields_read:
                    yield Edge(member, cls)


def positional_parameters(function: Scope, callee: str) -> list[str]:
    """The parameters that a call's positional arguments fill."""
    if not function.is_member or "staticmethod" in function.decorators:
        return function.parameters
    receiver, _, _ = callee.rpartition(".")
    is_on_class = last_part(receiver)[:1].isupper() and not receiver.endswith("()")
    if is_on_class and "classmethod" not in function.decorators:
        return function.parameters  # `Base.method(self, ...)`
    return function.parameters[1:]


def _overridden(scope: Scope, name: str, target: Scope) -> frozenset[str]:
    if target.is_function:
        return _supplied(scope, name, positional_parameters(target, name))
    return _replaced_fields(scope, name)


def _supplied(scope: Scope, name: str, parameters: Sequence[str]) -> frozenset[str]:
    """The parameters that every use of `name` in `scope` gives a value."""
    calls = [call for call in scope.calls if call.callee == name]
    if len(calls) < scope.references[name]:
        return _NOTHING  # it is also passed around, and those calls cannot be seen
    given = [
        frozenset([*parameters[: call.positionals], *call.keywords]) for call in calls
    ]
    return frozenset.intersection(*given)


def _replaced_fields(scope: Scope, name: str) -> frozenset[str]:
    """The fields of the value `name` that `scope` sets anew, and never reads.

    As in `replace(CONFIG, steps=5)`, or `config = copy(CONFIG); config.steps = 5`.
    """
    slots = scope.uses.get(name, [])
    reads = [slot for slot in slots if slot.role is not Role.TARGET]
    if not scope.overrides or len(reads) > 1:
        return _NOTHING
    copies = {name}
    for slot in reads:
        if slot.role is Role.ASSIGNMENT:
            copies.add(slot.label)
        elif slot.role is Role.POSITIONAL:
            copies.add(scope.calls[slot.call].target)
    if last_part(name) == "copy":
        copies.update(call.target for call in scope.calls if call.callee == name)
    if name.endswith(_COPYING_METHODS):
        copies.add(name.rpartition(".")[0])
    replaced = {field for variable, field in scope.overrides if variable in copies}
    return frozenset(replaced.difference(scope.fields_read))
