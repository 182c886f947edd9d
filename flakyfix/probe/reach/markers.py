"""A stand-in for a number, which reports every use and otherwise acts as the number.

It is no subclass of int or float, since compiled code would read such a number without
calling any of its methods. Processes that a test starts import this module too, so it
does not import pytest.
"""

from __future__ import annotations

import ast
import builtins
import math
import operator
import os
from collections.abc import Iterable
from typing import Any, Callable

# Names a file. Another process says that it used a marker by making that file.
FLAG_VARIABLE = "FLAKYFIX_MARKER_USED"

# Written around a literal. It has no quotes, as it may stand inside an f-string.
_OPENING = "__import__(bytes({}).decode()).reach.markers.mark_for_flakyfix("
_FUNCTION = "mark_for_flakyfix"

# The special methods of a number, by the module that has a function for each.
_FORWARDED = {
    builtins: "abs bool complex divmod float format hash int repr round str",
    math: "ceil floor trunc",
    operator: "eq ne lt le gt ge index invert neg pos",
}
_ARITHMETIC = "add sub mul truediv floordiv mod pow lshift rshift and or xor".split()

_listener: Callable[[], None] | None = None
_listening_process = 0


class FlakyfixMarker:
    __slots__ = ("_number",)

    def __init__(self, number: float) -> None:
        self._number = number

    def __getattribute__(self, name: str) -> Any:
        number = object.__getattribute__(self, "_number")
        # `isinstance` asks for this, and its answer does not depend on the value.
        if name == "__class__":
            return type(number)
        attribute = getattr(number, name)
        report_use()
        if name == "__reduce_ex__":  # a copy or a pickle holds the plain number
            return lambda protocol: (type(number), (number,))
        return attribute


def mark_for_flakyfix(number: float) -> object:
    """What the marked source calls."""
    if _listener is None:
        # A process that was started afresh. We cannot follow the number any further.
        report_use()
        return number
    return FlakyfixMarker(number)


def listen(listener: Callable[[], None], flag_file: str) -> None:
    """Call `listener` at each use in this process. Others make `flag_file`."""
    global _listener, _listening_process
    _listener, _listening_process = listener, os.getpid()
    os.environ[FLAG_VARIABLE] = flag_file


def can_mark(source: bytes, offset: int, length: int) -> bool:
    """Whether a call can stand for these bytes. Inside a string it cannot."""
    try:
        tree = ast.parse(marked(source, [(offset, length)]))
    except (SyntaxError, ValueError):
        return False
    return any(getattr(node, "attr", "") == _FUNCTION for node in ast.walk(tree))


def marked(source: bytes, spans: Iterable[tuple[int, int]]) -> bytes:
    """`source` with a marker for the literal at each offset and length."""
    opening = _OPENING.format(list(__name__.encode())).encode()
    for offset, length in sorted(set(spans), reverse=True):
        end = offset + length
        source = source[:offset] + opening + source[offset:end] + b")" + source[end:]
    return source


def report_use() -> None:
    if _listener is not None and os.getpid() == _listening_process:
        _listener()
    elif FLAG_VARIABLE in os.environ:
        with open(os.environ[FLAG_VARIABLE], "a"):
            pass


def _plain(value: object) -> Any:
    if type(value) is FlakyfixMarker:
        return object.__getattribute__(value, "_number")
    return value


def _forward(name: str, operation: Callable[..., Any], swapped: bool = False) -> None:
    def method(*arguments: object) -> Any:
        report_use()
        operands = [_plain(argument) for argument in arguments]
        if swapped:
            operands.reverse()
        return operation(*operands)

    setattr(FlakyfixMarker, f"__{name}__", method)


def _forward_operators() -> None:
    """Python looks operators up on the class, past `__getattribute__`."""
    for module, names in _FORWARDED.items():
        for name in names.split():
            _forward(name, getattr(module, name))
    for name in _ARITHMETIC:
        _forward(name, getattr(operator, f"__{name}__"))
        _forward(f"r{name}", getattr(operator, f"__{name}__"), swapped=True)
    _forward("rdivmod", divmod, swapped=True)


_forward_operators()
