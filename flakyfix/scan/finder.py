"""Goes through every number of the loaded files, and makes knobs of those that the judge or a directive takes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from flakyfix.core.errors import FileError
from flakyfix.core.knobs import Kind, Knob
from flakyfix.core.sites.literal import LiteralSite
from flakyfix.scan.facts import Decision, Directive, Flag, Literal, Scope, last_part
from flakyfix.scan.flow import Flow, Stop
from flakyfix.scan.judge import Judge, Verdict
from flakyfix.scan.layout import is_within
from flakyfix.scan.library import Library
from flakyfix.scan.names import Names
from flakyfix.scan.reach import Reach
from flakyfix.scan.relations import Found, Relations


class _Number(NamedTuple):
    literal: Literal
    verdict: Verdict
    stops: list[Stop]


class Finder:
    def __init__(self, reach: Reach, library: Library, names: Names) -> None:
        self.program, self.reach = reach.program, reach
        files = self.program.files
        self._names = names
        self._flow = Flow(self.program, self.reach, library, names)
        self._judge = Judge(self._flow, names)
        self.errors: list[FileError] = []
        self.decisions: list[Decision] = []
        self._kept_tests = {
            test: where for path in files for test, where in self._whole_keeps(path)
        }
        found = [each for path in sorted(files) for each in self._find(path)]
        relations = Relations(found, self.reach, self._flow, self._judge)
        self.found = {
            each.knob.place: each._replace(knob=relations.completed(each))
            for each in found
        }

    def selected(self, paths: Sequence[str]) -> Iterator[Found]:
        """The knobs that lie in `paths` or reach a test there."""
        for found in self.found.values():
            homes = {
                found.knob.path,
                *(test.partition("::")[0] for test in found.knob.tests),
            }
            if not paths or any(is_within(home, paths) for home in homes):
                yield found

    def _whole_keeps(self, path: str) -> Iterator[tuple[str, str]]:
        for directive in self.program.files[path].directives:
            scope = self._governed(path, directive)
            for test in self.reach.tests_of(scope) if scope else ():
                if scope is self.reach.tests[test].function or (
                    scope and scope.kind == "class" and self._is_in(test, scope)
                ):
                    yield test, f"{path}:{directive.line}"

    def _is_in(self, test: str, cls: Scope) -> bool:
        return any(
            cls in self.program.ancestry(each)
            for each in self.reach.tests[test].classes
        )

    def _governed(self, path: str, directive: Directive) -> Scope | None:
        """The innermost function, class or statement around a directive that keeps all of it."""
        around = [
            scope
            for scope in self.program.files[path].scopes
            if scope.first <= directive.first <= scope.last
        ]
        return around[-1] if around and directive.verb == "keep-all" else None

    def _find(self, path: str) -> Iterator[Found]:
        facts = self.program.files[path]
        if facts.error:
            self.errors.append(FileError(path, *facts.error))
        numbers = [
            _Number(
                literal,
                *self._judge.verdict(literal.value, self._flow.stop(scope, slot)),
            )
            for scope in facts.scopes
            for literal, slot in scope.numbers
        ]
        numbers.sort(key=lambda number: number.literal.offset)
        pins: dict[int, str] = {}
        ranges: dict[int, Directive] = {}
        for directive in facts.directives:
            whole = self._governed(path, directive)
            lines = (
                range(whole.first, whole.last + 1)
                if whole
                else range(directive.first, directive.last + 1)
            )
            problem = directive.problem
            if directive.verb == "tune":
                chosen, problem = _choose(
                    directive,
                    [number for number in numbers if number.literal.line in lines],
                )
                ranges.update({number.literal.offset: directive for number in chosen})
            if problem:
                self.errors.append(
                    FileError(path, directive.line, "bad-directive", problem)
                )
            if (
                problem or directive.verb != "tune"
            ):  # a misspelled directive most likely meant to protect
                why = (
                    "the directive on line {} is malformed"
                    if problem
                    else "line {} says to keep it"
                )
                pins.update(dict.fromkeys(lines, why.format(directive.line)))
        for number in numbers:
            literal = number.literal
            pin = pins.get(literal.line)
            found, reason = (
                (None, pin) if pin else self._take(number, ranges.get(literal.offset))
            )
            self.decisions.append(
                Decision(
                    path,
                    literal.line,
                    literal.column,
                    literal.text,
                    literal.value,
                    bool(found),
                    bool(pin),
                    reason,
                )
            )
            if found:
                yield found

    def _take(
        self, number: _Number, directive: Directive | None
    ) -> tuple[Found | None, str]:
        literal, (kind, name, reason), stops = number
        scope, slot = stops[0].scope, stops[0].slot
        if directive:
            guess: Kind = (
                "work"
                if isinstance(literal.value, int) or literal.value >= 10
                else "rate"
            )
            name = name or last_part(stops[0].name) or "value"
            kind = kind or self._names.meaning(name).kind or guess
            reason = f"line {directive.line} says to tune it"
        if not kind:
            return None, reason
        is_default = slot.role == "default" and not slot.flags & Flag.INNER
        field = (
            slot.label
            if is_default or (scope.kind == "statement" and slot.role != "positional")
            else ""
        )
        if (
            field
            and not is_default
            and sum(other.label == field for _, other in scope.numbers) > 1
        ):
            field = ""  # which of them a test overrides is unsure
        tests = self.reach.tests_of(scope, field)
        if not tests:
            return None, "every test overrides it" if self.reach.tests_of(
                scope
            ) else "no test reaches it"
        if kept := next((test for test in tests if test in self._kept_tests), None):
            return None, f"it reaches a test that {self._kept_tests[kept]} says to keep"
        knob = Knob(
            sites=(LiteralSite(scope.path, *literal[:4], literal.value),),
            name=name,
            kind=kind,
            value=literal.value,
            tests=tests,
            form=_form(stops),
            low=directive.low if directive else None,
            high=directive.high if directive else None,
        )
        return Found(knob, stops, field), reason


def _choose(directive: Directive, numbers: list[_Number]) -> tuple[list[_Number], str]:
    """The number that a range is meant for, or else what is wrong."""
    knobs = [number for number in numbers if number.verdict.kind]
    inside = [
        number
        for number in numbers
        if directive.low <= number.literal.value <= directive.high
    ]
    if both := [number for number in inside if number.verdict.kind]:
        return both, ""
    chosen = (
        inside or knobs or [number for number in numbers if number.literal.value > 0]
    )
    if len(chosen) == 1:
        return chosen, ""
    if chosen:
        return (
            [],
            "the range could mean several numbers; put the one to tune on a line of its own",
        )
    return [], "there is no positive number to tune on this line"


def _form(stops: list[Stop]) -> str:
    slot = stops[0].slot
    tables = [
        stop for stop in stops[1:] if stop.is_nested or stop.slot.flags & Flag.CASE
    ]
    is_table = (
        stops[0].is_nested
        and tables
        and all(stop.slot.flags & Flag.CASE for stop in tables)
    )
    if slot.flags & Flag.CASE or is_table:
        return "parametrize"
    return {"loop": "range", "table": "assignment"}.get(slot.role, slot.role)
