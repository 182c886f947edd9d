"""Options, from the command line over `[tool.flakyfix]` of pyproject.toml or `[flakyfix]` of setup.cfg."""

import configparser
import difflib
import math
import re
import shlex
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flakyfix.config import pytest_names
from flakyfix.config.pytest_names import PytestNames
from flakyfix.core.errors import UserError

MAX_SETTINGS_BYTES = 2_000_000
_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}


@dataclass(frozen=True)
class Settings:
    python: str | None = None
    jobs: int | None = None
    seed: int = 0
    budget: float = 900.0
    total_budget: float | None = None
    goal: str = "auto"
    max_flake: float = 0.01
    quick: bool = False
    headroom: float = 1.5
    min_saving: float = 0.1
    fork: bool = True
    max_memory: int | None = None  # megabytes for one run
    scheduler: str | None = None
    pytest_args: tuple[str, ...] = ()
    test_paths: tuple[str, ...] = ()  # globs of further files that count as test code
    work_names: tuple[str, ...] = ()
    rate_names: tuple[str, ...] = ()
    batch_names: tuple[str, ...] = ()
    chains_names: tuple[str, ...] = ()
    never_names: tuple[str, ...] = ()
    pytest_names: PytestNames = field(
        default_factory=PytestNames
    )  # from pytest's configuration


def duration(value: object) -> float:
    text = str(value).lower().replace(" ", "")
    part = r"(\d+(?:\.\d+)?|\.\d+)(min|[smh]|$)"
    parts = (
        re.findall(part, text)
        if len(text) < 40 and re.fullmatch(f"(?:{part})+", text)
        else []
    )
    seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in parts)
    if seconds <= 0:
        raise ValueError("a time such as 90s, 15m or 1h30m")
    return seconds


def bounded(
    kind: Callable[[str], float], low: float, high: float, wanted: str
) -> Callable[[object], Any]:
    def parse(value: object) -> float:
        try:
            number = kind(str(value))
        except ValueError:
            number = math.nan
        if not low <= number <= high:
            raise ValueError(wanted)
        return number

    return parse


def _share(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def _text(value: object) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError("text")
    return value


def _goal(value: object) -> str:
    if value not in ("auto", "fast", "stable"):
        raise ValueError("auto, fast or stable")
    return str(value)


def _switch(value: object) -> bool:
    state = configparser.ConfigParser.BOOLEAN_STATES.get(str(value).lower())
    if state is None:
        raise ValueError("true or false")
    return state


def _list_of(split: Callable[[str], list[str]]) -> Callable[[object], tuple[str, ...]]:
    def parse(value: object) -> tuple[str, ...]:
        items = split(value) if isinstance(value, str) else value
        if not isinstance(items, list) or not all(
            isinstance(item, str) for item in items
        ):
            raise ValueError("a list of strings")
        return tuple(items)

    return parse


_words = _list_of(lambda text: re.findall(r"""[^\s,"']+""", text))

PARSERS: Mapping[str, Callable[[object], Any]] = {
    "python": _text,
    "jobs": bounded(int, 1, 4096, "a whole number from 1 to 4096"),
    "seed": bounded(int, 0, 2**32, "a whole number from 0 to 2**32"),
    "budget": duration,
    "total_budget": duration,
    "goal": _goal,
    "max_flake": bounded(
        _share, 0.0001, 0.5, "a share from 0.0001 to 0.5, such as 0.01 or 1%"
    ),
    "headroom": bounded(float, 1, 100, "a factor from 1 to 100, such as 1.5"),
    "min_saving": bounded(
        lambda text: float(text.removesuffix("s")), 0, 1e6, "seconds, such as 0.1"
    ),
    "fork": _switch,
    "quick": _switch,
    "max_memory": bounded(int, 16, 2**24, "megabytes, 16 or more"),
    "scheduler": _text,
    "pytest_args": _list_of(
        lambda text: shlex.split(text.replace("\N{NO-BREAK SPACE}", " "))
    ),
    "test_paths": _words,
    **{
        f"{kind}_names": _words for kind in ("work", "rate", "batch", "chains", "never")
    },
}


def suggestion(word: str, known: list[str]) -> str:
    close = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean {close[0]}?" if close else ""


def load(start: Path, root: Path, options: Mapping[str, object]) -> Settings:
    """Read the nearest settings from `start` up to `root`. `options` that are not None win over them."""
    values: dict[str, Any] = {}
    for folder in (start, *start.parents):
        found = [
            (path, table)
            for name in ("pyproject.toml", "setup.cfg")
            if (table := _table(path := folder / name))
        ]
        if found:
            path, table = found[0]
            values = {
                _field(key, path): _parse(
                    _field(key, path), table[key], f"{key} in {path}"
                )
                for key in table
            }
            if Path(values.get("python", "")).parent != Path():
                values["python"] = str(folder / Path(values["python"]).expanduser())
        if found or folder == root:
            break
    for name, value in options.items():
        if name in PARSERS and value is not None:
            values[name] = _parse(name, value, "--" + name.replace("_", "-"))
    if values.get("quick") and options.get("max_flake") is None:
        values["max_flake"] = 0.1
    inside = [
        folder for folder in (start, *start.parents) if folder.is_relative_to(root)
    ]
    return Settings(**values, pytest_names=pytest_names.read(inside))


def _field(key: str, path: Path) -> str:
    name = key.replace("-", "_")
    if name not in PARSERS:
        known = [known.replace("_", "-") for known in PARSERS]
        hint = (
            suggestion(key.lower(), known) or f"The settings are: {', '.join(known)}."
        )
        raise UserError("unknown-setting", f"{key!r} in {path} is not a setting.", hint)
    return name


def _parse(name: str, value: object, source: str) -> Any:
    try:
        return PARSERS[name](value)
    except ValueError as error:
        raise UserError(
            "bad-setting", f"{source} is {value!r}; expected {error}."
        ) from None


def _table(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    try:
        if path.stat().st_size > MAX_SETTINGS_BYTES:
            raise ValueError(f"it is larger than {MAX_SETTINGS_BYTES:,} bytes")
        text = path.read_text(encoding="utf-8-sig")
        if path.suffix == ".toml":
            return dict(tomllib.loads(text).get("tool", {}).get("flakyfix", {}))
        parser = configparser.ConfigParser(
            interpolation=None, inline_comment_prefixes=("#", ";")
        )
        parser.read_string(text, path.name)
        sections = [
            name
            for name in parser.sections()
            if name.strip().lower() in ("flakyfix", "tool:flakyfix")
        ]
        return {
            key: _unquoted(value)
            for name in sections
            for key, value in parser.items(name)
        }
    except UnicodeDecodeError:
        raise UserError(
            "bad-setting", f"{path} is not UTF-8.", "Save it as UTF-8."
        ) from None
    except (
        OSError,
        ValueError,
        TypeError,
        AttributeError,
        RecursionError,
        configparser.Error,
    ) as error:
        raise UserError("bad-setting", f"Cannot read {path}: {error}") from None


def _unquoted(value: str) -> str:
    quoted = re.fullmatch(r"""(["'])([^"']*)\1""", value)
    return quoted[2] if quoted else value


def whole_number(typed: str | None, flag: str, least: int, most: int) -> int | None:
    """The value of an option that is no setting; None if it was not given."""
    if typed is None:
        return None
    wanted = f"a whole number from {least} to {most:,}"
    try:
        return int(bounded(int, least, most, wanted)(typed))
    except ValueError:
        message = f"{flag} is {typed!r}; expected {wanted}."
        raise UserError("bad-setting", message) from None
