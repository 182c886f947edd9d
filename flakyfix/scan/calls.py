"""Walks a libcst call: its arguments, and the calls that mean something to pytest."""

import re
from itertools import takewhile

import libcst as cst

from flakyfix.scan.expressions import Expressions, apart, dotted, entry, subject
from flakyfix.scan.facts import Call, Flag, Slot, last_part
from flakyfix.scan.literals import string_value

_EXPECTS_TROUBLE = re.compile(
    r"(?:assert_?)?(?:raises|warns)\w*|deprecated_call", re.IGNORECASE
)
_ASSERTION = re.compile(r"_?assert\w*|isclose|allclose|array_equal|approx")
_PASSES_ON = frozenset(
    {"int", "float", "tuple", "list", "Size", "constant", "constant_schedule"}
)
_HOLDS_EXPECTED = frozenset({"array", "asarray", "tensor", "abs", "all"})
_LOOKUPS = frozenset({"get", "pop", "setdefault", "getenv", "getattr"})
_SETTERS = frozenset({"setattr", "setenv", "setitem"})
_REQUESTS = frozenset({"usefixtures", "getfixturevalue", "lazy_fixture", "lf"})
_ABSL_TABLES = frozenset({"parameters", "named_parameters", "expand"})
_SPECIAL = (
    _PASSES_ON
    | _LOOKUPS
    | _SETTERS
    | _REQUESTS
    | _ABSL_TABLES
    | {"parametrize", "fixture", "param", "product"}
)
_COPIES = frozenset({"replace", "evolve", "dict"})
_METHOD_COPIES = frozenset({"_replace", "replace", "update", "set_params"})


def expects_trouble(callee: str) -> bool:
    return bool(_EXPECTS_TROUBLE.fullmatch(last_part(callee)))


def callee_of(node: cst.BaseExpression) -> str:
    if name := dotted(node):
        return name
    if type(node) is cst.Attribute:
        maker = dotted(node.value.func) if type(node.value) is cst.Call else ""
        return f"{maker}().{node.attr.value}" if maker else f"?.{node.attr.value}"
    return "?"


def walk_call(walker: Expressions, node: cst.Call, slot: Slot) -> None:
    callee = callee_of(node.func)
    verb = last_part(callee)
    arguments = list(node.args)
    if callee.startswith("super()."):
        walker.name(callee, apart(slot))
    elif type(node.func) is cst.Name or dotted(node.func):
        walker.name(callee, apart(slot, "call"))
    else:
        walker.walk(node.func, apart(slot))
    if verb == "partial" and arguments and (wrapped := dotted(arguments[0].value)):
        callee, verb = wrapped, last_part(wrapped)
        walker.walk(arguments.pop(0).value, apart(slot, "call"))
    if verb in _SPECIAL and _walk_special(walker, callee, arguments, slot):
        return

    scope = walker.scope
    index = len(scope.calls)
    keywords = tuple(
        argument.keyword.value for argument in arguments if argument.keyword
    )
    positionals = sum(
        not argument.keyword and not argument.star for argument in arguments
    )
    target = slot.label if slot.role == "assignment" and not slot.path else ""
    scope.calls.append(
        Call(
            callee,
            positionals,
            keywords,
            any(argument.star for argument in arguments),
            target,
        )
    )
    _note_overrides(walker, callee, arguments, keywords)

    flags = apart(slot).flags | (Flag.RAISES if expects_trouble(callee) else 0)
    is_assertion = bool(_ASSERTION.fullmatch(verb))
    walker.assertions += is_assertion
    if verb in _HOLDS_EXPECTED:
        flags |= slot.flags & (Flag.CHECKED | Flag.EQUAL)
    is_position_known = True
    option = None
    for position, argument in enumerate(arguments):
        is_position_known &= not argument.star
        if argument.keyword and callee == "dict":
            inner = entry(slot, argument.keyword.value)
        elif argument.keyword:
            inner = Slot("keyword", argument.keyword.value, index, -1, (), 0, flags)
        elif (
            is_assertion
            and not callee.startswith(("_", "self._"))
            and position < 2
            and len(arguments) > 1
        ):
            equal = (
                Flag.EQUAL
                if re.search(
                    "(?<!almost)(?<!almost_)equal|shape|len", verb, re.IGNORECASE
                )
                else 0
            )
            other = (
                "shape"
                if re.search("shape|len", verb, re.IGNORECASE)
                else subject(arguments[1 - position].value)
            )
            inner = Slot(
                "compare", other, index, position, (), 0, flags | Flag.CHECKED | equal
            )
        elif is_position_known:
            inner = Slot(
                "positional",
                "",
                index,
                position,
                (),
                0,
                flags | (Flag.CHECKED if is_assertion else 0),
            )
        else:
            inner = apart(slot)
        if not option or not walker.option_value(option, argument.value, inner):
            walker.walk(argument.value, inner)
        option = string_value(argument.value)


