"""Puts remarks into words, from the sentences in remarks.toml."""

import math
import string
import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from flakyfix.core.knobs import Values
from flakyfix.core.remarks import Remark
from flakyfix.report import wording
from flakyfix.report.escaping import gist

_MOST_LISTED = 8  # items; the rest are counted
# A time for --budget is in seconds up to this, then in minutes, then in hours.
_MOST_SECONDS = 100
_MOST_MINUTES = 120


def words(remark: Remark | None, brief: bool = False) -> str:
    """If `brief`, a test's error takes one line."""
    if remark is None:
        return ""
    section, _, name = remark.key.partition(".")
    return _Formatter(brief).format(sentences()[section][name], **remark.facts)


@cache
def sentences(file: str = "remarks.toml") -> dict[str, dict[str, Any]]:
    text = files(__package__).joinpath(file).read_text(encoding="utf-8")
    return tomllib.loads(text)


def setting(values: Values) -> str:
    parts = dict.fromkeys(f"{knob.name}={value:g}" for knob, value in values.items())
    return ", ".join(parts).replace("e+0", "e") or "the original"


def clock(seconds: float) -> str:
    """As --budget takes it, rounded up."""
    if seconds < _MOST_SECONDS:
        return f"{math.ceil(max(0, seconds))}s"
    minutes = seconds / 60
    if minutes < _MOST_MINUTES:
        return f"{math.ceil(minutes)}m"
    return f"{math.ceil(minutes / 60)}h"


class _Formatter(string.Formatter):
    """remarks.toml lists the formats that this adds."""

    def __init__(self, brief: bool) -> None:
        self._brief = brief

    def format_field(self, value: Any, format_spec: str) -> str:
        if value is None or isinstance(value, Remark):
            return words(value, self._brief)
        if isinstance(value, Mapping):
            return setting(value)
        if isinstance(value, list):
            items = [words(item, self._brief) for item in value]
            return (format_spec or ", ").join(wording.first_few(items, _MOST_LISTED))
        if self._brief and isinstance(value, str) and "\n" in value:
            return gist(value)
        if format_spec == "percent":
            return wording.percent(value)
        if format_spec == "clock":
            return clock(value)
        if format_spec.startswith("of "):
            return wording.count(value, format_spec.removeprefix("of "))
        return format(value, format_spec)
