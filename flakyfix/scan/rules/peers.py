"""The values that share a column with a knob, in a parametrize list or a like table."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from flakyfix.core.knobs import Number, Place
from flakyfix.scan.facts import TABLE_ROLES, Column, Flag, Role, Scope, Slot
from flakyfix.scan.link.flow import Flow, means_target
from flakyfix.scan.rules.records import FoundKnob

_Values = dict[Place, Number]


class Peers:
    """Fills `Knob.peers`."""

    def __init__(self, flow: Flow, found: Iterable[FoundKnob]) -> None:
        self._flow = flow
        # A constant can stand in several tables.
        self._columns: dict[Place, list[_Values]] = defaultdict(list)
        for facts in flow.program.files.values():
            for scope in facts.scopes:
                if scope.columns:
                    self._add_columns(scope)
        self._add_nested(found)

    def of(self, place: Place) -> tuple[tuple[Place, Number], ...]:
        peers: _Values = {}
        for column in self._columns.get(place, ()):
            peers.update(column)
        peers.pop(place, None)
        return tuple(sorted(peers.items()))

    def _add_nested(self, found: Iterable[FoundKnob]) -> None:
        """In `[None, 500, [500, 500]]`, equal values are peers at any depth."""
        alike = defaultdict(list)
        for each in found:
            if each.knob.form == "parametrize":
                alike[each.scope, each.knob.name, each.knob.value].append(each)
        for group in alike.values():
            if any(
                use.is_nested and use.has(Flag.CASE)
                for each in group
                for use in each.uses
            ):
                values = {each.knob.place: each.knob.value for each in group}
                for place in values:
                    self._columns[place].append(values)

    def _add_columns(self, scope: Scope) -> None:
        value_at = {literal.offset: literal.value for literal, _ in scope.numbers}
        variables = {column.variable for column in scope.columns}
        tables = {name for name in variables if self._is_table(scope, name)}
        for column in scope.columns:
            if column.variable in tables:
                values = {(scope.path, at): value_at[at] for at in column.offsets}
                values.update(self._named_values(scope, column))
                for place in values:
                    self._columns[place].append(values)

    def _is_table(self, scope: Scope, variable: str) -> bool:
        """Whether the list in `variable` gives the cases of a test or of a loop."""
        if not variable:  # it is written right there
            return True
        assigned = self._flow.use(scope, Slot(Role.ASSIGNMENT, variable))
        uses = self._flow.follow(assigned)
        return any(use.slot.role in TABLE_ROLES for use in uses)

    def _named_values(
        self, scope: Scope, column: Column
    ) -> Iterator[tuple[Place, Number]]:
        """The numbers behind the constants in `[SMALL, LARGE]`."""
        for name in column.names:
            for definition in self._flow.program.resolve(scope, name):
                if not definition.is_statement:
                    continue
                for literal, slot in definition.numbers:
                    is_whole = not slot.path and not slot.flags & Flag.ARITHMETIC
                    if is_whole and _assigns(definition, slot, name):
                        yield (definition.path, literal.offset), literal.value


def _assigns(statement: Scope, slot: Slot, name: str) -> bool:
    return slot.role is Role.ASSIGNMENT and means_target(name, statement, slot.label)
