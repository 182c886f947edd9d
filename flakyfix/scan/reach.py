"""Which tests run each piece of test code. Where that is unsure, more tests."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from flakyfix.config.pytest_names import PytestNames
from flakyfix.scan.facts import Scope, first_part, last_part
from flakyfix.scan.program import Program

_SET_UP = re.compile(
    r"(?:async_?)?(?:set_?up|tear_?down)(?:_?(?:class|method|module|function))?",
    re.IGNORECASE,
)
_NONE: frozenset[str] = frozenset()


class Test(NamedTuple):
    id: str
    path: str
    classes: tuple[Scope, ...]  # outermost first
    function: Scope


class Edge(NamedTuple):
    target: Scope
    instance: Scope | None  # the class of `self` there
    overridden: frozenset[str] = (
        _NONE  # defaults and fields of the target that this use does not see
    )


class Reach:
    def __init__(
        self, program: Program, collected: Container[str], pytest_names: PytestNames
    ) -> None:
        """`collected` are the files that may hold tests."""
        self.program = program
        self._collected, self._pytest_names = collected, pytest_names
        self.tests: dict[str, Test] = {}
        self.scopes: dict[str, list[Scope]] = {}  # of each test
        self.readers: dict[Scope, dict[tuple[Scope, str], None]] = defaultdict(
            dict
        )  # who names it, and how
        self.fixtures: dict[tuple[Scope, str], dict[Scope, None]] = defaultdict(
            dict
        )  # what a parameter receives
        self._reached: dict[Scope, dict[str, frozenset[str]]] = defaultdict(dict)
        self._edges = cache(self._find_edges)
        self._fixture_table = cache(self._find_fixtures)
        self._module_wide = cache(self._find_module_wide)
        self._implicit = cache(self._find_implicit)
        for path in program.files:
            for test in self._collect(path, program.visible(path), ()):
                self.tests[test.id] = test
                self._follow(test)

    def tests_of(self, scope: Scope, field: str = "") -> tuple[str, ...]:
        """The tests that run `scope`, without those that override its default or field of that name."""
        return tuple(
            sorted(
                test
                for test, hidden in self._reached.get(scope, {}).items()
                if field not in hidden
            )
        )

    def edges(self, scope: Scope, instance: Scope | None) -> list[Edge]:
        return self._edges(scope, instance if scope.owner >= 0 else None)

    def _collect(
        self,
        path: str,
        names: Mapping[str, Sequence[Scope]],
        classes: tuple[Scope, ...],
    ) -> Iterator[Test]:
        if path not in self._collected:
            return
        for name, (*_, scope) in names.items():
            if scope.kind == "class":
                if scope not in classes and self._is_test_class(name, scope):
                    yield from self._collect(
                        path, self.program.all_members(scope), (*classes, scope)
                    )
            elif self._is_test_function(name, scope):
                yield Test(
                    "::".join([path, *(each.name for each in classes), name]),
                    path,
                    classes,
                    scope,
                )

    def _is_test_function(self, name: str, scope: Scope) -> bool:
        is_named = self._pytest_names.is_function(name) and not scope.fixture
        return is_named and (scope.kind == "function" or self._makes(scope))

    def _makes(self, statement: Scope) -> bool:
        """Whether `test_x = ...` may be a function: an alias, or what a factory in test code returns."""
        named = (
            self.program.resolve(statement, name, None) for name in statement.references
        )
        return any(
            scope.kind == "function"
            and (scope.inner or scope.name.lstrip("_").startswith("test"))
            for found in named
            for scope in found
        )

    def _is_test_class(self, name: str, cls: Scope) -> bool:
        return self._pytest_names.is_class(name) or any(
            "Test" in base for base in self.program.foreign_bases(cls)
        )

    def _follow(self, test: Test) -> None:
        instance = test.classes[-1] if test.classes else None
        fixtures = self._fixture_table(test.path, test.classes)
        given = {
            name
            for scope in (test.function, *test.classes)
            for name in scope.parametrized
        }
        pending = [
            Edge(test.function, instance),
            *self._implicit(test.path, test.classes),
        ]
        seen: dict[tuple[Scope, Scope | None], None] = {}
        while pending:
            scope, instance, overridden = pending.pop()
            reached = self._reached[scope]
            reached[test.id] = reached.get(test.id, overridden) & overridden
            if (scope, instance) in seen:
                continue
            seen[scope, instance] = None
            pending += self.edges(scope, instance)
            wanted = [*fixtures] if "*" in scope.requests else scope.requests
            if scope is test.function or scope.fixture:
                wanted = [
                    *wanted,
                    *(
                        p
                        for p in (*scope.parameters, *scope.keyword_only)
                        if p not in scope.defaults
                    ),
                ]
            for name in wanted:
                chain = [] if name in given else fixtures.get(name, [])
                # A fixture that asks for its own name gets the one that it hides.
                for fixture in (
                    chain[chain.index(scope) + 1 :] if scope in chain else chain
                )[:1]:
                    self.fixtures[scope, name][fixture] = None
                    pending.append(
                        Edge(
                            fixture,
                            test.classes[-1]
                            if test.classes and fixture.owner >= 0
                            else None,
                        )
                    )
        self.scopes[test.id] = list(dict.fromkeys(scope for scope, _ in seen))

    def _find_fixtures(
        self, path: str, classes: tuple[Scope, ...]
    ) -> dict[str, list[Scope]]:
        """Each fixture's definitions, the nearest first."""
        program = self.program
        homes: list[Mapping[str, Sequence[Scope]]] = [
            program.visible(each) for each in (path, *program.conftests(path))
        ]
        inherited: dict[str, list[Scope]] = {}
        if classes:
            homes = [program.members(each) for each in program.ancestry(classes[-1])]
            inherited = self._fixture_table(path, classes[:-1])
        table: dict[str, list[Scope]] = {}
        for home in homes:
            for name, (*_, scope) in home.items():
                if scope.fixture:
                    table.setdefault(
                        name if scope.fixture == scope.name else scope.fixture, []
                    ).append(scope)
        if not table:
            return inherited
        return inherited | {
            name: [*dict.fromkeys(chain + inherited.get(name, []))]
            for name, chain in table.items()
        }

    def _find_implicit(self, path: str, classes: tuple[Scope, ...]) -> list[Edge]:
        """What runs for a test without being named by it."""
        program = self.program
        instance = classes[-1] if classes else None
        found = [
            chain[0]
            for chain in self._fixture_table(path, classes).values()
            if any(f.autouse for f in chain)
        ]
        found += self._module_wide(path)
        edges = []
        for cls in classes:
            edges += [Edge(each, None) for each in program.ancestry(cls)]
            is_open = program.has_unknown_base(
                cls
            )  # such a base may read any attribute and call any method
            for name, members in program.all_members(cls).items():
                is_read_by_base = (
                    is_open
                    and not name.startswith("test")
                    and not self._is_named(cls, name, members)
                )
                prepares = (
                    is_read_by_base or _SET_UP.fullmatch(name) or name == "__init__"
                )
                if name == "pytestmark" or (prepares and cls is instance):
                    found += members
        return edges + [
            Edge(scope, instance if scope.owner >= 0 else None) for scope in found
        ]

    def _find_module_wide(self, path: str) -> list[Scope]:
        """Marks, hooks and statements that concern every test of a module."""
        program = self.program
        found = []
        for each in (path, *program.conftests(path)):
            bound = program.members(each)
            for scope in program.files[each].scopes:
                if scope.owner >= 0 or scope.fixture:
                    continue
                if scope.kind == "statement":
                    is_loose = not scope.binds and not any(
                        scope in bound.get(name, ()) for name in scope.mutates
                    )
                    has_effect = is_loose and (scope.calls or scope.numbers)
                    found += (
                        [scope] if has_effect or "pytestmark" in scope.binds else []
                    )
                elif scope.name == "pytest_generate_tests" or (
                    each == path and _SET_UP.fullmatch(scope.name)
                ):
                    found.append(scope)
        return found

    def _is_named(self, cls: Scope, name: str, members: list[Scope]) -> bool:
        """Whether this is a helper or fixture of the class's own, rather than a setting or hook for its base."""
        if members[-1].kind != "function":
            return members[-1].kind == "class"
        everything = (
            scope for each in self.program.all_members(cls).values() for scope in each
        )
        return bool(members[-1].fixture) or any(
            f"self.{name}" in scope.references for scope in everything
        )

    def _find_edges(self, scope: Scope, instance: Scope | None) -> list[Edge]:
        program = self.program
        edges = []
        for name in scope.references:
            is_own = first_part(name) in ("self", "cls", "super")
            targets = program.resolve(scope, name, instance)
            if name in ("self", "cls") and (cls := instance or program.owner(scope)):
                everything = program.all_members(cls).items()
                edges += [
                    Edge(s, instance)
                    for key, each in everything
                    if not key.startswith("test")
                    for s in each
                ]
            for target in targets:
                if target is scope and target.kind == "statement":
                    continue
                self.readers[target][scope, name] = None
                overridden = self._overridden(scope, name, target)
                if target.kind == "class":
                    edges += self._into_class(scope, name, target)
                edges.append(Edge(target, instance if is_own else None, overridden))
        return edges

    def _into_class(self, scope: Scope, name: str, cls: Scope) -> Iterator[Edge]:
        """Whoever has a class may use all of it."""
        members = self.program.all_members(cls)
        fields = [
            key for key, (*_, member) in members.items() if member.kind == "statement"
        ]
        for key, found in members.items():
            for member in found:
                if key == "__init__":
                    yield Edge(
                        member, cls, supplied(scope, name, member.parameters[1:])
                    )
                elif member.kind == "statement" and "__init__" not in members:
                    yield Edge(member, cls, supplied(scope, name, fields))
                elif not key.startswith("test") or key in scope.fields_read:
                    yield Edge(member, cls)

    def _overridden(self, scope: Scope, name: str, target: Scope) -> frozenset[str]:
        if target.kind == "function":
            return supplied(scope, name, positional_parameters(target, name))
        # `config = replace(CONFIG, steps=5)` or `config = copy(CONFIG); config.steps = 5`
        slots = scope.uses.get(name, [])
        copies = {name}
        copies.update(slot.label for slot in slots if slot.role == "assignment")
        copies.update(
            scope.calls[slot.call].target for slot in slots if slot.role == "positional"
        )
        copies.update(
            call.target
            for call in scope.calls
            if call.callee == name and last_part(name) == "copy"
        )
        if name.endswith((".copy", ".update", "._replace", ".replace")):
            copies.add(name.rpartition(".")[0])
        if sum(slot.role != "target" for slot in slots) > 1:
            return _NONE
        return frozenset(
            field for variable, field in scope.overrides if variable in copies
        ) - {*scope.fields_read}


def positional_parameters(function: Scope, callee: str) -> list[str]:
    """The parameters that a call's positional arguments fill."""
    if function.owner < 0 or "staticmethod" in function.decorators:
        return function.parameters
    receiver = callee.rpartition(".")[0]
    is_unbound = last_part(receiver)[:1].isupper() and not receiver.endswith("()")
    return function.parameters[not is_unbound or "classmethod" in function.decorators :]


def supplied(scope: Scope, name: str, parameters: Sequence[str]) -> frozenset[str]:
    """The parameters that every use of `name` in `scope` gives a value."""
    calls = [call for call in scope.calls if call.callee == name]
    if len(calls) < scope.references[name]:
        return _NONE  # it is also passed around, and we cannot see those calls
    return frozenset.intersection(
        *(
            frozenset((*parameters[: call.positionals], *call.keywords))
            for call in calls
        )
    )
