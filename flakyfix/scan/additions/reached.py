"""The code that one test runs, as far as it may be edited."""

import ast
import re

from flakyfix.edits.buffer import EditedFile, edited_file
from flakyfix.scan.facts import Scope
from flakyfix.scan.files import Files
from flakyfix.scan.link.reach import Reach
from flakyfix.scan.rules.directives import FileDirectives, kept_tests

_COMMENT = re.compile(r"#.*")


class ReachedCode:
    """`function` is the test itself, and `scopes` all that may run for it."""

    def __init__(self, test: str, reach: Reach, files: Files) -> None:
        self.reach = reach
        self.function = reach.tests[test].function
        self.scopes = reach.scopes[test]
        self._files = files
        self._edited: dict[str, EditedFile] = {}
        self._kept_tests = dict(kept_tests(reach))

    def file(self, path: str) -> EditedFile:
        if path not in self._edited:
            self._edited[path] = edited_file(path, self._files.read(path))
        return self._edited[path]

    def scope_at(self, path: str, line: int) -> Scope | None:
        """None if the test does not run that line, as with another test's data."""
        for scope in self.scopes:
            if scope.holds(path, line) and not scope.is_class:
                return scope
        return None

    def scopes_beside(self, scope: Scope) -> list[Scope]:
        """All that runs for any of the tests that run `scope`."""
        return self.reach.scopes_of(self.reach.tests_of(scope))

    def description(self, scope: Scope) -> str:
        """What its author says of it: its name, docstring and comments."""
        file = self.file(scope.path)
        texts = [scope.name]
        function = file.function_at(scope.span)
        if function is not None:
            texts.append(ast.get_docstring(function) or "")
        for line in range(scope.first, scope.last + 1):
            texts += _COMMENT.findall(file.line(line))
        return " ".join(texts)

    def is_kept(self, scope: Scope, lines: range) -> bool:
        """Whether a directive governs these lines, or keeps a test that runs them."""
        if any(test in self._kept_tests for test in self.reach.tests_of(scope)):
            return True
        facts = self.reach.program.files[scope.path]
        pins = FileDirectives(scope.path, facts, numbers=()).pins
        return any(line in pins for line in lines)
