"""Walks a table that a value is looked up in: `{"a2c": 400, "ppo": 900}[algo]`."""

import libcst as cst

from flakyfix.scan.facts import TABLE_ROLES, Role, Slot, last_part
from flakyfix.scan.parse.nodes import callee_of, dotted, string_value
from flakyfix.scan.parse.slots import inside, item
from flakyfix.scan.parse.walker import Walker

_VIEWS = ("items", "values")


def walk_looked_up(
    walker: Walker, table: cst.BaseExpression, key: cst.BaseExpression, slot: Slot
) -> None:
    """Walk the `table` of `table[key]`. Each of its values may be what fills `slot`."""
    fixed_key = _fixed(key)
    if not fixed_key and _walk_values(walker, table, slot):
        return
    walker.walk(table, inside(slot))
    # In `STEPS[algo]["fast"]`, the last key is the one that the number stands under.
    while type(table) is cst.Subscript:
        table = table.value
    walker.note_item(dotted(table), fixed_key, slot)


def walk_dict_method(walker: Walker, call: cst.Call, callee: str, slot: Slot) -> bool:
    """Note where `get`, `items` or `values` takes the values of a dict.

    Returns whether that has walked the whole call.
    """
    if type(call.func) is not cst.Attribute:
        return False
    table = call.func.value
    verb = last_part(callee)
    if verb in _VIEWS and slot.role in TABLE_ROLES and not slot.path:
        row = item(slot, 0, 1)
        if verb == "items":
            row = item(row, 1, 2)
        if type(table) is cst.Dict and not call.args:
            return _walk_values(walker, table, row)
        walker.note_item(dotted(table), "", row)
    elif verb == "get" and call.args and not _fixed(call.args[0].value):
        if type(table) is not cst.Dict:
            walker.note_item(dotted(table), "", slot)
            return False
        key, *fallback = call.args
        _walk_values(walker, table, slot)
        walker.walk(key.value, inside(slot, Role.INDEX))
        for argument in fallback:
            walker.walk(argument.value, slot)
        return True
    return False


def is_dict_view(node: cst.BaseExpression) -> bool:
    return type(node) is cst.Call and last_part(callee_of(node.func)) in _VIEWS


def _fixed(key: cst.BaseExpression) -> str:
    """A key or index that is written out; empty for one that is computed."""
    return key.value if type(key) is cst.Integer else string_value(key)


def _walk_values(walker: Walker, table: cst.BaseExpression, slot: Slot) -> bool:
    """Walk each value to `slot` if the table is written out, and say whether it is."""
    if type(table) is cst.Dict:
        for element in table.elements:
            if type(element) is cst.DictElement:
                walker.walk(element.key, inside(slot))
                walker.walk(element.value, slot)
            else:
                walker.walk(element.value, inside(slot))
        return True
    if type(table) is cst.List or type(table) is cst.Tuple:
        for entry in table.elements:
            walker.walk(entry.value, slot)
        return True
    if type(table) is cst.Call and dotted(table.func) == "dict":
        for argument in table.args:
            if argument.keyword is None:
                walker.walk(argument.value, inside(slot))
            else:
                walker.walk(argument.value, slot)
        return True
    return False
