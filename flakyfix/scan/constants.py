"""What counts as a written number: constant expressions, and options in strings.

The rules are free of any syntax tree. The full scan applies them to libcst's, and the
hook's quick list (preview.py) to `ast`'s, so the two see the same numbers.
"""

import operator
import re
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

from flakyfix.core.knobs import Number

CASTS: dict[str, Callable[[Number], Number]] = {"int": int, "float": float}

# Each operator's function, and the name of its node class in libcst and in `ast`.
_OPERATORS: list[tuple[Callable[..., Number], str, str]] = [
    (operator.mul, "Multiply", "Mult"),
    (operator.pow, "Power", "Pow"),
    (operator.add, "Add", "Add"),
    (operator.sub, "Subtract", "Sub"),
    (operator.truediv, "Divide", "Div"),
    (operator.floordiv, "FloorDivide", "FloorDiv"),
    (operator.lshift, "LeftShift", "LShift"),
]
OPERATORS = {name: function for function, *names in _OPERATORS for name in names}

# No count needs more than 64 bits, and computing `9**9**9` would hang the scan.
_MAX_EXPONENT = 64
# A longer string is a document or data, and no command line.
_MAX_COMMAND_LENGTH = 2000
# Longer digits, or a greater value, are an id or a hash, and no amount.
_MAX_OPTION_DIGITS = 19
_MAX_OPTION_VALUE = 1e18

_OPTION_NAME = re.compile(r"--?[A-Za-z][\w.-]*")
_OPTION_VALUE = re.compile(r"\d[\d_]*(?:\.\d*)?(?:[eE][-+]?\d+)?|\.\d+")
_OPTION = re.compile(
    rf"""
    (?: (?<![^\s"']) --? (?P<flag> [A-Za-z][\w.-]* ) [=\ ]  # --epochs 10, anywhere
      | (?<=["']) (?P<key> [A-Za-z][\w.]* ) =  # epochs=10, at the start
    )
    (?P<digits> {_OPTION_VALUE.pattern} ) (?=[\s"'])
    """,
    re.VERBOSE,
)


class Option(NamedTuple):
    """A number in a command line."""

    name: str
    start: int  # of the digits, in the string
    digits: str


def checked(value: object) -> Number | None:
    """`value` if it is a finite int or float."""
    if type(value) is not int and type(value) is not float:
        return None
    if abs(value) <= sys.float_info.max:
        return value
    return None


def fold(function: Callable[..., Number], left: Number, right: Number) -> Number | None:
    """The result of one of `OPERATORS`; None if it is not a finite number."""
    if function in (operator.pow, operator.lshift) and abs(right) > _MAX_EXPONENT:
        return None
    try:
        return checked(function(left, right))
    except (ArithmeticError, TypeError, ValueError):
        return None


def options_in(quoted: str) -> Iterator[Option]:
    """The options with a number in a string, which is given with its quotes."""
    if len(quoted) >= _MAX_COMMAND_LENGTH:
        return
    for match in _OPTION.finditer(quoted):
        name = match["flag"] or match["key"]
        yield Option(name, match.start("digits"), match["digits"])


def option_name(text: str) -> str:
    """`epochs` for `--epochs`; empty for text that is no option."""
    return text.lstrip("-") if _OPTION_NAME.fullmatch(text) else ""


def option_value(text: str) -> Number | None:
    """The amount that the text of an option's value stands for, if any."""
    if len(text) > _MAX_OPTION_DIGITS or not text.isascii():
        return None
    if not _OPTION_VALUE.fullmatch(text):
        return None
    value = parse_number(text)
    return value if value < _MAX_OPTION_VALUE else None


def parse_number(text: str) -> Number:
    """Decimal digits as an int where they spell one, else as a float."""
    digits = text.replace("_", "")
    return int(digits) if digits.isdecimal() else float(digits)
