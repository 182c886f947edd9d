"""The names that a project tells pytest to collect, beside the default ones."""

import configparser
import contextlib
import fnmatch
import posixpath
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

_SECTIONS = {
    "pytest.toml": "pytest",
    ".pytest.toml": "pytest",
    "pytest.ini": "pytest",
    ".pytest.ini": "pytest",
    "pyproject.toml": "tool.pytest",
    "tox.ini": "pytest",
    "setup.cfg": "tool:pytest",
}
_MAX_BYTES = 2_000_000


class PytestNames(NamedTuple):
    python_files: tuple[str, ...] = ()
    python_classes: tuple[str, ...] = ()
    python_functions: tuple[str, ...] = ()

    def is_class(self, name: str) -> bool:
        return _has_prefix_or_glob(name, ("Test", *self.python_classes))

    def is_function(self, name: str) -> bool:
        return _has_prefix_or_glob(name, ("test", *self.python_functions))

    def file_patterns(self, path: str) -> list[str]:
        """Those that match `path`. As in pytest, one with a slash is for the end of the path."""
        return [
            pattern
            for pattern in self.python_files
            if fnmatch.fnmatchcase(
                f"/{path}" if "/" in pattern else f"/{posixpath.basename(path)}",
                f"*/{pattern}",
            )
        ]


def _has_prefix_or_glob(name: str, patterns: Iterable[str]) -> bool:
    return any(
        name.startswith(pattern) or fnmatch.fnmatchcase(name, pattern)
        for pattern in patterns
    )


def read(folders: Iterable[Path]) -> PytestNames:
    """From every configuration there: which one pytest takes depends on its arguments, and more tests are safer."""
    tables = [
        _table(folder / name, section)
        for folder in folders
        for name, section in _SECTIONS.items()
    ]
    return PytestNames(
        *(
            tuple(word for table in tables for word in _words(table.get(key)))
            for key in PytestNames._fields
        )
    )


def _words(value: object) -> list[str]:
    return (
        value.split()
        if isinstance(value, str)
        else [*map(str, value)]
        if isinstance(value, list)
        else []
    )


def _table(path: Path, section: str) -> dict[str, Any]:
    # A damaged file is pytest's to report.
    with contextlib.suppress(
        OSError, ValueError, TypeError, KeyError, RecursionError, configparser.Error
    ):
        text = (
            path.read_text(encoding="utf-8-sig")
            if path.stat().st_size <= _MAX_BYTES
            else ""
        )
        if "python_" not in text:
            return {}
        if path.suffix == ".toml":
            table = tomllib.loads(text)
            for key in section.split("."):
                table = table[key]
            return {**table, **table.get("ini_options", {})}
        parser = configparser.ConfigParser(interpolation=None)
        parser.read_string(text)
        return dict(parser[section])
    return {}
