"""Which tests run each piece of test code. Where that is unsure, more tests."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator

from flakyfix.config.pytest_names import PytestNames
from flakyfix.scan.facts import ANY_FIXTURE, Scope
from flakyfix.scan.link.collection import Collector, Test
from flakyfix.scan.link.program import Program
from flakyfix.scan.link.references import Edge, References
from flakyfix.scan.link.set_up import SetUp, edge_to


class Reach:
    """Follows every test to all the scopes that may run for it."""

    def __init__(
        self, program: Program, collected: Container[str], pytest_names: PytestNames
    ) -> None:
        """`collected` are the files that may hold tests."""
        self.program = program
        self.references = References(program)
        self.tests: dict[str, Test] = {}
        self.scopes: dict[str, list[Scope]] = {}  # of each test
        # The fixtures that each parameter of a scope may receive, as an ordered set.
        self.fixtures: dict[tuple[Scope, str], dict[Scope, None]] = defaultdict(dict)
        # For each scope, its tests, and the defaults and fields that each overrides.
        self._reached: dict[Scope, dict[str, frozenset[str]]] = defaultdict(dict)
        self._set_up = SetUp(program)

        collector = Collector(program, pytest_names)
        for path in program.files:
            if path in collected:
                for test in collector.tests_in(path):
                    self.tests[test.id] = test
                    self._follow(test)

    def tests_of(self, scope: Scope, field: str = "") -> tuple[str, ...]:
        """The tests that run `scope`, but for those that override its `field`."""
        reached = self._reached.get(scope, {})
        tests = [test for test, hidden in reached.items() if field not in hidden]
        return tuple(sorted(tests))

    def scopes_of(self, tests: Iterable[str]) -> list[Scope]:
        return list(dict.fromkeys(each for test in tests for each in self.scopes[test]))

    def origin_of(self, test: str) -> str | None:
        """The function behind an id. Libraries that generate tests extend its name."""
        return max(filter(test.startswith, self.tests), key=len, default=None)

    def tests_touching(self, path: str, lines: set[int]) -> set[str]:
        """The tests that run any of these lines of a file."""
        scopes = self.program.files[path].scopes
        # A class comes before its members, so they replace it here.
        innermost: dict[int, Scope] = {}
        first_member_line: dict[Scope | None, int] = {}
        for scope in scopes:
            innermost.update(dict.fromkeys(range(scope.first, scope.last + 1), scope))
            first_member_line.setdefault(self.program.owner(scope), scope.first)

        touched = set()
        for line in lines & innermost.keys():
            scope = innermost[line]
            # The blank lines between a class's methods concern no test.
            if line < first_member_line.get(scope, scope.last + 1):
                touched.add(scope)
        return {test for scope in touched for test in self.tests_of(scope)}

    def _follow(self, test: Test) -> None:
        own_class = test.classes[-1] if test.classes else None
        pending = [Edge(test.function, own_class)]
        pending += self._set_up.implicit(test.path, test.classes)
        seen: dict[tuple[Scope, Scope | None], None] = {}
        while pending:
            scope, instance, overridden = pending.pop()
            # A value is only hidden from the test if every way to it overrides it.
            reached = self._reached[scope]
            reached[test.id] = reached.get(test.id, overridden) & overridden
            if (scope, instance) in seen:
                continue
            seen[scope, instance] = None
            pending += self.references.edges(scope, instance)
            if scope is test.function or scope.fixture or scope.requests:
                for name, fixture in self._requested(test, scope):
                    self.fixtures[scope, name][fixture] = None
                    pending.append(edge_to(fixture, test.classes))
        self.scopes[test.id] = list(dict.fromkeys(scope for scope, _ in seen))

    def _requested(self, test: Test, scope: Scope) -> Iterator[tuple[str, Scope]]:
        """The fixtures that `scope` gets when it runs for `test`, with their names."""
        available = self._set_up.fixtures(test.path, test.classes)
        names = list(scope.requests)
        if ANY_FIXTURE in names:
            names = list(available)
        if scope is test.function or scope.fixture:
            parameters = (*scope.parameters, *scope.keyword_only)
            names += [name for name in parameters if name not in scope.defaults]

        marked = (test.function, *test.classes)
        for name in names:
            definitions = available.get(name, [])
            # A fixture that asks for its own name gets the one that it hides.
            if scope in definitions:
                definitions = definitions[definitions.index(scope) + 1 :]
            if definitions and not any(name in each.parametrized for each in marked):
                yield name, definitions[0]
