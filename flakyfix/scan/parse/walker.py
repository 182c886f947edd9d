"""Walks libcst expressions in source order, and notes where each value goes."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import libcst as cst

from flakyfix.scan import constants
from flakyfix.scan.facts import (
    TABLE_ROLES,
    Literal,
    Role,
    Scope,
    ScopeKind,
    Slot,
    item_name,
)
from flakyfix.scan.parse import slots
from flakyfix.scan.parse.cursor import Cursor
from flakyfix.scan.parse.nodes import dotted, string_value
from flakyfix.scan.parse.tables import Table

Handler = Callable[["Walker", Any, Slot], object]

_KEYWORD_CONSTANTS = frozenset({"True", "False", "None"})
_DOTTED_NAME = re.compile(r"(?<![\w.])[^\W\d][\w.]*")


class Walker:
    """Writes into `scope` what it passes. `handlers` say how to walk each node type.

    A CSTVisitor would take five times as long, because it rebuilds every node.
    """

    def __init__(self, cursor: Cursor, handlers: Mapping[type, Handler]) -> None:
        self.cursor = cursor
        self.scope = Scope(ScopeKind.STATEMENT, 0, 0)
        self.branch_depth = 0  # how many `if`, `for` and `try` blocks are open
        self._handlers = handlers
        self._table: Table | None = None

    def walk(self, node: cst.CSTNode | None, slot: Slot) -> None:
        """Note the numbers and names in `node`, whose value goes to `slot`."""
        handler = self._handlers.get(type(node))
        if handler is not None:
            handler(self, node, slot)
        elif node is None:
            return
        elif isinstance(node, cst.BaseString):
            self._walk_template(node, slot)
        else:
            for child in node.children:
                self.walk(child, slots.inside(slot))

    def walk_items(
        self, items: Sequence[cst.BaseElement | cst.Arg], slot: Slot
    ) -> None:
        """Walk a list or tuple, or arguments that stand for one."""
        outer_table = self._table
        if slot.role in TABLE_ROLES and not slot.path:
            self._table = Table("")
        elif slot.role is Role.ASSIGNMENT and outer_table is None:
            self._table = Table(slot.label)  # the variable may serve as a table later
        table = self._table
        if table is None:
            self._walk_each(items, slot)
            return
        table.indexes.append(0)
        self._walk_each(items, slot)
        table.indexes.pop()
        if table is not outer_table:
            self.scope.columns += table.columns()
            self._table = outer_table

    def walk_option_value(
        self, flag: str, node: cst.BaseExpression, slot: Slot
    ) -> bool:
        """Walk `node` if it is the `"10"` or `str(10)` after a flag like `--epochs`."""
        name = constants.option_name(flag)
        if not name:
            return False
        named = slots.option(slot, name)
        if (
            type(node) is cst.Call
            and dotted(node.func) == "str"
            and len(node.args) == 1
        ):
            self.walk(node.args[0].value, named)
            return True
        digits = string_value(node)
        if (
            type(node) is cst.SimpleString
            and constants.option_value(digits) is not None
        ):
            start = self.cursor.skip(node.value) + node.value.index(digits)
            self.note_digits(start, digits, named)
            return True
        return False

    def note_name(self, name: str, slot: Slot) -> None:
        if name in _KEYWORD_CONSTANTS:
            return
        references = self.scope.references
        references[name] = references.get(name, 0) + 1
        self.scope.uses.setdefault(name, []).append(slot)
        if self._table is not None:
            self._table.add_name(name, slot)

    def note_item(self, variable: str, key: str, slot: Slot) -> None:
        """Note where an item of a list or dict goes. An empty `key` means any item."""
        if variable and slot.role is not Role.OTHER:
            self.scope.uses.setdefault(item_name(variable, key), []).append(slot)

    def note_number(self, literal: Literal, slot: Slot) -> None:
        self.scope.numbers.append((literal, slot))
        if self._table is not None:
            self._table.add_number(literal.offset, slot)

    def note_digits(self, start: int, digits: str, slot: Slot) -> None:
        """Note a number that stands inside a string, at `start` of the file's text."""
        value = constants.option_value(digits)
        if value is not None:
            self.note_number(self.cursor.literal(start, digits, value), slot)

    def note_override(self, variable: str, field: str) -> None:
        """Note that a field is set, if that surely hides the value that it had."""
        if not variable or self.branch_depth:
            return
        earlier_uses = self.scope.uses.get(variable, ())
        if all(use.role is Role.TARGET for use in earlier_uses):
            self.scope.overrides.append((variable, field))

    def _walk_each(
        self, items: Sequence[cst.BaseElement | cst.Arg], slot: Slot
    ) -> None:
        previous_text = ""
        for index, item in enumerate(items):
            if self._table is not None:
                self._table.indexes[-1] = index
            value = item.value
            if not (
                previous_text and self.walk_option_value(previous_text, value, slot)
            ):
                self.walk(value, slots.item(slot, index, len(items)))
            previous_text = string_value(value)

    def _walk_template(self, node: cst.BaseString, slot: Slot) -> None:
        """An f-string has no knobs. Each word from its first `{` on may be a name."""
        _, _, fields = self.cursor.skip_template(node).partition("{")
        for name in _DOTTED_NAME.findall(fields):
            self.note_name(name, slots.inside(slot))
