"""One file of test code, with the room that is left on its lines."""

import ast
import configparser
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from flakyfix.core.edits import Edit, apply
from flakyfix.core.profiles import Span
from flakyfix.scan import wrapping
from flakyfix.scan.edit_check import adds_only
from flakyfix.scan.facts import Scope
from flakyfix.scan.files import Files
from flakyfix.scan.layout import folders_above
from flakyfix.scan.source import Position, Source, Unreadable, span_of

Function = ast.FunctionDef | ast.AsyncFunctionDef
Located = ast.expr | ast.stmt | ast.keyword

_LINE_END = re.compile(rb"\r\n?|\n")
_GROUPED_DIGITS = re.compile(r"\b\d+_\d{3}\b")
_FLAKE8_FILES = (".flake8", "setup.cfg", "tox.ini")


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
        self._limits = [wrapping.line_limit(files, path), *_flake8_limit(files, path)]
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
        # Knobs are edited together, so each has to leave room for those before it.
        self.added_width: Counter[int] = Counter()  # by line
        self.rewrapped: set[int] = set()  # lines that gain a line break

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

    def newline(self, line: int) -> str:
        """The line ending that the file has there."""
        offset = self.locate(self.line_start(line)).offset
        ending = _LINE_END.search(self._data, offset) or _LINE_END.search(self._data)
        return ending[0].decode() if ending else "\n"

    def spelled(self, number: float) -> str:
        """With underscores, if the file has numbers like `10_000`."""
        if _GROUPED_DIGITS.search(self.text):
            return f"{number:_}"
        return str(number)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """From the innermost."""
        while node in self.parents:
            node = self.parents[node]
            yield node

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

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Give back the room that a knob's sites took, if one of them is `Unclean`."""
        before = self.added_width.copy(), self.rewrapped.copy()
        try:
            yield
        except Unclean:
            self.added_width, self.rewrapped = before
            raise

    def has_room(self, line: int, added: int) -> bool:
        """A limit that the line exceeds already is one that nothing enforces."""
        width = wrapping.width(self.line(line))
        grown = width + self.added_width[line] + added
        fits = all(grown <= limit for limit in self._limits if width <= limit)
        return fits and line not in self.rewrapped

    def fits(self, new_line: str) -> bool:
        return wrapping.width(new_line) <= min(self._limits)

    def is_too_long_for_formatter(self, width: int) -> bool:
        return width > self._limits[0]

    def check(self, node: ast.AST, edits: Iterable[Edit], addition: str) -> None:
        """Raise unless the edits add just `addition`, somewhere around `node`."""
        try:
            after = Source(apply(self._data, edits)).text.split("\n")
        except Unreadable:
            raise Unclean from None
        # libcst would take long over the whole file, for each of many sites.
        *_, outermost, _ = node, *self.ancestors(node)
        assert isinstance(outermost, ast.stmt)
        first, last = span_of(outermost)
        old = self._lines[first - 1 : last]
        new = after[first - 1 : last + len(after) - len(self._lines)]
        if not adds_only("\n".join([*old, ""]), "\n".join([*new, ""]), addition):
            raise Unclean

    def _index(self, line: int, utf8_column: int) -> int:
        before = self.line(line).encode()[:utf8_column]
        return self._source.index(line, len(before.decode(errors="ignore")))


def lines_of(node: ast.stmt | ast.expr) -> range:
    first, last = span_of(node)
    return range(first, last + 1)


def _flake8_limit(files: Files, path: str) -> list[int]:
    """The nearest `max-line-length`, if there is one."""
    for folder in folders_above(path):
        for name in _FLAKE8_FILES:
            settings = configparser.RawConfigParser(inline_comment_prefixes=("#", ";"))
            content = files.read(posixpath.join(folder, name))
            with suppress(ValueError, KeyError, configparser.Error):
                settings.read_string(content.decode("utf-8-sig"))
                flake8 = settings["flake8"]
                return [int(flake8.get("max-line-length") or flake8["max_line_length"])]
    return []
