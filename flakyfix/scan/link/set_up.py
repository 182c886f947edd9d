"""What pytest and unittest run for a test: fixtures, set-up methods, marks, hooks."""

import re
from collections.abc import Mapping, Sequence
from functools import cache

from flakyfix.scan.facts import Scope
from flakyfix.scan.link.program import Program
from flakyfix.scan.link.references import Edge

# Each fixture's definitions, the nearest first.
Fixtures = dict[str, list[Scope]]

_SET_UP = re.compile(
    r"(?:async_?)?(?:set_?up|tear_?down)(?:_?(?:class|method|module|function))?",
    re.IGNORECASE,
)


class SetUp:
    """Answers for a place: a module's path, and the classes around a test there."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self.fixtures = cache(self._find_fixtures)
        self.implicit = cache(self._find_implicit)
        self._module_wide = cache(self._find_module_wide)

    def _find_fixtures(self, path: str, classes: tuple[Scope, ...]) -> Fixtures:
        """The fixtures that a test can ask for."""
        program = self._program
        namespaces: list[Mapping[str, Sequence[Scope]]]
        if classes:
            namespaces = [program.members(cls) for cls in program.ancestry(classes[-1])]
            outer = self.fixtures(path, classes[:-1])
        else:
            modules = (path, *program.conftests(path))
            namespaces = [program.visible(module) for module in modules]
            outer = {}
        own = _fixtures_in(namespaces)
        if not own:
            return outer
        merged = dict(outer)
        for name, definitions in own.items():
            merged[name] = list(dict.fromkeys(definitions + outer.get(name, [])))
        return merged

    def _find_implicit(self, path: str, classes: tuple[Scope, ...]) -> list[Edge]:
        """What runs for a test without being named by it."""
        scopes = []
        for definitions in self.fixtures(path, classes).values():
            if any(fixture.autouse for fixture in definitions):
                scopes.append(definitions[0])
        scopes += self._module_wide(path)
        edges = []
        for cls in classes:
            edges += [Edge(header, None) for header in self._program.ancestry(cls)]
            for name, members in self._program.all_members(cls).items():
                is_set_up = cls is classes[-1] and self._is_set_up(cls, name, members)
                if is_set_up or name == "pytestmark":
                    scopes += members
        return edges + [edge_to(scope, classes) for scope in scopes]

    def _is_set_up(self, cls: Scope, name: str, members: list[Scope]) -> bool:
        """Whether the test framework, or a base class, uses this member."""
        if name == "__init__" or _SET_UP.fullmatch(name):
            return True
        if name.startswith("test") or not self._program.has_unknown_base(cls):
            return False
        # Such a base may read any attribute and call any method. But it will not know
        # of the class's own fixtures, helpers and inner classes.
        member = members[-1]
        if not member.is_function:
            return not member.is_class
        return not member.fixture and not self._is_called_by_class(cls, name)

    def _is_called_by_class(self, cls: Scope, name: str) -> bool:
        for members in self._program.all_members(cls).values():
            if any(f"self.{name}" in member.references for member in members):
                return True
        return False

    def _find_module_wide(self, path: str) -> list[Scope]:
        """Marks, hooks and statements that concern every test of a module."""
        found = []
        for module in (path, *self._program.conftests(path)):
            for scope in self._program.files[module].scopes:
                if scope.is_member or scope.fixture:
                    continue
                is_set_up = module == path and _SET_UP.fullmatch(scope.name)
                is_hook = scope.name == "pytest_generate_tests"
                if is_set_up or is_hook or self._affects_module(scope):
                    found.append(scope)
        return found

    def _affects_module(self, scope: Scope) -> bool:
        """Whether this is a mark, or a statement that is there for its side effects."""
        if not scope.is_statement:
            return False
        if scope.binds:
            return "pytestmark" in scope.binds
        namespace = self._program.members(scope.path)
        if any(scope in namespace.get(name, ()) for name in scope.mutates):
            return False  # it is a part of that name's definition
        return bool(scope.calls or scope.numbers)


def edge_to(scope: Scope, classes: tuple[Scope, ...]) -> Edge:
    """An edge from a test in `classes`. A member runs on the test's own instance."""
    if classes and scope.is_member:
        return Edge(scope, classes[-1])
    return Edge(scope, None)


def _fixtures_in(namespaces: Sequence[Mapping[str, Sequence[Scope]]]) -> Fixtures:
    fixtures: Fixtures = {}
    for namespace in namespaces:
        for name, definitions in namespace.items():
            scope = definitions[-1]
            if not scope.fixture:
                continue
            # `import ... as` renames a fixture, unless `name=` has fixed its name.
            if scope.fixture != scope.name:
                name = scope.fixture
            fixtures.setdefault(name, []).append(scope)
    return fixtures
