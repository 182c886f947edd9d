"""One file of test code, as the code that finds places for edits sees it."""

import ast
import re
from collections.abc import Iterator

from flakyfix.core.profiles import Span
from flakyfix.core.syntax import Function
from flakyfix.scan.facts import Scope
from flakyfix.scan.files import Files
from flakyfix.scan.source import Position, Source, span_of

Located = ast.expr | ast.stmt | ast.arg | ast.keyword

_LINE_END = re.compile(rb"\r\n?|\n")
_GROUPED_DIGITS = re.compile(r"\b\d+_\d{3}\b")


class Unclean(Exception):
    """The edit cannot be made as a maintainer would make it."""


class EditedFile:
    """An index is into `text`, whose lines end in a plain newline."""

    def __init__(self, path: str, files: Files) -> None:
        self.path = path
        self._data = files.read(path)
        self._source = Source(self._data)
        self.text = self._source.text
        self.tree = self._source.tree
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
        return self._index(node.lineno, node.col_offset)

    def end(self, node: Located) -> int:
        return self._index(node.end_lineno or 0, node.end_col_offset or 0)

    def line_start(self, line: int) -> int:
        return self._source.index(line, 0)

    def locate(self, index: int) -> Position:
        return self._source.locate(index)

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
        ending = _LINE_END.search(self._data, offset) or _LINE_END.search(self._data)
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

    def function_of(self, scope: Scope) -> Function | None:
        return self._functions.get((scope.first, scope.last))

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

    def _index(self, line: int, utf8_column: int) -> int:
        before = self.line(line).encode()[:utf8_column]
        return self._source.index(line, len(before.decode(errors="ignore")))


def lines_of(node: ast.stmt | ast.expr) -> range:
    first, last = span_of(node)
    return range(first, last + 1)
