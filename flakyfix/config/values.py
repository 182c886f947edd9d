"""Reading one setting's value, as it was typed or as TOML gives it.

Each parser raises ValueError with what it expected. They are not pydantic's, because
the commit hook reads the settings too: importing pydantic and building one validator
takes 0.15 s of CPU, where all the imports of `check` take 0.26 s.
"""

import configparser
import re
import shlex
import sys
from collections.abc import Callable
from typing import TypeVar

_Number = TypeVar("_Number", int, float)

_SECONDS_IN = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}
# An amount and its unit. Only the last amount may lack one.
_DURATION_PART = r"(\d+(?:\.\d+)?|\.\d+)(min|[smh]|$)"
# No real duration is longer, and hundreds of digits would overflow to infinity.
_DURATION_CHARACTERS = 40
_GOALS = ("auto", "fast", "stable")


def duration(value: object) -> float:
    """Seconds, from text such as "90", "15m" or "1h 30min"."""
    typed = str(value).lower().replace(" ", "")
    total = 0.0
    is_short = len(typed) < _DURATION_CHARACTERS
    if is_short and re.fullmatch(f"(?:{_DURATION_PART})+", typed):
        for amount, unit in re.findall(_DURATION_PART, typed):
            total += float(amount) * _SECONDS_IN[unit]
    if total <= 0:
        raise ValueError("a time such as 90s, 15m or 1h30m")
    return total


def duration_or_none(value: object) -> float | None:
    """With "none", an option lifts the limit that a file sets."""
    return None if str(value).lower() == "none" else duration(value)


def bounded(
    convert: Callable[[str], _Number], least: float, most: float, expected: str
) -> Callable[[object], _Number]:
    """A parser of numbers from `least` to `most`."""

    def parse(value: object) -> _Number:
        try:
            # Through text, so that `true` and 2.5 are no whole numbers.
            number = convert(str(value))
        except ValueError:
            raise ValueError(expected) from None
        if not least <= number <= most:
            raise ValueError(expected)
        return number

    return parse


def share(typed: str) -> float:
    """From "0.05" or "5%"."""
    return float(typed.removesuffix("%")) / 100 if typed.endswith("%") else float(typed)


def seconds(typed: str) -> float:
    """From "0.1" or "0.1s"."""
    return float(typed.removesuffix("s"))


def text(value: object) -> str:
    """Any string but the empty one."""
    if not isinstance(value, str) or not value:
        raise ValueError("text")
    return value


def goal(value: object) -> str:
    """What `tune` aims at."""
    if value not in _GOALS:
        raise ValueError("auto, fast or stable")
    return str(value)


def switch(value: object) -> bool:
    """From any spelling of true or false that an INI file allows."""
    state = configparser.ConfigParser.BOOLEAN_STATES.get(str(value).lower())
    if state is None:
        raise ValueError("true or false")
    return state


def words(value: object) -> tuple[str, ...]:
    """From a list, or from text with commas or white space between the words."""
    if isinstance(value, str):
        value = re.findall(r"""[^\s,"']+""", value)
    return _strings(value)


def arguments(value: object) -> tuple[str, ...]:
    """From a list, or from text that is split as a shell would."""
    if isinstance(value, str):
        # Text that was copied from a web page has these in place of spaces.
        lexer = shlex.shlex(value.replace("\N{NO-BREAK SPACE}", " "), posix=True)
        lexer.whitespace_split, lexer.commenters = True, ""
        if sys.platform == "win32":  # A backslash is a part of a path there.
            lexer.escape = ""
        value = list(lexer)
    return _strings(value)


def _strings(value: object) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(each, str) for each in value):
        raise ValueError("a list of strings")
    return tuple(value)
