"""Whether Black or ruff would wrap a statement anew once some of its lines change."""

import posixpath
import tomllib
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise
from typing import Any

from flakyfix.scan.files import Files
from flakyfix.scan.layout import folders_above

_DEFAULT_LIMIT = 88  # of both formatters
_TAB_WIDTH = 4  # ruff's default
_OPENING = ("(", "[", "{")
_CLOSING = (")", "]", "}")
# In the order of ruff's own search.
_TABLES = (
    (".ruff.toml", ()),
    ("ruff.toml", ()),
    ("pyproject.toml", ("tool", "black")),
    ("pyproject.toml", ("tool", "ruff")),
)


def line_limit(files: Files, path: str) -> int:
    """The `line-length` in the formatter's settings that lie nearest to `path`."""
    for folder in folders_above(path):
        for name, keys in _TABLES:
            table = _toml(files.read(posixpath.join(folder, name)))
            for key in (*keys, "line-length"):
                table = table.get(key) if isinstance(table, dict) else None
            if isinstance(table, int):
                return table
    return _DEFAULT_LIMIT


def _toml(content: bytes) -> Any:
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except ValueError:  # no formatter can read it either
        return None


def width(line: str) -> int:
    characters = line.expandtabs(_TAB_WIDTH)
    wide = sum(unicodedata.east_asian_width(each) in "WF" for each in characters)
    return len(characters) + wide


def keeps_wrapping(old: Sequence[str], new: Sequence[str], limit: int) -> bool:
    """Whether all that fitted on a line still does, and nothing else does.

    `old` and `new` are the same lines, before and after a change.
    """
    changed = [row for row, line in enumerate(old) if line != new[row]]
    for rows in _joinable(old, changed):
        before = _widths(old[rows.start : rows.stop])
        after = _widths(new[rows.start : rows.stop])
        if [each <= limit for each in before] != [each <= limit for each in after]:
            return False
    return True


def _joinable(lines: Sequence[str], changed: Sequence[int]) -> Iterator[range]:
    """The groups of lines around the changed ones that a formatter tries as one."""
    yield from (range(row, row + 1) for row in changed)
    code = [_without_comment(line).strip() for line in lines]
    brackets = [
        row
        for row, line in enumerate(code)
        if line.endswith(_OPENING) or line.startswith(_CLOSING)
    ]
    for first, last in combinations(brackets, 2):
        if not any(first <= row <= last for row in changed):
            continue
        is_pair = code[first].endswith(_OPENING) and code[last].startswith(_CLOSING)
        if is_pair and not _has_trailing_comma(code[first : last + 1]):
            yield range(first, last + 1)
            yield range(first + 1, last)


def _has_trailing_comma(code: Sequence[str]) -> bool:
    """Formatters keep brackets apart that end in a comma."""
    return any(
        line.endswith(",") and following.startswith(_CLOSING)
        for line, following in pairwise(code)
    )


def _widths(lines: Sequence[str]) -> list[int]:
    """Of the lines as one, in each way that a formatter may count."""
    joined = ""
    for line in map(_without_comment, lines):
        if not joined:
            joined = line
        elif joined.endswith(_OPENING) or line.lstrip().startswith(_CLOSING):
            joined += line.lstrip()
        else:
            joined += " " + line.lstrip()
    comments = sum(width(line) - width(_without_comment(line)) for line in lines)
    # ruff does not count a comment such as `noqa`.
    widths = [width(joined), width(joined) + comments]
    if lines and _without_comment(lines[0]).endswith(" ("):
        # These parentheses are there only to wrap, and would go.
        widths += [each - len("()") for each in widths]
    return widths


def _without_comment(line: str) -> str:
    return line.partition("  #")[0]
