"""The settings: those on the command line, over those of the project's files."""

import difflib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from flakyfix.config import files, pytest_names, values
from flakyfix.config.pytest_names import PytestNames
from flakyfix.config.values import bounded
from flakyfix.core.errors import UserError

# 29 runs without a failure show this with 95% confidence, where 1% takes 299.
QUICK_MAX_FLAKE = 0.1

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Settings:
    """All that a user can set. docs/reference.md explains each."""

    python: str | None = None
    jobs: int | None = None
    seed: int = 0
    budget: float = 900.0  # seconds for one test function
    total_budget: float | None = None
    goal: str = "auto"
    max_flake: float = 0.01
    quick: bool = False  # `max_flake` is pooled over the cases of a test function
    headroom: float = 1.5
    min_saving: float = 0.1  # seconds
    max_added: float = 20.0  # seconds that a cure may add to one run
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
    # From pytest's own configuration.
    pytest_names: PytestNames = field(default_factory=PytestNames)


# The ranges are wide. They catch a slip, such as 5 typed for 5%.
PARSERS: Mapping[str, Callable[[object], Any]] = {
    "python": values.text,
    "jobs": bounded(int, 1, 4096, "a whole number from 1 to 4096"),
    "seed": bounded(int, 0, 2**32, "a whole number from 0 to 2**32"),
    "budget": values.duration,
    "total_budget": values.duration_or_none,
    "goal": values.goal,
    "max_flake": bounded(
        values.share, 0.0001, 0.5, "a share from 0.0001 to 0.5, such as 0.01 or 1%"
    ),
    "quick": values.switch,
    "headroom": bounded(float, 1, 100, "a factor from 1 to 100, such as 1.5"),
    "min_saving": bounded(values.seconds, 0, 1e6, "seconds, such as 0.1"),
    "max_added": values.duration,
    "fork": values.switch,
    "max_memory": bounded(int, 16, 2**24, "megabytes, 16 or more"),
    "scheduler": values.text,
    "pytest_args": values.arguments,
    "test_paths": values.words,
    "work_names": values.words,
    "rate_names": values.words,
    "batch_names": values.words,
    "chains_names": values.words,
    "never_names": values.words,
}


def load(start: Path, root: Path, options: Mapping[str, object]) -> Settings:
    """Read the nearest settings from `start` up to `root`.

    Those of `options` that are not None win over them.
    """
    chosen = _from_files(start, root)
    typed = _from_options(options)
    chosen.update(typed)
    if chosen.get("quick") and "max_flake" not in typed:
        chosen["max_flake"] = QUICK_MAX_FLAKE
    folders = [each for each in (start, *start.parents) if each.is_relative_to(root)]
    return Settings(**chosen, pytest_names=pytest_names.read(folders))


def whole_number(typed: str | None, flag: str, least: int, most: int) -> int | None:
    """The value of an option that is no setting; None if it was not given."""
    if typed is None:
        return None
    parser = bounded(int, least, most, f"a whole number from {least} to {most:,}")
    return _parse(parser, typed, flag)


def suggestion(word: str, known: list[str]) -> str:
    """A sentence that offers the nearest of `known`; empty if none is near."""
    close = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean {close[0]}?" if close else ""


def _from_files(start: Path, root: Path) -> dict[str, Any]:
    table = files.nearest(start, root)
    if table is None:
        return {}
    found = {}
    for key, value in table.entries.items():
        name = _field_name(key, table.path)
        found[name] = _parse(PARSERS[name], value, f"{key} in {table.path}")
    # A bare name is looked up on PATH. A path counts from the file that holds it.
    python = Path(found.get("python", ""))
    if python.parent != Path():
        found["python"] = str(table.path.parent / python.expanduser())
    return found


def _from_options(options: Mapping[str, object]) -> dict[str, Any]:
    return {
        name: _parse(PARSERS[name], value, f"--{_as_typed(name)}")
        for name, value in options.items()
        if name in PARSERS and value is not None
    }


def _field_name(key: str, path: Path) -> str:
    name = key.replace("-", "_")
    if name in PARSERS:
        return name
    known = [_as_typed(each) for each in PARSERS]
    hint = suggestion(key.lower(), known) or f"The settings are: {', '.join(known)}."
    raise UserError("unknown-setting", f"{key!r} in {path} is not a setting.", hint)


def _as_typed(field_name: str) -> str:
    return field_name.replace("_", "-")


def _parse(parser: Callable[[object], _Value], value: object, source: str) -> _Value:
    try:
        return parser(value)
    except ValueError as error:
        message = f"{source} is {value!r}; expected {error}."
        raise UserError("bad-setting", message) from None
