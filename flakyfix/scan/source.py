"""A file's bytes as checked text, and the way back from a place in that text to its bytes."""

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
import warnings
from collections.abc import Iterator

MAX_BYTES = 2_000_000
MAX_TOKENS = (
    300_000  # about 35,000 ordinary lines; libcst needs over a kilobyte for each
)
MAX_DEPTH = (
    120  # libcst recurses in native code, where too deep a tree ends the process
)
_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")


class Unreadable(Exception):
    def __init__(self, line: int | None, slug: str, message: str) -> None:
        super().__init__(line, slug, message)


def too_deep(line: int | None) -> Unreadable:
    return Unreadable(
        line,
        "too-deep",
        f"code is nested more than {MAX_DEPTH} levels deep; split it up",
    )


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Syntax trees hold no cycles, yet the collector would spend a third of the time searching them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Source:
    def __init__(self, data: bytes) -> None:
        if len(data) > MAX_BYTES:
            raise Unreadable(
                None,
                "too-large",
                f"larger than {MAX_BYTES:,} bytes; move its data into another file",
            )
        self._raw_lines = data.splitlines(keepends=True)
        try:
            self._encoding, _ = tokenize.detect_encoding(iter(self._raw_lines).__next__)
            self.text = io.TextIOWrapper(io.BytesIO(data), self._encoding).read()
        except (SyntaxError, UnicodeError, LookupError) as error:
            raise Unreadable(
                None, "bad-encoding", f"{error}; save it as UTF-8"
            ) from None
        if (
            len(self.text) > MAX_TOKENS
            and re.subn(r"\w+|\S", "", self.text, count=MAX_TOKENS)[1] == MAX_TOKENS
        ):
            raise Unreadable(
                None,
                "too-large",
                f"more than {MAX_TOKENS:,} words and signs; split it up",
            )
        if chain := re.search(
            rf"import (?:\w+\.){{{MAX_DEPTH}}}", self.text
        ):  # Python itself needs gigabytes for it
            raise too_deep(self.text.count("\n", 0, chain.start()) + 1)
        self._starts = [0, *(found.end() for found in re.finditer("\n", self.text))]
        self._raw_starts = [0, *itertools.accumulate(map(len, self._raw_lines))]
        self.tree = self._parse()

    def locate(self, index: int) -> tuple[int, int, int]:
        """The line, column and byte offset of a character of `text`."""
        row = bisect.bisect_right(self._starts, index) - 1
        if (
            self._encoding == "utf-8" and self.text.isascii()
        ):  # without copying what may be a very long line
            return (
                row + 1,
                index - self._starts[row] + 1,
                self._raw_starts[row] + index - self._starts[row],
            )
        before = self.text[self._starts[row] : index]
        width = len(before.encode(self._encoding))
        if row and self._encoding == "utf-8-sig":
            width -= len(codecs.BOM_UTF8)
        return row + 1, len(before) + 1, self._raw_starts[row] + width

    def index(self, line: int, utf8_column: int) -> int:
        """Where a position of `ast`, which counts UTF-8 bytes, lies in `text`."""
        start = self._starts[line - 1]
        return start + len(
            self.text[start : start + utf8_column].encode()[:utf8_column].decode()
        )

    def spans(self) -> Iterator[tuple[int, int]]:
        """The lines of each function, class and simple statement outside functions, in order."""
        return _spans(self.tree)

    def _parse(self) -> ast.Module:
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(self.text)
        except (RecursionError, MemoryError):
            raise too_deep(None) from None
        except (SyntaxError, ValueError) as error:
            line, message = (
                getattr(error, "lineno", None),
                getattr(error, "msg", str(error)),
            )
            if message.startswith("too many"):
                raise too_deep(line) from None
            version = f"{sys.version_info.major}.{sys.version_info.minor}"
            raise Unreadable(
                line, "syntax-error", f"{message} (read as Python {version})"
            ) from None
        self._check_depth(tree)
        return tree

    def _check_depth(self, tree: ast.Module) -> None:
        pending: list[tuple[ast.AST, int, int]] = [(tree, 0, 1)]
        while pending:
            node, depth, line = pending.pop()
            if isinstance(node, ast.stmt | ast.expr):
                line = node.lineno
                end = self._starts[(node.end_lineno or line) - 1] + (
                    node.end_col_offset or 0
                )
                if (
                    end - self._starts[line - 1] - node.col_offset
                ) // 2 + depth < MAX_DEPTH:
                    continue  # too short to get that deep
            depth += _levels(node)
            if depth > MAX_DEPTH:
                raise too_deep(line)
            pending += [(child, depth, line) for child in ast.iter_child_nodes(node)]


def _levels(node: ast.AST) -> int:
    """libcst nests what `ast` keeps flat: chains of `or`, `<`, `|`, `for` clauses and dots in an import."""
    if isinstance(node, ast.BoolOp):
        return len(node.values)
    if isinstance(node, ast.Compare | ast.MatchOr):
        return len(node.ops if isinstance(node, ast.Compare) else node.patterns)
    if isinstance(node, ast.alias | ast.ImportFrom):
        return (node.name if isinstance(node, ast.alias) else node.module or "").count(
            "."
        ) + 1
    return len(getattr(node, "generators", ())) + 1


def _spans(parent: ast.AST) -> Iterator[tuple[int, int]]:
    for node in (child for block in _BLOCKS for child in getattr(parent, block, ())):
        is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        if is_function or isinstance(node, ast.ClassDef):
            yield (
                min(part.lineno for part in (node, *node.decorator_list)),
                node.end_lineno,
            )
        elif not hasattr(node, "body") and not hasattr(node, "cases"):
            yield node.lineno, node.end_lineno
        if not is_function:
            yield from _spans(node)
