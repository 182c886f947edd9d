"""Recognises a default that a test checks, and that has to stay."""

import re
from collections.abc import Iterator, Sequence

from flakyfix.core.knobs import Number, Place
from flakyfix.scan.additions.reached import ReachedCode
from flakyfix.scan.facts import (
    BINDING_ROLES,
    NO_INDEX,
    Flag,
    Role,
    Scope,
    Slot,
    last_part,
)
from flakyfix.scan.names import words

_SAYS_DEFAULT = frozenset({"default", "defaults"})
# A comment also speaks of other things that have a default, such as weights.
_OF_ALL_DEFAULTS = r"defaults|default (param|setting|option|arg|value|config|hyper)"


def speaks_of_defaults(code: ReachedCode, scope: Scope, name: str) -> bool:
    """In the name, docstring or comments of `scope`, or of a test that runs it."""
    tests = code.reach.tests_of(scope)
    titles = [test.partition("::")[2] for test in tests]
    for each in {scope, *(code.reach.tests[test].function for test in tests)}:
        title, *comments = code.description(each).split("#")
        titles.append(title)
        for comment in map(words, comments):
            is_named = "default" in comment and not set(words(name)).isdisjoint(comment)
            if is_named or re.search(_OF_ALL_DEFAULTS, " ".join(comment)):
                return True
    return any(not _SAYS_DEFAULT.isdisjoint(words(title)) for title in titles)


def is_checked(scopes: Sequence[Scope], callee: str, name: str, value: int) -> bool:
    """Whether the code reads the parameter back, or relies on its present value."""
    for scope in scopes:
        if name in scope.fields_read or name in scope.fields_set:
            return True
        for literal, slot in scope.numbers:
            # A history may hold the starting point too, and an index is one less.
            is_near = slot.flags & Flag.EQUAL and abs(literal.value - value) == 1
            if is_near and slot.flags & Flag.CHECKED:
                return True
            if literal.value == value:
                uses = [(scope, slot), *_uses_of_variable(slot, scopes)]
                if any(_relies_on(*use, callee, name) for use in uses):
                    return True
    return False


def _uses_of_variable(
    slot: Slot, scopes: Sequence[Scope]
) -> Iterator[tuple[Scope, Slot]]:
    if slot.role not in BINDING_ROLES:
        return
    variables = {last_part(each) for each in slot.label.split(",")}
    for scope in scopes:
        for name, slots in scope.uses.items():
            if last_part(name) in variables:
                yield from ((scope, each) for each in slots)


def _relies_on(scope: Scope, slot: Slot, callee: str, name: str) -> bool:
    """Whether a number equals the default on purpose, and not as in `X[:100]`."""
    if slot.flags & (Flag.CHECKED | Flag.DIVISOR) or last_part(slot.label) == name:
        return True
    if slot.role is Role.POSITIONAL and slot.call != NO_INDEX:
        return last_part(scope.calls[slot.call].callee) == callee
    return "expect" in slot.label.lower()


def values_passed(scope: Scope, name: str) -> tuple[tuple[Place, Number], ...]:
    """Those that other calls give the parameter, perhaps to compare less with more."""
    return tuple(
        ((scope.path, literal.offset), literal.value)
        for literal, slot in scope.numbers
        if slot.role is Role.KEYWORD and slot.label == name
    )
