"""Finds the comments that quote a number, and would be wrong after it is edited."""

import ast
import re
from collections.abc import Iterator
from functools import lru_cache

from flakyfix.core.sites import Site
from flakyfix.core.source import Source, Unreadable, comments_in, span_of
from flakyfix.core.syntax import Function

_NUMBER = re.compile(
    r"""
    (?<![\w.#])  # not the end of a name, a version or a reference such as #1000
    (?P<digits> \d{1,3}(?:,\d{3})+ | \d+(?:_\d+)* )
    (?P<rest> (?:\.\d+)? (?:[eE][-+]?\d+)? )
    (?P<unit> [kKM]? )
    (?![\w%]|\.\d)
    """,
    re.VERBOSE,
)
_UNITS = {"": 1, "k": 1000, "K": 1000, "M": 1_000_000}


@lru_cache(1)  # the sites of a change mostly lie in one file
def _read(source: bytes) -> tuple[Source, dict[int, str]]:
    file = Source(source)
    return file, comments_in(file.text)


def quoting_comments(source: bytes, site: Site) -> list[int]:
    """The lines of the comments that quote the site's value, as 1,000 or 1k does 1000.

    They lie in or just above its function, or its statement if it is in no function.
    """
    try:
        file, comments = _read(source)
    except Unreadable:
        return []
    first, last = _surroundings(file.tree, site.line)
    lines = file.text.split("\n")
    while first - 1 in comments and lines[first - 2].lstrip().startswith("#"):
        first -= 1
    return [
        line
        for line, text in comments.items()
        if first <= line <= last and _quotes(text, site)
    ]


def _surroundings(parent: ast.AST, line: int) -> tuple[int, int]:
    """The lines of the outermost function around `line`, else of its statement."""
    for node in ast.iter_child_nodes(parent):
        if not isinstance(node, ast.stmt):
            continue
        first, last = span_of(node)
        if not first <= line <= last:
            continue
        if isinstance(node, Function) or not hasattr(node, "body"):
            return first, last
        return _surroundings(node, line)
    return line, line


def _quotes(comment: str, site: Site) -> bool:
    comment, _, _ = comment.partition("flakyfix: tune")  # a range stays valid
    is_spelled_alike = re.search(rf"(?<![\w.]){re.escape(site.text)}(?!\w)", comment)
    is_formula = not _NUMBER.fullmatch(site.text)  # such as `10**4`
    return site.value in _numbers(comment) or bool(is_formula and is_spelled_alike)


def _numbers(comment: str) -> Iterator[float]:
    for number in _NUMBER.finditer(comment):
        digits = re.sub("[,_]", "", number["digits"])
        yield float(digits + number["rest"]) * _UNITS[number["unit"]]
