"""Follows a value through variables, parameters and fixtures, and names each place that it comes to."""

from collections import Counter, deque
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from flakyfix.scan.facts import Call, Flag, Scope, Slot, first_part, last_part
from flakyfix.scan.library import Library
from flakyfix.scan.names import Names, known_parameters
from flakyfix.scan.program import Program
from flakyfix.scan.reach import Reach, positional_parameters

_MAX_STOPS = 200


class Stop(NamedTuple):
    """A place that a value comes to."""

    scope: Scope
    slot: Slot
    name: str  # what it is called there, if anything
    is_nested: bool  # it is only an item of what has that name

    @property
    def call(self) -> Call | None:
        return (
            self.scope.calls[self.slot.call]
            if self.slot.call >= 0 and self.slot.role != "loop"
            else None
        )

    @property
    def verb(self) -> str:
        return last_part(call.callee) if (call := self.call) else ""


class Flow:
    def __init__(
        self, program: Program, reach: Reach, library: Library, names: Names
    ) -> None:
        self._program = program
        self._reach = reach
        self._library = library
        self._names = names
        self._signatures = cache(self._find_signatures)
        self._parameter = cache(self._find_parameter)
        self._receivers: dict[Scope, list[tuple[Scope, str]]] = {}
        for (scope, name), fixtures in reach.fixtures.items():
            for fixture in fixtures:
                self._receivers.setdefault(fixture, []).append((scope, name))

    def stop(self, scope: Scope, slot: Slot) -> Stop:
        name, depth = slot.label, 0
        if slot.role == "positional":
            name = self._parameter(scope, scope.calls[slot.call].callee, slot.position)
        elif slot.role in ("table", "parametrize"):
            columns = slot.label.split(",")
            depth = 2 if len(columns) > 1 else 1
            column = slot.path[1] if len(columns) > 1 and len(slot.path) > 1 else 0
            name = (
                columns[column]
                if column < len(columns) and len(slot.path) >= depth
                else ""
            )
        elif slot.role not in (
            "keyword",
            "assignment",
            "default",
            "entry",
            "option",
            "return",
            "bound",
        ):
            name = ""
        return Stop(scope, slot, name, len(slot.path) > depth)

    def follow(self, start: Stop) -> list[Stop]:
        """`start`, then everywhere that its value goes, the nearest first."""
        stops = [start]
        seen: set[tuple[Scope, str]] = set()
        pending = deque(stops)
        while pending and len(stops) < _MAX_STOPS:
            stop = pending.popleft()
            if stop.slot.flags & Flag.ARITHMETIC:
                continue
            for scope, variable in self._holders(stop):
                if (scope, variable) in seen:
                    continue
                seen.add((scope, variable))
                for slot in scope.uses.get(variable, ()):
                    if stop.is_nested and stop.slot.role in (
                        "assignment",
                        "parametrize",
                        "table",
                    ):
                        inside = (
                            stop.slot.path
                            if stop.slot.role == "assignment"
                            else stop.slot.path[-1:]
                        )
                        slot = slot._replace(
                            path=(*slot.path, *inside), width=stop.slot.width
                        )
                    elif stop.is_nested:
                        continue
                    stops.append(self.stop(scope, slot))
                    pending.append(stops[-1])
        return stops

    def origin(self, scope: Scope, callee: str) -> str:
        """A callee with its import spelled out: `numpy.random.rand` for `np.random.rand`."""
        head, dot, rest = callee.partition(".")
        origins = self._program.files[scope.path].imports.get(head)
        return origins[0] + dot + rest if origins else callee

    def _holders(self, stop: Stop) -> Iterator[tuple[Scope, str]]:
        """The variables that hold the value next."""
        scope, slot, name, _ = stop
        if not name:
            return
        if slot.role == "assignment" and name.startswith(("self.", "cls.")):
            attribute = f"self.{last_part(name)}"
            owner = self._program.owner(scope)
            members = self._program.all_members(owner).values() if owner else ()
            yield from ((member, attribute) for found in members for member in found)
        elif slot.role == "assignment" and scope.kind == "statement":
            yield from (
                (reader, alias)
                for reader, alias in self._reach.readers.get(scope, ())
                if _means(alias, scope, name)
            )
        elif slot.role == "return" or (slot.role == "parametrize" and scope.fixture):
            yield from self._receivers.get(scope, ())
        elif slot.role == "parametrize" and scope.kind == "class":
            yield from (
                (member, name)
                for found in self._program.members(scope).values()
                for member in found
            )
        elif slot.role in ("assignment", "default", "parametrize", "table"):
            yield scope, name
        elif call := stop.call:
            if call.callee in scope.inner:
                yield scope, name
            yield from (
                (function, name) for function in self._functions(scope, call.callee)
            )

    def _functions(self, scope: Scope, callee: str) -> list[Scope]:
        """The functions in test code that a call may run."""
        program = self._program
        receiver, _, method = callee.rpartition(".")
        targets = (
            list(program.resolve(scope, callee, None))
            if callee in scope.references
            else []
        )
        if receiver and not targets:
            makers = [
                found
                for maker in self._makers(scope, receiver)
                for found in program.lookup(scope.path, maker)
            ]
            classes = [maker for maker in makers if maker.kind == "class"]
            targets = [
                member
                for cls in classes
                for member in program.member(program.ancestry(cls), method)
            ]
        for cls in [target for target in targets if target.kind == "class"]:
            targets += program.member(program.ancestry(cls), "__init__")
        return [target for target in targets if target.kind == "function"]

    def _makers(self, scope: Scope, receiver: str) -> list[str]:
        if receiver.endswith("()"):
            return [receiver.removesuffix("()")]
        return [call.callee for call in scope.calls if call.target == receiver]

    def _find_parameter(self, scope: Scope, callee: str, position: int) -> str:
        """The name of a positional argument, if the callee's possible definitions agree on what it is."""
        names = [
            names[position]
            for names in self._signatures(scope, callee)
            if position < len(names)
        ]
        kinds = Counter(self._names.meaning(name).kind for name in names)
        if not names or kinds.most_common(1)[0][1] < 0.75 * len(names):
            return ""
        return next(
            name
            for name in names
            if self._names.meaning(name).kind == kinds.most_common(1)[0][0]
        )

    def _find_signatures(self, scope: Scope, callee: str) -> list[list[str]]:
        if callee in scope.inner:
            return [scope.inner[callee]]
        if functions := self._functions(scope, callee):
            return [
                each.parameters[1:]
                if each.name == "__init__"
                else positional_parameters(each, callee)
                for each in functions
            ]
        for cls in self._program.lookup(scope.path, callee):
            if cls.kind == "class":  # a dataclass or a named tuple
                return [
                    [
                        name
                        for name, found in self._program.all_members(cls).items()
                        if found[0].kind == "statement"
                    ]
                ]
        if aliases := list(self._aliases(scope, callee)):
            return [
                names for home, alias in aliases for names in self._outside(home, alias)
            ]
        return self._outside(scope, callee)

    def _outside(self, scope: Scope, callee: str) -> list[list[str]]:
        """Signatures from the library under test, else from the table of well-known calls."""
        imports = self._program.files[scope.path].imports
        origin = self.origin(scope, callee)
        receiver, _, verb = origin.rpartition(".")
        head = first_part(callee)
        is_imported = "()" not in callee and (
            head in imports or any(name.startswith(f"{head}.") for name in imports)
        )
        found = []
        if is_imported and (
            origin.startswith(".") or self._library.holds(first_part(origin))
        ):
            found = self._library.signatures(verb, False) or self._library.signatures(
                verb, True, last_part(receiver)
            )
        elif receiver and not is_imported:
            makers = [
                self.origin(scope, maker)
                for maker in self._makers(scope, callee.rpartition(".")[0])
            ]
            is_foreign = (
                bool(makers)
                and "." in makers[0]
                and first_part(makers[0]) in ("numpy", "scipy", "torch")
            )
            if not is_foreign:
                found = self._library.signatures(
                    verb, True, last_part(makers[0]) if makers else ""
                )
        elif not receiver and self._program.files[scope.path].star_imports:
            found = self._library.signatures(verb, False)
        return [names for names in found if names] or [known_parameters(origin)]

    def _aliases(self, scope: Scope, name: str) -> Iterator[tuple[Scope, str]]:
        """What a local variable or parameter that is called may stand for, such as the class that a fixture returns."""
        if name in scope.references or "." in name:
            return
        for home in (scope, *self._reach.fixtures.get((scope, name), ())):
            for alias, slots in home.uses.items():
                for slot in slots:
                    is_given = slot.role in (
                        "assignment",
                        "default",
                        "parametrize",
                        "table",
                        "return",
                    )
                    if (
                        is_given
                        and alias in home.references
                        and self.stop(home, slot).name in (name, home.name)
                    ):
                        yield home, alias


def _means(alias: str, statement: Scope, name: str) -> bool:
    """Whether a name that leads to `statement` means its target `name`, and not another or an attribute."""
    return last_part(alias) == name or (len(statement.binds) == 1 and "." not in alias)
