"""Applies a file's `keep` and `tune` directives to its numbers and tests."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from flakyfix.core.errors import FileError
from flakyfix.scan.facts import Directive, Facts, Literal, Scope, Verb
from flakyfix.scan.link.collection import Test
from flakyfix.scan.link.flow import Use
from flakyfix.scan.link.reach import Reach
from flakyfix.scan.rules.records import Classification

_AMBIGUOUS = (
    "the range could mean several numbers; put the one to tune on a line of its own"
)
_NO_NUMBER = "there is no positive number to tune on this line"


class ClassifiedNumber(NamedTuple):
    """A number as the rules see it, before any directive."""

    literal: Literal
    classification: Classification
    uses: list[Use]


class FileDirectives:
    """What the directives of one file say about its numbers."""

    def __init__(
        self, path: str, facts: Facts, numbers: Sequence[ClassifiedNumber]
    ) -> None:
        self.pins: dict[int, str] = {}  # why the numbers of each line are kept
        self.ranges: dict[int, Directive] = {}  # by the offset of the number
        self.errors: list[FileError] = []
        self._path = path
        for directive in facts.directives:
            governed = _kept_scope(facts, directive) or directive
            lines = range(governed.first, governed.last + 1)
            if directive.verb is Verb.BAD:
                self._refuse(directive, lines, directive.problem)
            elif directive.verb is Verb.TUNE:
                here = [number for number in numbers if number.literal.line in lines]
                self._set_range(directive, lines, here)
            else:
                self._pin(lines, f"line {directive.line} says to keep it")

    def _set_range(
        self, directive: Directive, lines: range, numbers: list[ClassifiedNumber]
    ) -> None:
        """Find the numbers that a range is meant for, among those of its lines."""
        low, high = directive.low, directive.high
        in_range = [each for each in numbers if low <= each.literal.value <= high]
        meant = [each for each in in_range if each.classification.kind]
        if not meant:
            knobs = [each for each in numbers if each.classification.kind]
            positive = [each for each in numbers if each.literal.value > 0]
            meant = in_range or knobs or positive
            if len(meant) > 1:
                self._refuse(directive, lines, _AMBIGUOUS)
                return
        if not meant:
            self._refuse(directive, lines, _NO_NUMBER)
        for number in meant:
            self.ranges[number.literal.offset] = directive

    def _refuse(self, directive: Directive, lines: range, problem: str) -> None:
        line = directive.line
        self.errors.append(FileError(self._path, line, "bad-directive", problem))
        # A misspelled directive was most likely meant to protect its numbers.
        self._pin(lines, f"the directive on line {line} is malformed")

    def _pin(self, lines: range, reason: str) -> None:
        self.pins.update(dict.fromkeys(lines, reason))


def kept_tests(reach: Reach) -> Iterator[tuple[str, str]]:
    """Each test that a directive keeps whole, with the directive's `path:line`."""
    for path, facts in reach.program.files.items():
        for directive in facts.directives:
            scope = _kept_scope(facts, directive)
            if scope is None:
                continue
            for test in reach.tests_of(scope):
                if _is_part_of(reach.tests[test], scope, reach):
                    yield test, f"{path}:{directive.line}"


def _is_part_of(test: Test, scope: Scope, reach: Reach) -> bool:
    """Whether `scope` is the test or one of its classes, and not a mere helper."""
    if scope is test.function:
        return True
    return any(scope in reach.program.ancestry(cls) for cls in test.classes)


def _kept_scope(facts: Facts, directive: Directive) -> Scope | None:
    """The innermost scope around a directive that keeps all of it."""
    if directive.verb is Verb.KEEP_ALL:
        for scope in reversed(facts.scopes):
            if scope.first <= directive.first <= scope.last:
                return scope
    return None