def _walk_special(
    walker: Expressions, callee: str, arguments: list[cst.Arg], slot: Slot
) -> bool:
    """Walk the arguments of a call that only carries values to somewhere else."""
    verb, scope = last_part(callee), walker.scope
    texts = [string_value(argument.value) for argument in arguments]
    slots = [apart(slot)] * len(arguments)
    if verb in _REQUESTS:
        scope.requests += [text or "*" for text in texts]
    elif verb == "parametrize" and len(arguments) > 1:
        keywords = [
            argument.keyword and argument.keyword.value for argument in arguments
        ]
        names = _case_names(
            arguments[keywords.index("argnames") if "argnames" in keywords else 0].value
        )
        if "indirect" not in keywords:
            scope.parametrized += names
        values = keywords.index("argvalues") if "argvalues" in keywords else 1
        slots[values] = apart(slot, "parametrize", ",".join(names), Flag.CASE)
    elif verb == "fixture":
        for index, argument in enumerate(arguments):
            keyword = argument.keyword and argument.keyword.value
            scope.autouse |= keyword == "autouse" and dotted(argument.value) != "False"
            if keyword == "name" and texts[index]:
                scope.fixture = texts[index] or ""
            elif keyword == "params":
                slots[index] = apart(slot, "parametrize", scope.name, Flag.CASE)
    elif callee in ("pytest.param", "param") and slot.path:
        values_given = list(takewhile(lambda argument: not argument.keyword, arguments))
        if len(values_given) == 1 and "," not in slot.label:
            walker.walk(values_given[0].value, slot)
        else:
            walker.items(values_given, slot)
        arguments = arguments[len(values_given) :]
    elif (
        verb == "product"
        and slot.role == "parametrize"
        and not slot.path
        and "," in slot.label
    ):
        slots = [slot._replace(label=name) for name in slot.label.split(",")] + slots
    elif verb == "product" and "parameterized" in callee:
        slots = [
            apart(slot, "table", argument.keyword.value if argument.keyword else "")
            for argument in arguments
        ]
    elif verb in _ABSL_TABLES and "parameterized" in callee:
        names = ["_"] * (verb == "named_parameters") + scope.parameters[
            scope.owner >= 0 :
        ]
        table = apart(slot, "table", ",".join(names))
        if len(arguments) > 1:
            walker.items(arguments, table)
            return True
        slots = [table]
    elif verb in _PASSES_ON and len(arguments) == 1:
        slots = [slot]
    elif (
        verb in _LOOKUPS
        and len(arguments) > 1
        and texts[-2]
        and not arguments[-1].keyword
    ):
        scope.fields_read.append(texts[-2])
        slots[-1] = apart(slot, "entry", texts[-2])
    elif verb in _SETTERS and len(arguments) > 1 and texts[-2]:
        slots[-1] = apart(slot, "entry", last_part(texts[-2]))
    else:
        return False
    for argument, inner in zip(arguments, slots, strict=False):
        walker.walk(argument.value, inner)
    return True


def _case_names(node: cst.BaseExpression) -> list[str]:
    if type(node) is cst.Tuple or type(node) is cst.List:
        return [string_value(element.value) or "_" for element in node.elements]
    text = (
        node.evaluated_value
        if type(node) is cst.ConcatenatedString
        else string_value(node)
    )
    return re.findall(r"\w+", text) if isinstance(text, str) else []


def _note_overrides(
    walker: Expressions,
    callee: str,
    arguments: list[cst.Arg],
    keywords: tuple[str, ...],
) -> None:
    receiver, _, verb = callee.rpartition(".")
    first = arguments[0].value if arguments and not arguments[0].keyword else None
    if verb == "update" and type(first) is cst.Dict:
        for element in first.elements:
            if type(element) is cst.DictElement and (key := string_value(element.key)):
                walker.override(receiver, key)
    base = (
        dotted(first)
        if first and verb in _COPIES
        else receiver
        if verb in _METHOD_COPIES
        else ""
    )
    for keyword in keywords:
        walker.override(base, keyword)
