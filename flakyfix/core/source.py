"""A file's bytes as checked text, and the way from a place in that text to its bytes.

Python's own parser reads each file first. It is quick, and it fails cleanly on files
that would crash libcst.
"""

import ast
import bisect
import codecs
import contextlib
import gc
import io
import itertools
import re
import sys
import tokenize
from collections.abc import Iterator
from typing import NamedTuple

from flakyfix.core import parsing

# Larger test files are generated data, and would take minutes to parse.
MAX_BYTES = 2_000_000
# About 35,000 ordinary lines. libcst needs over a kilobyte for each token.
MAX_TOKENS = 300_000
# libcst recurses in native code, where too deep a tree ends the process.
MAX_DEPTH = 120
# Each level of nesting takes at least this many characters, as in `+1` or `[]`.
_CHARACTERS_PER_LEVEL = 2

_TOKEN = re.compile(r"\w+|\S")
_LONG_IMPORT = re.compile(rf"import (?:\w+\.){{{MAX_DEPTH}}}")
_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")


class Unreadable(Exception):
    """A file cannot be scanned. With its path, the arguments make a FileError."""

    def __init__(self, line: int | None, slug: str, message: str) -> None:
        super().__init__(line, slug, message)


class Position(NamedTuple):
    """A place in a file."""

    line: int  # from 1
    column: int  # from 1, in characters
    offset: int  # in bytes, from the start of the file


def too_deep(line: int | None) -> Unreadable:
    message = f"code is nested more than {MAX_DEPTH} levels deep; split it up"
    return Unreadable(line, "too-deep", message)


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the garbage collector, for work that keeps nearly all that it makes.

    Searching syntax trees for cycles, which they lack, would take a third of a scan.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def decoded(data: bytes) -> str:
    """The text of a file that `Source` has accepted, without parsing it again."""
    encoding, _ = tokenize.detect_encoding(
        iter(data.splitlines(keepends=True)).__next__
    )
    return io.TextIOWrapper(io.BytesIO(data), encoding).read()


class Source:
    """Valid Python. `text` has no byte order mark, and its lines end in a newline."""

    def __init__(self, data: bytes) -> None:
        if len(data) > MAX_BYTES:
            advice = "move its data into another file"
            message = f"larger than {MAX_BYTES:,} bytes; {advice}"
            raise Unreadable(None, "too-large", message)
        raw_lines = data.splitlines(keepends=True)
        try:
            self._encoding, _ = tokenize.detect_encoding(iter(raw_lines).__next__)
            self.text = io.TextIOWrapper(io.BytesIO(data), self._encoding).read()
        except (SyntaxError, UnicodeError, LookupError) as error:
            message = f"{error}; save it as UTF-8"
            raise Unreadable(None, "bad-encoding", message) from None
        _check_size(self.text)
        # Where each line starts, in `text` and in the bytes.
        self._starts = [0, *(match.end() for match in re.finditer("\n", self.text))]
        self._raw_starts = [0, *itertools.accumulate(map(len, raw_lines))]
        self._is_ascii = self._encoding == "utf-8" and self.text.isascii()
        self.tree = _parse(self.text)
        self._check_depth()

    def locate(self, index: int) -> Position:
        """Where a character of `text` lies in the file."""
        row = bisect.bisect_right(self._starts, index) - 1
        characters = index - self._starts[row]
        if self._is_ascii:  # spares copying what may be a very long line
            width = characters
        else:
            width = len(self.text[self._starts[row] : index].encode(self._encoding))
            # This codec writes a byte order mark, which only the first line has.
            if row > 0 and self._encoding == "utf-8-sig":
                width -= len(codecs.BOM_UTF8)
        return Position(row + 1, characters + 1, self._raw_starts[row] + width)

    def index(self, line: int, column: int) -> int:
        """Where a position of libcst, with its column from 0, lies in `text`."""
        return self._starts[line - 1] + column

    def spans(self) -> Iterator[tuple[int, int]]:
        """The first and last line of each scope of the file, in order."""
        return _spans(self.tree)

    def _check_depth(self) -> None:
        pending: list[tuple[ast.AST, int, int]] = [(self.tree, 0, 1)]
        while pending:
            node, depth, line = pending.pop()
            if isinstance(node, ast.stmt | ast.expr):
                line = node.lineno
                # Skipping nodes too short to get that deep leaves few to visit.
                if depth + self._length(node) // _CHARACTERS_PER_LEVEL < MAX_DEPTH:
                    continue
            depth += _levels(node)
            if depth > MAX_DEPTH:
                raise too_deep(line)
            pending += [(child, depth, line) for child in ast.iter_child_nodes(node)]

    def _length(self, node: ast.stmt | ast.expr) -> int:
        """Roughly, since `ast` counts columns in bytes."""
        last_line = node.end_lineno or node.lineno
        end = self._starts[last_line - 1] + (node.end_col_offset or 0)
        return end - self._starts[node.lineno - 1] - node.col_offset


def _check_size(text: str) -> None:
    if len(text) > MAX_TOKENS:
        _, tokens = _TOKEN.subn("", text, count=MAX_TOKENS)
        if tokens == MAX_TOKENS:
            message = f"more than {MAX_TOKENS:,} words and signs; split it up"
            raise Unreadable(None, "too-large", message)
    # Python's own parser needs gigabytes for a very long dotted import.
    long_import = _LONG_IMPORT.search(text)
    if long_import:
        raise too_deep(text.count("\n", 0, long_import.start()) + 1)


def _parse(text: str) -> ast.Module:
    try:
        with collector_paused():
            return parsing.parse(text)
    except (RecursionError, MemoryError):
        raise too_deep(None) from None
    except (SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", None)
        message = getattr(error, "msg", str(error))
        # Python has no exception type for too many brackets or levels of indentation.
        if message.startswith("too many"):
            raise too_deep(line) from None
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        message = f"{message} (read as Python {version}, on which flakyfix runs)"
        raise Unreadable(line, "syntax-error", message) from None


def _levels(node: ast.AST) -> int:
    """How deep libcst nests a node. It nests the chains that `ast` keeps flat."""
    if isinstance(node, ast.BoolOp):
        return len(node.values)
    if isinstance(node, ast.Compare):
        return len(node.ops)
    if isinstance(node, ast.MatchOr):
        return len(node.patterns)
    if isinstance(node, ast.alias):
        return node.name.count(".") + 1
    if isinstance(node, ast.ImportFrom):
        return (node.module or "").count(".") + 1
    return len(getattr(node, "generators", ())) + 1


def _spans(parent: ast.AST) -> Iterator[tuple[int, int]]:
    for block in _BLOCKS:
        for node in getattr(parent, block, ()):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                yield span_of(node)
            elif isinstance(node, ast.ClassDef):
                yield span_of(node)
                yield from _spans(node)
            elif hasattr(node, "body") or hasattr(node, "cases"):
                yield from _spans(node)
            else:
                yield span_of(node)


def span_of(node: ast.stmt | ast.expr) -> tuple[int, int]:
    """The first and last line of a node, its decorators included."""
    parts = (node, *getattr(node, "decorator_list", ()))
    return min(part.lineno for part in parts), node.end_lineno or node.lineno


def lines_of(node: ast.stmt | ast.expr) -> range:
    first, last = span_of(node)
    return range(first, last + 1)


def comments_in(code: str) -> dict[int, str]:
    """By line, without the `#`. In broken code, those up to the mistake."""
    comments = {}
    with contextlib.suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(code).readline):
            if token.type == tokenize.COMMENT:
                comments[token.start[0]] = token.string[1:]
    return comments
