"""The tests that pytest will collect from a module, as far as its source tells."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from flakyfix.config.pytest_names import PytestNames
from flakyfix.scan.facts import Scope
from flakyfix.scan.link.program import Program


class Test(NamedTuple):
    """A test function, with all its cases."""

    id: str
    path: str
    classes: tuple[Scope, ...]  # outermost first
    function: Scope


class Collector:
    """Applies pytest's naming rules to the names of a module."""

    def __init__(self, program: Program, pytest_names: PytestNames) -> None:
        self._program = program
        self._pytest_names = pytest_names

    def tests_in(self, path: str) -> Iterator[Test]:
        return self._collect(path, self._program.visible(path), ())

    def _collect(
        self,
        path: str,
        namespace: Mapping[str, Sequence[Scope]],
        classes: tuple[Scope, ...],
    ) -> Iterator[Test]:
        for name, definitions in namespace.items():
            scope = definitions[-1]
            if scope.is_class:
                if scope not in classes and self._is_test_class(name, scope):
                    members = self._program.all_members(scope)
                    yield from self._collect(path, members, (*classes, scope))
            elif self._is_test_function(name, scope):
                node_id = "::".join([path, *(cls.name for cls in classes), name])
                yield Test(node_id, path, classes, scope)

    def _is_test_class(self, name: str, cls: Scope) -> bool:
        if self._pytest_names.is_class(name):
            return True
        # Any unittest.TestCase is collected, and its subclasses are named like it.
        return any("Test" in base for base in self._program.foreign_bases(cls))

    def _is_test_function(self, name: str, scope: Scope) -> bool:
        if scope.fixture or not self._pytest_names.is_function(name):
            return False
        return scope.is_function or self._may_assign_function(scope)

    def _may_assign_function(self, statement: Scope) -> bool:
        """Whether `test_x = ...` may be an alias of a test, or a factory's result."""
        for name in statement.references:
            for scope in self._program.resolve(statement, name):
                is_test = scope.name.lstrip("_").startswith("test")
                if scope.is_function and (is_test or scope.inner):
                    return True
        return False
