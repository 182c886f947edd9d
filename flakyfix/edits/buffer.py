"""One file of test code, in which every kind of edit finds its place."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, NamedTuple

from flakyfix.core.edits import Edit
from flakyfix.core.profiles import Span
from flakyfix.core.sites import Number, Site
from flakyfix.core.source import Source, collector_paused, span_of
from flakyfix.core.syntax import Function
from flakyfix.edits.spelling import spell

Located = ast.expr | ast.stmt | ast.arg | ast.keyword
# Stands for the new value in a template. Python source cannot hold this character.
VALUE = "\0"

_LINE_END = re.compile(rb"\r\n?|\n")
_GROUPED_DIGITS = re.compile(r"\b\d+_\d{3}\b")


class Unclean(Exception):
    """The edit cannot be made as a maintainer would make it."""


class Splice(NamedTuple):
    """Replaces a part of `EditedFile.text`. `new` may hold VALUE."""

    start: int
    end: int
    new: str


@dataclass(frozen=True)
class SplicedSite(Site):
    """A number that the source lacks. `text` and `value` are what holds without it."""

    # A byte offset, the text that stands there, and the template that replaces it.
    splices: tuple[tuple[int, str, str], ...]

    is_added: ClassVar[bool] = True

    def edits(self, value: Number) -> tuple[Edit, ...]:
        if value == self.value:
            return ()
        number = spell(self.text, self.value, value)
        return tuple(
            Edit(self.path, offset, old.encode(), new.replace(VALUE, number).encode())
            for offset, old, new in self.splices
        )


class EditedFile(Source):
    """An index is into `text`, whose lines end in a plain newline."""

    def __init__(self, path: str, data: bytes) -> None:
        super().__init__(data)
        self.path = path
        self.data = data
        self._lines = self.text.split("\n")
        self.parents = {
            child: node
            for node in ast.walk(self.tree)
            for child in ast.iter_child_nodes(node)
        }
        self.calls = {
            self.span(node.func): node
            for node in self.parents
            if isinstance(node, ast.Call)
        }
        self._functions = {
            span_of(node): node for node in self.parents if isinstance(node, Function)
        }

    def span(self, node: ast.expr) -> Span:
        end_line, end_column = node.end_lineno or 0, node.end_col_offset or 0
        return self.path, node.lineno, node.col_offset, end_line, end_column

    def start(self, node: Located) -> int:
        return self._index_of(node.lineno, node.col_offset)

    def end(self, node: Located) -> int:
        return self._index_of(node.end_lineno or 0, node.end_col_offset or 0)

    def line_start(self, line: int) -> int:
        return self.index(line, 0)

    def line(self, line: int) -> str:
        return self._lines[line - 1]

    def indent(self, line: int) -> str:
        return self.line(line).removesuffix(self.line(line).lstrip())

    def starts_line(self, node: Located) -> bool:
        indent = self.indent(node.lineno)
        return self.start(node) == self.line_start(node.lineno) + len(indent)

    def newline(self, line: int) -> str:
        """The line ending that the file has there."""
        offset = self.locate(self.line_start(line)).offset
        ending = _LINE_END.search(self.data, offset) or _LINE_END.search(self.data)
        return ending[0].decode() if ending else "\n"

    def spelled(self, number: float) -> str:
        """With underscores, if the file has numbers like `10_000`."""
        return f"{number:_}" if _GROUPED_DIGITS.search(self.text) else str(number)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """From the innermost."""
        while node in self.parents:
            node = self.parents[node]
            yield node

    def is_in_string(self, node: ast.AST) -> bool:
        """Before Python 3.12, `ast` misplaces some of the nodes in an f-string."""
        return any(isinstance(each, ast.JoinedStr) for each in self.ancestors(node))

    def statement_of(self, node: ast.expr) -> ast.stmt:
        return next(each for each in self.ancestors(node) if isinstance(each, ast.stmt))

    def function_at(self, span: tuple[int, int]) -> Function | None:
        return self._functions.get(span)

    def statements(
        self, function: Function
    ) -> Iterator[tuple[ast.stmt, list[ast.AST]]]:
        """In the source's order, each with its nodes but for those of its blocks."""
        nodes: dict[ast.stmt, list[ast.AST]] = {}
        for statement in function.body:
            for node in ast.walk(statement):
                if isinstance(node, ast.expr):
                    nodes.setdefault(self.statement_of(node), []).append(node)
        for statement in sorted(nodes, key=self.start):
            yield statement, nodes[statement]

    def spliced(
        self, at: Located, text: str, value: Number, splices: Iterable[Splice]
    ) -> SplicedSite:
        """A site that reports show `at` a node. Its offset is the first splice's."""
        # Edits at one offset have no order, so those are joined.
        merged: list[Splice] = []
        for splice in sorted(splices, key=lambda each: (each.start, each.end)):
            if merged and merged[-1].start == splice.start:
                splice = splice._replace(new=merged.pop().new + splice.new)
            merged.append(splice)
        newline = self.newline(at.lineno)
        in_bytes = []
        for start, end, new in merged:
            offset = self.locate(start).offset
            old = self.data[offset : self.locate(end).offset]
            # Edits are written in UTF-8, which the file need not be.
            if not (old.isascii() and new.isascii()):
                raise Unclean
            in_bytes.append((offset, old.decode(), new.replace("\n", newline)))
        line, column, _ = self.locate(self.start(at))
        place = (self.path, line, column, in_bytes[0][0])
        return SplicedSite(*place, text, value, tuple(in_bytes))

    def _index_of(self, line: int, utf8_column: int) -> int:
        before = self.line(line).encode()[:utf8_column]
        return self.index(line, len(before.decode(errors="ignore")))


@lru_cache(maxsize=8)
def edited_file(path: str, data: bytes) -> EditedFile:
    """The tests of one file share it, and nothing changes it."""
    with collector_paused():
        return EditedFile(path, data)
