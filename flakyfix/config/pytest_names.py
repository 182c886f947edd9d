"""The names that a project tells pytest to collect, beside the default ones."""

import configparser
import fnmatch
import posixpath
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from flakyfix.config import files

# The files that pytest reads, and its section in each.
_SECTIONS = {
    "pytest.toml": "pytest",
    ".pytest.toml": "pytest",
    "pytest.ini": "pytest",
    ".pytest.ini": "pytest",
    "pyproject.toml": "tool.pytest",
    "tox.ini": "pytest",
    "setup.cfg": "tool:pytest",
}


class PytestNames(NamedTuple):
    """The values of pytest's options of the same names."""

    python_files: tuple[str, ...] = ()
    python_classes: tuple[str, ...] = ()
    python_functions: tuple[str, ...] = ()

    def is_class(self, name: str) -> bool:
        """Whether pytest may collect a class of this name."""
        return _has_prefix_or_glob(name, ("Test", *self.python_classes))

    def is_function(self, name: str) -> bool:
        """Whether pytest may collect a function of this name."""
        return _has_prefix_or_glob(name, ("test", *self.python_functions))

    def file_patterns(self, path: str) -> list[str]:
        """Those of `python_files` that match `path`."""
        return [each for each in self.python_files if _matches_file(path, each)]


def read(folders: Iterable[Path]) -> PytestNames:
    """The names of every configuration in `folders`.

    Which one pytest takes depends on its arguments, and more tests are safer.
    """
    found: dict[str, list[str]] = {option: [] for option in PytestNames._fields}
    for folder in folders:
        for file_name, section in _SECTIONS.items():
            table = _table_or_nothing(folder / file_name, section)
            for option, words in found.items():
                words += _words(table.get(option))
    return PytestNames(*map(tuple, found.values()))


def _has_prefix_or_glob(name: str, patterns: Iterable[str]) -> bool:
    return any(
        name.startswith(pattern) or fnmatch.fnmatchcase(name, pattern)
        for pattern in patterns
    )


def _matches_file(path: str, pattern: str) -> bool:
    """As in pytest, a pattern with a slash is for the end of the path."""
    if "/" not in pattern:
        path = posixpath.basename(path)
    return fnmatch.fnmatchcase(f"/{path}", f"*/{pattern}")


def _words(value: object) -> list[str]:
    if isinstance(value, str):
        return value.split()
    if isinstance(value, list):
        return [str(item) for item in value]
    return []


def _table_or_nothing(path: Path, section: str) -> dict[str, Any]:
    try:
        return _table(path, section)
    except (KeyError, *files.READ_ERRORS):
        return {}  # a damaged file is pytest's to report


def _table(path: Path, section: str) -> dict[str, Any]:
    text = files.read_text(path)
    if "python_" not in text:  # most files are spared the parsing
        return {}
    if path.suffix == ".toml":
        table = tomllib.loads(text)
        for key in section.split("."):
            table = table[key]
        return {**table, **table.get("ini_options", {})}
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    return dict(parser[section])
