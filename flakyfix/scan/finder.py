"""Goes through every number of the loaded files, and makes knobs and candidates.

Each number leaves a NumberDecision, whether it is taken or not.
"""

from collections.abc import Container, Sequence
from dataclasses import replace

from flakyfix.core.errors import FileError
from flakyfix.core.knobs import Kind, Knob, Place
from flakyfix.edits.literal import LiteralSite
from flakyfix.scan.facts import (
    Directive,
    Flag,
    NumberDecision,
    Role,
    Scope,
    Slot,
    last_part,
)
from flakyfix.scan.layout import concerns
from flakyfix.scan.link.callees import Callees
from flakyfix.scan.link.flow import Flow, Use
from flakyfix.scan.link.library import Library
from flakyfix.scan.link.reach import Reach
from flakyfix.scan.names import Names, is_duration, is_tolerance
from flakyfix.scan.rules.candidates import Candidates, is_grid
from flakyfix.scan.rules.classifier import MAX_RATE, Classifier
from flakyfix.scan.rules.directives import ClassifiedNumber, FileDirectives, kept_tests
from flakyfix.scan.rules.limits import Limits
from flakyfix.scan.rules.peers import Peers
from flakyfix.scan.rules.records import Classification, FoundKnob
from flakyfix.scan.rules.repeats import Repeat, Repeats
from flakyfix.scan.rules.splits import split_sizes

# A knob's form is named after the role of its slot, except for these roles.
_FORMS = {Role.LOOP: "range", Role.TABLE: "assignment", Role.UNPACK: "assignment"}

# With its two ends alone, a grid would have no point inside.
_FEWEST_GRID_POINTS = 3


