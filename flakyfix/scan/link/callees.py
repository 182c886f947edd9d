"""What a call may run, and so what its positional arguments are named."""

from collections import Counter
from collections.abc import Iterator
from functools import cache

from flakyfix.scan.facts import (
    BINDING_ROLES,
    TABLE_ROLES,
    Role,
    Scope,
    Slot,
    first_part,
    last_part,
)
from flakyfix.scan.link.library import Library, Signature
from flakyfix.scan.link.reach import Reach
from flakyfix.scan.link.references import positional_parameters
from flakyfix.scan.names import Names, known_parameters

# A name often has several definitions. One odd one in four does not outvote the rest.
_MIN_AGREEMENT = 0.75
# Methods of their objects are not those of the same name in the library under test.
_FOREIGN_PACKAGES = ("numpy", "scipy", "torch")

_Parameters = list[str]  # the names of those that take a position


class Callees:
    """Looks in the test code, then in the library, then among well-known calls."""

    def __init__(self, reach: Reach, library: Library, names: Names) -> None:
        self._program = reach.program
        self._reach = reach
        self._library = library
        self._names = names
        self._signatures = cache(self._find_signatures)
        self.parameter = cache(self._find_parameter)

    def functions(self, scope: Scope, callee: str) -> list[Scope]:
        """The functions in test code that a call in `scope` may run."""
        program = self._program
        targets: list[Scope] = []
        if callee in scope.references:
            targets += program.resolve(scope, callee)
        receiver, _, method = callee.rpartition(".")
        if receiver and not targets:
            for maker in _makers(scope, receiver):
                for cls in program.lookup(scope.path, maker):
                    if cls.is_class:
                        targets += program.member(program.ancestry(cls), method)
        for cls in [target for target in targets if target.is_class]:
            targets += program.member(program.ancestry(cls), "__init__")
        return [target for target in targets if target.is_function]

    def library_defaults(
        self, scope: Scope, callee: str, positionals: int
    ) -> dict[str, int]:
        """The whole defaults that so many positional arguments leave open.

        Where the call may mean several definitions, the least of those that all have.
        """
        if not self._library.defines(last_part(self._program.origin(scope, callee))):
            return {}  # as for most calls, and much quicker to see
        signatures = self._library_signatures(scope, callee)
        if (
            not signatures
            or not signatures[0].defaults
            or self.functions(scope, callee)
        ):
            return {}
        passed = {name for each in signatures for name in each.positional[:positionals]}
        return {
            name: min(each.defaults[name] for each in signatures)
            for name in signatures[0].defaults
            if name not in passed and all(name in each.defaults for each in signatures)
        }

    def _find_parameter(self, scope: Scope, callee: str, position: int) -> str:
        """The name of a positional argument, if the definitions agree on its kind."""
        signatures = self._signatures(scope, callee)
        names = [each[position] for each in signatures if position < len(each)]
        if not names:
            return ""
        kinds = [self._names.meaning(name).kind for name in names]
        [(commonest, votes)] = Counter(kinds).most_common(1)
        if votes < _MIN_AGREEMENT * len(names):
            return ""
        return names[kinds.index(commonest)]

    def _find_signatures(self, scope: Scope, callee: str) -> list[_Parameters]:
        if callee in scope.inner:
            return [scope.inner[callee]]
        functions = self.functions(scope, callee)
        if functions:
            return [_signature(function, callee) for function in functions]
        for cls in self._program.lookup(scope.path, callee):
            if cls.is_class:  # without `__init__`: a dataclass or a named tuple
                members = self._program.all_members(cls).items()
                return [[name for name, found in members if found[0].is_statement]]
        signatures = []
        for home, name in list(self._aliases(scope, callee)) or [(scope, callee)]:
            signatures += self._outside_signatures(home, name)
        return signatures

    def _outside_signatures(self, scope: Scope, callee: str) -> list[_Parameters]:
        signatures = self._library_signatures(scope, callee)
        found = [each.positional for each in signatures if each.positional]
        return found or [known_parameters(self._program.origin(scope, callee))]

    def _library_signatures(self, scope: Scope, callee: str) -> list[Signature]:
        facts = self._program.files[scope.path]
        signatures = self._library.signatures
        origin = self._program.origin(scope, callee)
        receiver, _, verb = origin.rpartition(".")
        if self._is_imported(scope, callee):
            if not origin.startswith(".") and not self._library.holds(
                first_part(origin)
            ):
                return []
            functions = signatures(verb, is_method=False)
            return functions or signatures(
                verb, is_method=True, owner=last_part(receiver)
            )
        if receiver:
            return self._method_signatures(scope, callee, verb)
        if facts.star_imports:
            return signatures(verb, is_method=False)
        return []

    def _method_signatures(
        self, scope: Scope, callee: str, verb: str
    ) -> list[Signature]:
        """For a call on an object, whose class is known if it is made in `scope`."""
        receiver, _, _ = callee.rpartition(".")
        makers = _makers(scope, receiver)
        maker = self._program.origin(scope, makers[0]) if makers else ""
        if "." in maker and first_part(maker) in _FOREIGN_PACKAGES:
            return []
        return self._library.signatures(verb, is_method=True, owner=last_part(maker))

    def _is_imported(self, scope: Scope, callee: str) -> bool:
        if "()" in callee:
            return False
        imports = self._program.files[scope.path].imports
        head = first_part(callee)
        return head in imports or any(name.startswith(f"{head}.") for name in imports)

    def _aliases(self, scope: Scope, variable: str) -> Iterator[tuple[Scope, str]]:
        """What a called local may stand for, such as a class from a fixture."""
        if variable in scope.references or "." in variable:
            return
        for home in (scope, *self._reach.fixtures.get((scope, variable), ())):
            for name, slots in home.uses.items():
                if name not in home.references:
                    continue
                for slot in slots:
                    is_given = slot.role in BINDING_ROLES or slot.role is Role.RETURN
                    if is_given and _given_to(slot) in (variable, home.name):
                        yield home, name


def column_of(slot: Slot) -> tuple[str, int]:
    """The name of a value in a table, and how many lists enclose such a value there."""
    names = slot.label.split(",")
    if len(names) == 1:  # a plain list of values
        depth, index = 1, 0
    elif len(slot.path) > 1:  # a list of rows
        depth, index = 2, slot.path[1]
    else:
        return "", 2
    if len(slot.path) < depth or index >= len(names):
        return "", depth
    return names[index], depth


def _given_to(slot: Slot) -> str:
    if slot.role in TABLE_ROLES:
        name, _ = column_of(slot)
        return name
    return slot.label


def _makers(scope: Scope, receiver: str) -> list[str]:
    """The callees whose result `receiver` may be."""
    if receiver.endswith("()"):
        return [receiver.removesuffix("()")]
    return [call.callee for call in scope.calls if call.target == receiver]


def _signature(function: Scope, callee: str) -> _Parameters:
    if function.name == "__init__":
        return function.parameters[1:]
    return positional_parameters(function, callee)
