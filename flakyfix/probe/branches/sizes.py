"""Notes the whole numbers that a line compares or divides, when it first runs.

Vectorised code takes no branch that would show how many blocks it had, or on which side
of a threshold it was. Names are only looked up, so none of the project's code runs.
"""

from __future__ import annotations

import linecache
import re
from types import FrameType
from typing import Any

from ..introspection import own_attributes

_TEXT = re.compile(r"""'[^']*'|"[^"]*"|#.*""")
_DIVIDES = re.compile(
    r"//|%|divmod\(|ceil\(|reshape\(|split\(|range\((?:\([^()]*\)|[^(),])*,.*,"
)
_COMPARES = re.compile(r"(?<![-<>])[<>](?![<>])|\b(min|max|minimum|maximum|clip)\(")
_OPERAND = re.compile(r"(?<![\w.])(\d[\d_]*(?![\w.])|[A-Za-z_]\w*(?:\.\w+)?)")
_SEQUENCES = (list, tuple, bytes, range)
_ARRAY_PACKAGES = ("numpy", "torch", "pandas")


def operands(frame: FrameType, number: int) -> tuple[bool, dict[str, int]] | None:
    """Whether that line divides, and its numbers and lengths by their text."""
    line = _TEXT.sub("", linecache.getline(frame.f_code.co_filename, number))
    divides = bool(_DIVIDES.search(line))
    if not divides and not _COMPARES.search(line):
        return None
    found = {}
    for text in _OPERAND.findall(line):
        size = int(text.replace("_", "")) if text[0].isdigit() else _size(frame, text)
        if size is not None:
            found[text] = size
    return (divides, found) if len(found) > 1 else None


def lengths(frame: FrameType) -> set[int]:
    """Those of the data that a function is given, along every axis."""
    return {length for value in frame.f_locals.values() for length in _shape(value)}


def _size(frame: FrameType, text: str) -> int | None:
    name, _, attribute = text.partition(".")
    value = frame.f_locals.get(name, frame.f_globals.get(name))
    if attribute and not _shape(value):
        value = _attribute(value, attribute)
    return value if type(value) is int else next(iter(_shape(value)), None)


def _attribute(owner: object, name: str) -> object:
    """Without a call of a property or of `__getattr__`."""
    namespaces = [own_attributes(owner), *map(vars, type(owner).__mro__)]
    return next((each[name] for each in namespaces if name in each), None)


def _shape(value: Any) -> tuple[int, ...]:
    kind = type(value)
    if kind in _SEQUENCES:
        try:
            return (len(value),)
        except OverflowError:  # a vast range
            return ()
    is_array = kind.__name__ in ("ndarray", "Tensor", "DataFrame", "Series")
    if is_array and kind.__module__.startswith(_ARRAY_PACKAGES):
        try:
            return tuple(each for each in value.shape if type(each) is int)
        except (AttributeError, RuntimeError):  # half built, or a nested tensor
            return ()
    return ()