class Finder:
    """The result of the analysis: knobs, decisions, and the errors of files."""

    def __init__(
        self, reach: Reach, library: Library, names: Names, *, with_candidates: bool
    ) -> None:
        self.reach = reach
        self.found: dict[Place, FoundKnob] = {}  # knobs and candidates
        self.data_knobs: list[Knob] = []  # which `analyse` fills in
        self.decisions: list[NumberDecision] = []
        self.errors: list[FileError] = []
        self.names = names
        self.callees = Callees(reach, library, names)
        self._flow = Flow(reach, self.callees)
        self._classifier = Classifier(self._flow, names)
        self._candidates = Candidates(self._flow, names)
        self._with_candidates = with_candidates
        self.pinned_lines: dict[str, Container[int]] = {}  # by directives, in each file
        self.kept_tests = dict(kept_tests(reach))
        for path in sorted(reach.program.files):
            self._find_in(path)
        self._add_relations()

    def knobs(self, paths: Sequence[str]) -> list[Knob]:
        """Those that lie in `paths` or reach a test there; without paths, all."""
        return [knob for knob in self._within(paths) if not knob.is_candidate]

    def candidates(self, paths: Sequence[str]) -> list[Knob]:
        """As `knobs`, for the numbers that only a measurement can judge."""
        return [knob for knob in self._within(paths) if knob.is_candidate]

    def library_default(self, knob: Knob) -> int | None:
        """The value that a keyword overrides, if the repository's library shows it."""
        written = self.found[knob.place].uses[0]
        call = written.call
        if call is None or written.slot.role is not Role.KEYWORD or written.is_nested:
            return None
        defaults = self.callees.library_defaults(written.scope, call.callee, 0)
        return defaults.get(written.name)

    def _within(self, paths: Sequence[str]) -> list[Knob]:
        knobs = [*(found.knob for found in self.found.values()), *self.data_knobs]
        return [knob for knob in knobs if not paths or concerns(knob, paths)]

    def _find_in(self, path: str) -> None:
        facts = self.reach.program.files[path]
        if facts.error:
            self.errors.append(FileError(path, *facts.error))
        numbers = []
        for scope in facts.scopes:
            for literal, slot in scope.numbers:
                result, uses = self._classifier.classify(literal.value, scope, slot)
                numbers.append(ClassifiedNumber(literal, result, uses))
        numbers.sort(key=lambda number: number.literal.offset)

        directives = FileDirectives(path, facts, numbers)
        self.errors += directives.errors
        self.pinned_lines[path] = directives.pins
        for number in numbers:
            line, column, offset, text, value = number.literal
            is_pinned = line in directives.pins
            if is_pinned:
                reason = directives.pins[line]
            else:
                reason = self._consider(number, directives.ranges.get(offset))
            found = self.found.get((path, offset))
            is_candidate = found is not None and found.knob.is_candidate
            is_taken = found is not None and not is_candidate
            written = (path, line, column, text, value)
            self.decisions.append(
                NumberDecision(*written, is_taken, is_pinned, reason, is_candidate)
            )

    def _consider(self, number: ClassifiedNumber, tune: Directive | None) -> str:
        """Add the number to `found` if it qualifies. Return why, or why not."""
        literal, classification, uses = number
        if tune is not None:
            if classification.kind is None and tune.low % 1:
                # The range 0.1..2 allows `sleep(2)` to become `sleep(0.5)`.
                literal = literal._replace(value=float(literal.value))
            classification = self._as_directed(number, tune)
        kind, name, reason = classification
        candidate = None
        if kind is None and self._with_candidates:
            candidate = self._candidates.classify(literal.value, uses)
        if candidate is not None:
            kind, name, reason = "work", candidate.name, candidate.reason
        if kind is None:
            return reason

        scope = uses[0].scope
        field = _overridable_field(scope, uses[0].slot)
        tests = self.reach.tests_of(scope, field)
        if not tests and self.reach.tests_of(scope):
            return "every test overrides it"
        if not tests:
            return "no test reaches it"
        for test in tests:
            if test in self.kept_tests:
                return f"it reaches a test that {self.kept_tests[test]} says to keep"

        site = LiteralSite(scope.path, *literal)
        knob = Knob((site,), name, kind, literal.value, tests, _form(uses))
        if tune is not None:
            knob = replace(knob, low=tune.low, high=tune.high)
        if candidate is not None:
            knob = replace(knob, is_candidate=True, is_size=candidate.is_size)
            uses = candidate.uses
        if kind == "work" and any(map(is_grid, uses)):
            knob = replace(knob, fewest=_FEWEST_GRID_POINTS)
        self.found[knob.place] = FoundKnob(knob, uses, field)
        return reason

    def _as_directed(self, number: ClassifiedNumber, tune: Directive) -> Classification:
        """A directive makes any number a knob, so it needs some name and kind."""
        kind, name, _ = number.classification
        name = name or last_part(number.uses[0].name) or "value"
        kind = kind or self.names.meaning(name).kind or _kind_of(number, tune)
        return Classification(kind, name, f"line {tune.line} says to tune it")

    def _add_relations(self) -> None:
        """Tie each knob to other numbers, which needs all knobs to be known."""
        knobs = [found for found in self.found.values() if not found.knob.is_candidate]
        limits = Limits(knobs, self.reach, self._flow)
        sizes = split_sizes(list(self.found.values()))
        repeats = Repeats(self.found, self._flow)
        peers = Peers(self._flow, self.found.values())
        for place, found in self.found.items():
            knob = replace(
                found.knob, peers=peers.of(place), below=sizes.get(place, ())
            )
            if knob.kind != "rate":  # only counts are repeated, or limited by others
                scopes = self.reach.scopes_of(knob.tests)
                found = found._replace(knob=knob)
                knob = limits.limited(found, scopes)
                knob = self._with_repeats(knob, repeats.of(found, scopes))
            self.found[place] = found._replace(knob=knob)

    def _with_repeats(self, knob: Knob, repeats: Sequence[Repeat]) -> Knob:
        if not repeats:
            return knob
        lines = {f"{repeat.site.path}:{repeat.site.line}" for repeat in repeats}
        knob = replace(knob, echoes=tuple(sorted(lines)))
        free = [each.site for each in repeats if self._may_change_with(knob, each)]
        if len(free) == len(repeats):
            return replace(knob, repeats=tuple(free))
        if knob.low is None:
            return knob
        # A directive asks for the number to be tried, whatever has to stay.
        return replace(knob, repeats=tuple(free), echoes=knob.echoes if free else ())

    def _may_change_with(self, knob: Knob, repeat: Repeat) -> bool:
        site, use = repeat
        if site.line in self.pinned_lines[site.path] or is_tolerance(use.name):
            return False
        # The edit must not reach tests or cases that the knob itself does not.
        has_other_cases = any(value != knob.value for _, value in knob.peers)
        if knob.form == "parametrize" and has_other_cases and not use.has(Flag.CASE):
            return False
        field = _overridable_field(use.scope, use.slot)
        return set(knob.tests).issuperset(self.reach.tests_of(use.scope, field))


def _kind_of(number: ClassifiedNumber, tune: Directive) -> Kind:
    """A small float is a rate, unless it is a time to wait or may only fall."""
    value = number.literal.value
    if isinstance(value, int) or not value < min(MAX_RATE, tune.high):
        return "work"
    is_time = any(is_duration(use.name) or is_duration(use.verb) for use in number.uses)
    return "work" if is_time else "rate"


def _overridable_field(scope: Scope, slot: Slot) -> str:
    """The parameter or field by which a test can replace the number; else empty."""
    if slot.role is Role.DEFAULT and not slot.flags & Flag.INNER:
        return slot.label
    if not scope.is_statement or slot.role is Role.POSITIONAL or not slot.label:
        return ""
    namesakes = sum(other.label == slot.label for _, other in scope.numbers)
    if namesakes > 1:
        return ""  # which of them a test overrides is unsure
    return slot.label


def _form(uses: Sequence[Use]) -> str:
    written, *later = uses
    if written.has(Flag.CASE):
        return "parametrize"
    if written.is_nested:
        # An item of a list that is used for nothing but to parametrize.
        of_list = [use for use in later if use.is_nested or use.has(Flag.CASE)]
        if of_list and all(use.has(Flag.CASE) for use in of_list):
            return "parametrize"
    return _FORMS.get(written.slot.role, written.slot.role.value)
