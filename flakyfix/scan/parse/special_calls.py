"""Calls that only carry values somewhere else, such as `parametrize` and `int`.

Each function here walks the arguments and returns True. If the call only shares its
name with the one that is meant, it walks nothing and returns False.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile

import libcst as cst

from flakyfix.scan.facts import ANY_FIXTURE, Flag, Role, Slot, last_part
from flakyfix.scan.parse.nodes import dotted, keyword_of, string_value
from flakyfix.scan.parse.slots import inside
from flakyfix.scan.parse.walker import Walker

Arguments = Sequence[cst.Arg]


def _walk(
    walker: Walker, arguments: Arguments, outer: Slot, special: Mapping[int, Slot]
) -> bool:
    """Walk each argument to the slot that `special` has for its index, if any."""
    for index, argument in enumerate(arguments):
        walker.walk(argument.value, special.get(index, inside(outer)))
    return True


def _request(walker: Walker, callee: str, arguments: Arguments, slot: Slot) -> bool:
    """`usefixtures("data")`"""
    for argument in arguments:
        walker.scope.requests.append(string_value(argument.value) or ANY_FIXTURE)
    return _walk(walker, arguments, slot, {})


def _parametrize(walker: Walker, callee: str, arguments: Arguments, slot: Slot) -> bool:
    """`parametrize("steps, rate", [...])`"""
    if len(arguments) <= 1:
        return False
    positions = {keyword_of(each): index for index, each in enumerate(arguments)}
    names = _column_names(arguments[positions.get("argnames", 0)].value)
    if "indirect" not in positions:
        walker.scope.parametrized += names
    table = inside(slot, Role.PARAMETRIZE, ",".join(names), Flag.CASE)
    return _walk(walker, arguments, slot, {positions.get("argvalues", 1): table})


def _column_names(node: cst.BaseExpression) -> list[str]:
    if type(node) is cst.Tuple or type(node) is cst.List:
        return [string_value(element.value) or "_" for element in node.elements]
    text = string_value(node)
    if type(node) is cst.ConcatenatedString and isinstance(node.evaluated_value, str):
        text = node.evaluated_value
    return re.findall(r"\w+", text)


def _fixture(walker: Walker, callee: str, arguments: Arguments, slot: Slot) -> bool:
    """`fixture(name="steps", autouse=True, params=[...])`"""
    scope = walker.scope
    special = {}
    for index, argument in enumerate(arguments):
        keyword = keyword_of(argument)
        if keyword == "autouse" and dotted(argument.value) != "False":
            scope.autouse = True
        elif keyword == "name":
            scope.fixture = string_value(argument.value) or scope.fixture
        elif keyword == "params":
            special[index] = inside(slot, Role.PARAMETRIZE, scope.name, Flag.CASE)
    return _walk(walker, arguments, slot, special)


def _param(walker: Walker, callee: str, arguments: Arguments, slot: Slot) -> bool:
    """`pytest.param(100, 0.1, id="small")`, as a row of a list."""
    if callee not in ("pytest.param", "param") or not slot.path:
        return False
    values = list(takewhile(lambda argument: argument.keyword is None, arguments))
    if len(values) == 1 and "," not in slot.label:
        walker.walk(values[0].value, slot)
    else:
        walker.walk_items(values, slot)
    return _walk(walker, arguments[len(values) :], slot, {})


def _product(walker: Walker, callee: str, arguments: Arguments, slot: Slot) -> bool:
    """`itertools.product` as a parametrize list, or absl's `parameterized.product`."""
    is_whole_list = slot.role is Role.PARAMETRIZE and not slot.path
    if is_whole_list and "," in slot.label:
        columns = [slot._replace(label=name) for name in slot.label.split(",")]
    elif "parameterized" in callee:
        columns = [inside(slot, Role.TABLE, keyword_of(each)) for each in arguments]
    else:
        return False
    return _walk(walker, arguments, slot, dict(enumerate(columns)))


def _parameters(walker: Walker, callee: str, arguments: Arguments, slot: Slot) -> bool:
    """`parameterized.parameters(...)`, whose columns are the function's parameters."""
    if "parameterized" not in callee:
        return False
    names = walker.scope.parameters
    if walker.scope.is_member:
        names = names[1:]
    if last_part(callee) == "named_parameters":
        names = ["_", *names]  # each row starts with the name of its case
    table = inside(slot, Role.TABLE, ",".join(names))
    if len(arguments) > 1:
        walker.walk_items(arguments, table)
        return True
    return _walk(walker, arguments, slot, {0: table})


def _conversion(walker: Walker, callee: str, arguments: Arguments, slot: Slot) -> bool:
    """`int(steps)`, which stands for its argument."""
    if len(arguments) != 1:
        return False
    return _walk(walker, arguments, slot, {0: slot})


def _lookup(walker: Walker, callee: str, arguments: Arguments, slot: Slot) -> bool:
    """`config.get("steps", 300)`"""
    key = _key_before_last(arguments)
    if not key or arguments[-1].keyword is not None:
        return False
    walker.scope.fields_read.append(key)
    fallback = inside(slot, Role.ENTRY, key)
    return _walk(walker, arguments, slot, {len(arguments) - 1: fallback})


def _setter(walker: Walker, callee: str, arguments: Arguments, slot: Slot) -> bool:
    """`monkeypatch.setattr(config, "steps", 300)`"""
    key = _key_before_last(arguments)
    if not key:
        return False
    value = inside(slot, Role.ENTRY, last_part(key))
    return _walk(walker, arguments, slot, {len(arguments) - 1: value})


def _key_before_last(arguments: Arguments) -> str:
    return "" if len(arguments) <= 1 else string_value(arguments[-2].value)


# By the last part of the callee's name.
SPECIAL_CALLS: dict[str, Callable[[Walker, str, Arguments, Slot], bool]] = {
    "parametrize": _parametrize,
    "fixture": _fixture,
    "param": _param,
    "product": _product,
    **dict.fromkeys(["usefixtures", "getfixturevalue", "lazy_fixture", "lf"], _request),
    **dict.fromkeys(["parameters", "named_parameters", "expand"], _parameters),
    **dict.fromkeys(["int", "float", "tuple", "list", "Size"], _conversion),
    **dict.fromkeys(["constant", "constant_schedule"], _conversion),
    **dict.fromkeys(["get", "pop", "setdefault", "getenv", "getattr"], _lookup),
    **dict.fromkeys(["setattr", "setenv", "setitem"], _setter),
}
