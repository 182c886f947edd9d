"""Finding flakyfix's table in pyproject.toml or setup.cfg."""

import configparser
import re
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from flakyfix.core.errors import UserError

# Far above any real settings file, and still parsed within a second or two.
MAX_SETTINGS_BYTES = 2_000_000
# What reading and parsing a damaged file can raise. TypeError and AttributeError come
# from a value that stands where a table should.
READ_ERRORS = (
    OSError,
    ValueError,
    TypeError,
    AttributeError,
    RecursionError,
    configparser.Error,
)

_FILE_NAMES = ("pyproject.toml", "setup.cfg")
_INI_SECTIONS = ("flakyfix", "tool:flakyfix")


class Table(NamedTuple):
    """The settings of one file, as they are written there."""

    path: Path
    entries: dict[str, Any]


def nearest(start: Path, root: Path) -> Table | None:
    """The first table from `start` upwards, as far as `root`."""
    for folder in (start, *start.parents):
        for name in _FILE_NAMES:
            entries = _entries(folder / name)
            if entries:
                return Table(folder / name, entries)
        if folder == root:
            break
    return None


def read_text(path: Path) -> str:
    """A settings file, with or without a byte-order mark."""
    if path.stat().st_size > MAX_SETTINGS_BYTES:
        raise ValueError(f"it is larger than {MAX_SETTINGS_BYTES:,} bytes")
    return path.read_text(encoding="utf-8-sig")


def _entries(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    try:
        text = read_text(path)
        if path.suffix == ".toml":
            return dict(tomllib.loads(text).get("tool", {}).get("flakyfix", {}))
        return _ini_entries(text, path.name)
    except UnicodeDecodeError:
        message = f"{path} is not UTF-8."
        raise UserError("bad-setting", message, "Save it as UTF-8.") from None
    except READ_ERRORS as error:
        raise UserError("bad-setting", f"Cannot read {path}: {error}") from None


def _ini_entries(text: str, file_name: str) -> dict[str, str]:
    parser = configparser.ConfigParser(
        interpolation=None, inline_comment_prefixes=("#", ";")
    )
    parser.read_string(text, file_name)
    entries = {}
    for section in parser.sections():
        if section.strip().lower() in _INI_SECTIONS:
            for key, value in parser.items(section):
                entries[key] = _unquoted(value)
    return entries


def _unquoted(value: str) -> str:
    """People quote values in INI files as they would in TOML."""
    quoted = re.fullmatch(r"""(["'])([^"']*)\1""", value)
    return quoted[2] if quoted else value
