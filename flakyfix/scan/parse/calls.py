"""Walks a call and its arguments."""

import re
from collections.abc import Sequence

import libcst as cst

from flakyfix.scan.facts import NO_INDEX, Call, Flag, Role, Slot, last_part
from flakyfix.scan.parse.lookups import walk_dict_method
from flakyfix.scan.parse.nodes import (
    callee_of,
    dotted,
    keyword_of,
    string_value,
    subject,
)
from flakyfix.scan.parse.slots import INHERITED, entry, inside
from flakyfix.scan.parse.special_calls import SPECIAL_CALLS
from flakyfix.scan.parse.walker import Walker

_EXPECTS = re.compile(
    r"(?:assert_?)?(?:(?P<error>raises)|warns)\w*|deprecated_call", re.IGNORECASE
)
_ASSERTION = re.compile(r"_?assert\w*|isclose|allclose|array_equal|approx")
_EXACT_ASSERTION = re.compile("(?<!almost)(?<!almost_)equal|shape|len", re.IGNORECASE)
_SHAPE_ASSERTION = re.compile("shape|len", re.IGNORECASE)
# An assertion compares its first two arguments. The others are tolerances or messages.
_OPERANDS = 2
# Their arguments are expected values if their result is one.
_WRAPS_EXPECTED = frozenset({"array", "asarray", "tensor", "abs", "all"})
# With keywords, these set fields of their first argument, or of their receiver.
_FUNCTIONS_THAT_SET = frozenset({"replace", "evolve", "dict"})
_METHODS_THAT_SET = frozenset({"_replace", "replace", "update", "set_params"})


def expectation(callee: str) -> int:
    """The flags for code under `pytest.raises`, `assertWarns` or the like; else 0."""
    found = _EXPECTS.fullmatch(last_part(callee))
    if found is None:
        return 0
    return Flag.RAISES | Flag.ERROR if found["error"] else Flag.RAISES


def walk_call(walker: Walker, node: cst.Call, slot: Slot) -> None:
    callee = callee_of(node.func)
    arguments = node.args
    if walk_dict_method(walker, node, callee, slot):
        return
    if callee.startswith("super()."):
        walker.note_name(callee, inside(slot))
    elif dotted(node.func):
        walker.note_name(callee, inside(slot, Role.CALL))
    else:
        walker.walk(node.func, inside(slot))

    # `partial(fit, steps=5)` counts as `fit(steps=5)`.
    if last_part(callee) == "partial" and arguments and dotted(arguments[0].value):
        callee = dotted(arguments[0].value)
        walker.walk(arguments[0].value, inside(slot, Role.CALL))
        arguments = arguments[1:]

    walk_special = SPECIAL_CALLS.get(last_part(callee))
    if walk_special is not None and walk_special(walker, callee, arguments, slot):
        return
    call = _describe(callee, arguments, slot)
    walker.scope.calls.append(call)
    _note_overrides(walker, call, arguments)
    _walk_arguments(walker, callee, arguments, slot)


def _describe(callee: str, arguments: Sequence[cst.Arg], slot: Slot) -> Call:
    positionals = 0
    keywords = []
    is_starred = False
    for argument in arguments:
        if argument.keyword is not None:
            keywords.append(argument.keyword.value)
        elif argument.star:
            is_starred = True
        else:
            positionals += 1
    target = ""
    if slot.role is Role.ASSIGNMENT and not slot.path:
        target = slot.label
    return Call(callee, positionals, tuple(keywords), is_starred, target)


def _walk_arguments(
    walker: Walker, callee: str, arguments: Sequence[cst.Arg], slot: Slot
) -> None:
    """Walk the arguments of the call that was last added to the scope."""
    call = len(walker.scope.calls) - 1
    verb = last_part(callee)
    flags = (slot.flags & INHERITED) | expectation(verb)
    if verb in _WRAPS_EXPECTED:
        flags |= slot.flags & (Flag.CHECKED | Flag.EQUAL)

    positional_flags = flags
    has_operands = False
    if _ASSERTION.fullmatch(verb):
        flags |= Flag.ASSERTED
        positional_flags |= Flag.CHECKED | Flag.ASSERTED
        # A test's own helper may take its arguments in any order.
        is_helper = callee.startswith(("_", "self._"))
        has_operands = not is_helper and len(arguments) >= _OPERANDS

    is_after_star = False
    previous_text = ""
    for position, argument in enumerate(arguments):
        if argument.star:
            is_after_star = True
        keyword = keyword_of(argument)
        if keyword and callee == "dict":
            inner = entry(slot, keyword)
        elif keyword:
            inner = Slot(Role.KEYWORD, keyword, call, NO_INDEX, (), 0, flags)
        elif has_operands and position < _OPERANDS:
            other = arguments[1 - position].value
            inner = _operand(verb, other, call, position, positional_flags)
        elif is_after_star:  # its position is unknown
            inner = inside(slot)
        else:
            inner = Slot(Role.POSITIONAL, "", call, position, (), 0, positional_flags)
        value = argument.value
        if not (
            previous_text and walker.walk_option_value(previous_text, value, inner)
        ):
            walker.walk(value, inner)
        previous_text = string_value(value)


def _operand(
    verb: str, other: cst.BaseExpression, call: int, position: int, flags: int
) -> Slot:
    """The slot of an argument that the assertion `verb` compares with `other`."""
    if _EXACT_ASSERTION.search(verb):
        flags |= Flag.EQUAL
    label = subject(other)
    if _SHAPE_ASSERTION.search(verb):
        label = "shape"
    return Slot(Role.COMPARE, label, call, position, flags=flags)


def _note_overrides(walker: Walker, call: Call, arguments: Sequence[cst.Arg]) -> None:
    """Note what `replace(config, steps=5)` and `config.update(steps=5)` hide."""
    receiver, _, verb = call.callee.rpartition(".")
    first = None
    if arguments and arguments[0].keyword is None:
        first = arguments[0].value
    if verb == "update" and type(first) is cst.Dict:
        for element in first.elements:
            if type(element) is cst.DictElement and string_value(element.key):
                walker.note_override(receiver, string_value(element.key))

    if first is not None and verb in _FUNCTIONS_THAT_SET:
        base = dotted(first)
    elif verb in _METHODS_THAT_SET:
        base = receiver
    else:
        return
    for keyword in call.keywords:
        walker.note_override(base, keyword)
