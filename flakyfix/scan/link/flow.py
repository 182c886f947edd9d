"""Follows a value through variables, parameters and fixtures to each of its uses."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

from flakyfix.scan.facts import (
    BINDING_ROLES,
    NO_INDEX,
    TABLE_ROLES,
    Call,
    Flag,
    Role,
    Scope,
    Slot,
    item_name,
    last_part,
)
from flakyfix.scan.link.callees import Callees, column_of
from flakyfix.scan.link.reach import Reach

# The nearest uses tell what a value is. The limit bounds the time for shared constants.
_MAX_USES = 200
# With these roles, the label is a name for the value.
_NAMING_ROLES = frozenset(
    {
        Role.KEYWORD,
        Role.ASSIGNMENT,
        Role.DEFAULT,
        Role.ENTRY,
        Role.OPTION,
        Role.RETURN,
        Role.BOUND,
    }
)
_DICT_METHOD = re.compile(r"\.(get|items|values)$")

_Variable = tuple[Scope, str]


class Use(NamedTuple):
    """A place that a value comes to."""

    scope: Scope
    slot: Slot
    name: str  # what it is called there, if anything
    inner_path: tuple[int, ...]  # its place within the list that has that name

    @property
    def is_nested(self) -> bool:
        """Whether it is only an item of what has the name."""
        return bool(self.inner_path)

    @property
    def call(self) -> Call | None:
        """The call whose argument it is."""
        if self.slot.call == NO_INDEX or self.slot.role is Role.LOOP:
            return None
        return self.scope.calls[self.slot.call]

    @property
    def verb(self) -> str:
        """The last part of the callee's name; empty outside calls."""
        call = self.call
        return "" if call is None else last_part(call.callee)

    def has(self, flags: int) -> bool:
        """Whether any of these flags is set."""
        return bool(self.slot.flags & flags)


class Flow:
    """Data flow between scopes. It ignores the order of statements."""

    def __init__(self, reach: Reach, callees: Callees) -> None:
        self.program = reach.program
        self._references = reach.references
        self._callees = callees
        # The parameters that take each fixture's value.
        self._receivers: dict[Scope, list[_Variable]] = defaultdict(list)
        for parameter, fixtures in reach.fixtures.items():
            for fixture in fixtures:
                self._receivers[fixture].append(parameter)

    def use(self, scope: Scope, slot: Slot) -> Use:
        """A slot, with the name that a value has in it."""
        name = ""
        depth = 0
        if slot.role is Role.POSITIONAL:
            callee = scope.calls[slot.call].callee
            name = self._callees.parameter(scope, callee, slot.position)
        elif slot.role in TABLE_ROLES:
            name, depth = column_of(slot)
        elif slot.role is Role.UNPACK:
            name, depth = _unpacked_name(slot), 1
        elif slot.role in _NAMING_ROLES:
            name = slot.label
        return Use(scope, slot, name, inner_path=slot.path[depth:])

    def uses_of(self, scope: Scope, variable: str) -> list[Use]:
        return [self.use(scope, slot) for slot in scope.uses.get(variable, ())]

    def follow(self, start: Use, *, through_formulas: bool = False) -> list[Use]:
        """`start`, then everywhere that its value goes, the nearest first.

        `through_formulas` also follows the values that are computed from it.
        """
        uses = [start]
        seen: set[_Variable] = set()
        pending = deque(uses)
        while pending and len(uses) < _MAX_USES:
            use = pending.popleft()
            if not use.name and not use.slot.holder:
                continue
            if use.has(Flag.ARITHMETIC) and not through_formulas:
                continue
            for variable in self._holders(use):
                if variable not in seen:
                    seen.add(variable)
                    onward = self._onward(use, *variable)
                    uses += onward
                    pending += onward
        return uses

    def _onward(self, use: Use, scope: Scope, variable: str) -> list[Use]:
        """The uses of a variable that got the value at `use`."""
        place = use.inner_path
        if use.slot.holder:
            return self._looked_up(use, scope, variable, use.slot.label, place)
        whole = self._carrying(use, scope, variable, place)
        if not place:
            return whole
        return whole + self._looked_up(use, scope, variable, str(place[0]), place[1:])

    def _looked_up(
        self, use: Use, scope: Scope, variable: str, key: str, place: tuple[int, ...]
    ) -> list[Use]:
        """The uses of `variable[key]`, and of any item with a computed key."""
        found = self._carrying(use, scope, item_name(variable), place)
        if key:
            found += self._carrying(use, scope, item_name(variable, key), place)
        return found

    def _carrying(
        self, use: Use, scope: Scope, variable: str, place: tuple[int, ...]
    ) -> list[Use]:
        """The uses of a variable that has the value at `place` within its lists."""
        if not place:
            return self.uses_of(scope, variable)
        onward = []
        for slot in scope.uses.get(variable, ()):
            item = slot._replace(
                path=(*slot.path, *place),
                width=use.slot.width,
                flags=slot.flags | (use.slot.flags & Flag.CASE),
            )
            onward.append(self.use(scope, item))
        return onward

    def _holders(self, use: Use) -> Iterator[_Variable]:
        """The variables that hold the value next."""
        scope, slot, name, _ = use
        role = slot.role
        if slot.holder:
            role, name = Role.ASSIGNMENT, slot.holder
        if role is Role.ASSIGNMENT and name.startswith(("self.", "cls.")):
            yield from self._attribute_holders(scope, last_part(name))
        elif role is Role.ASSIGNMENT and scope.is_statement:
            for reader, alias in self._references.readers(scope):
                if slot.holder:
                    alias = _DICT_METHOD.sub("", alias)
                if means_target(alias, scope, name):
                    yield reader, alias
        elif role is Role.RETURN or (role is Role.PARAMETRIZE and scope.fixture):
            yield from self._receivers.get(scope, ())
            if role is Role.PARAMETRIZE:
                yield scope, "request.param"
        elif role is Role.PARAMETRIZE and scope.is_class:
            for members in self.program.members(scope).values():
                yield from ((member, name) for member in members)
        elif role in BINDING_ROLES:
            yield scope, name
        elif use.call is not None:
            if use.call.callee in scope.inner:
                yield scope, name
            for function in self._callees.functions(scope, use.call.callee):
                yield function, name

    def _attribute_holders(self, method: Scope, attribute: str) -> Iterator[_Variable]:
        owner = self.program.owner(method)
        if owner is None:
            return
        for members in self.program.all_members(owner).values():
            for member in members:
                yield member, f"self.{attribute}"


def _unpacked_name(slot: Slot) -> str:
    """The target that takes a value of the row that is unpacked."""
    names = slot.label.split(",")
    if slot.path and slot.path[0] < len(names):
        return names[slot.path[0]]
    return ""


def means_target(alias: str, statement: Scope, target: str) -> bool:
    """Whether a name that leads to `statement` means `target` itself.

    It could also mean another target of that statement, or an attribute of the value.
    """
    if last_part(alias) == target:
        return True
    return len(statement.binds) == 1 and "." not in alias  # imported under another name
