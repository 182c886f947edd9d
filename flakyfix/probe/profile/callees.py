"""Notes what test code calls in a first run, and the defaults that those calls have."""

from __future__ import annotations

import sys
from contextlib import suppress

from ..loading import Loader
from ..protocol import SeenCall, SeenDefault, Span
from .defaults import Definition, definitions_of
from .hidden_limits import HiddenLimits

_callees: dict[Span, list[list[Definition]]] = {}  # for each look


def note(span: Span, function: object) -> None:
    with suppress(Exception):  # a signature may be missing, or be made on demand
        _callees.setdefault(span, []).append(definitions_of(function))


def seen_calls(loader: Loader, hidden: HiddenLimits) -> list[SeenCall]:
    """With the defaults that all the callees of one place have."""
    calls = []
    for span, looks in list(_callees.items()):
        tables = [_library_defaults(each, loader, hidden) for each in looks]
        shared = []
        for name in next(iter(tables), {}):
            if all(name in table for table in tables):
                # Below the least value, no callee gets more work than before.
                positions = [table[name]["position"] for table in tables]
                position = min((at for at in positions if at is not None), default=None)
                least = min(table[name]["value"] for table in tables)
                shared.append(SeenDefault(name=name, value=least, position=position))
        if shared:
            calls.append(SeenCall(span=span, defaults=shared))
    return calls


def _library_defaults(
    definitions: list[Definition], loader: Loader, hidden: HiddenLimits
) -> dict[str, SeenDefault]:
    """Without those of test code, which the scan finds, or of Python and pytest."""
    standard = getattr(sys, "stdlib_module_names", ())  # Python 3.10
    found: list[SeenDefault] = []
    for definition in definitions:
        file = getattr(sys.modules.get(definition.module), "__file__", None) or ""
        path = loader.relative(file) if file else None
        package = definition.module.partition(".")[0]
        is_tool = path is None and (package in standard or package == "_pytest")
        if is_tool:
            continue
        if path not in loader.test_code:
            found += definition.integers
        for name, position in definition.unset.items():
            value = hidden.stands_for(name)
            if value:
                found.append(SeenDefault(name=name, value=value, position=position))
        if definition.code:
            further = hidden.behind_keywords(definition.code)
            found += (each for each in further if each["name"] not in definition.taken)
    table: dict[str, SeenDefault] = {}
    for default in found:
        table.setdefault(default["name"], default)
    return table
