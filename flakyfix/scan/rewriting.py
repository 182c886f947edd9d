"""Collects changes to the text of one test function, and makes a checked site."""

import ast
import builtins
import keyword
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import libcst as cst

from flakyfix.core.edits import Edit, apply
from flakyfix.core.knobs import Knob
from flakyfix.edits.rewrite import VALUE, RewriteSite
from flakyfix.scan import wrapping
from flakyfix.scan.facts import Scope
from flakyfix.scan.files import Files
from flakyfix.scan.source import Source, Unreadable, span_of

Function = ast.FunctionDef | ast.AsyncFunctionDef
Located = ast.expr | ast.stmt | ast.arg | ast.keyword
Expected = dict[ast.AST, ast.AST | list[ast.AST]]

_LINE_END = re.compile(rb"\r\n?|\n")
_LOOKS_LIKE_A_DIGIT = frozenset("lIO")  # linters refuse these names


class Unclean(Exception):
    """The edit cannot be made as a maintainer would make it."""


class Splice(NamedTuple):
    """Replaces a part of `Source.text`. `new` may hold VALUE."""

    start: int
    end: int
    new: str


class Rewrite:
    """The function of `scope`, and the changes to it so far."""

    def __init__(self, scope: Scope, knob: Knob, files: Files) -> None:
        self._data = files.read(scope.path)
        self._path = scope.path
        self._knob = knob
        self.source = Source(self._data)
        self.text = self.source.text
        self.lines = self.text.split("\n")
        self.limit = wrapping.line_limit(files, scope.path)
        self.function = _function_at(self.source.tree, scope.first)
        self.splices: list[Splice] = []
        # What the splices are meant to make of the tree's nodes.
        self.expected: Expected = {}

    def start(self, node: Located) -> int:
        return self._index(node.lineno, node.col_offset)

    def end(self, node: Located) -> int:
        return self._index(node.end_lineno or 0, node.end_col_offset or 0)

    def line_start(self, line: int) -> int:
        return self.source.index(line, 0)

    def indent(self, node: Located) -> str:
        """The white space that starts the node's first line."""
        line = self.lines[node.lineno - 1]
        return line.removesuffix(line.lstrip())

    def starts_line(self, node: Located) -> bool:
        return self.start(node) == self.line_start(node.lineno) + len(self.indent(node))

    def body_nodes(self) -> Iterator[ast.AST]:
        for statement in self.function.body:
            yield from ast.walk(statement)

    def insert(self, index: int, new: str) -> None:
        self.splices.append(Splice(index, index, new))

    def replace(self, node: ast.expr, new: str) -> None:
        self.splices.append(Splice(self.start(node), self.end(node), new))
        self.expected[node] = self.parsed(new)

    def free_name(self, wanted: str, taken: Iterable[str] = ()) -> str:
        """`wanted` in lower case, or a name like it, that hides nothing in use."""
        used = {*taken, *dir(builtins), *keyword.kwlist, *_LOOKS_LIKE_A_DIGIT}
        used.update(names_in(self.function))
        plain = re.sub(r"\W+", "_", wanted, flags=re.ASCII).strip("_").lower()
        choices = [plain, f"n_{plain}", f"own_{plain}"]
        if plain.startswith(("n_", "num_")) or isinstance(self._knob.value, float):
            choices.remove(f"n_{plain}")
        for name in choices:
            if plain and name.isidentifier() and name not in used:
                return name
        raise Unclean

    def keeps_wrapping(self, first: int, last: int) -> bool:
        """Whether a formatter would leave these lines alone, whatever the new value.

        Whole lines that are added or removed are not looked at.
        """
        within_lines = [
            each
            for each in self.splices
            if "\n" not in each.new + self.text[each.start : each.end]
        ]
        old = self.lines[first - 1 : last]
        for number in ("1", self._knob.text):  # the shortest and the longest
            new = self._spliced(within_lines, number).split("\n")[first - 1 : last]
            if not wrapping.keeps_wrapping(old, new, self.limit):
                return False
        return True

    def fits(self, start: int, end: int, indent: str = "") -> bool:
        """Whether no line of this part of the text is too long, once it is changed."""
        inside = [each for each in self.splices if start <= each.start <= end]
        changed = self._spliced(inside, self._knob.text)
        part = indent + changed[start : len(changed) - (len(self.text) - end)]
        return all(wrapping.width(line) <= self.limit for line in part.split("\n"))

    def parsed(self, expression: str) -> ast.expr:
        """The old number stands in for VALUE, as it does when `site` checks."""
        return ast.parse(expression.replace(VALUE, self._knob.text), mode="eval").body

    def site(self, at: Located) -> RewriteSite:
        """The splices as a site, if they give the `expected` tree. Call it last."""
        splices = tuple(map(self._in_bytes, self._merged()))
        knob = self._knob
        edits = []
        for offset, old, template in splices:
            new = template.replace(VALUE, knob.text)
            edits.append(Edit(self._path, offset, old.encode(), new.encode()))
        try:
            after = Source(apply(self._data, edits))
        except Unreadable:
            raise Unclean from None
        first, _ = span_of(self.function)
        changed = _function_at(after.tree, first)
        if _comments(after, changed) != _comments(self.source, self.function):
            raise Unclean
        meant = _Substitution(self.expected).generic_visit(self.function)
        if ast.dump(changed) != ast.dump(meant):
            raise Unclean
        line, column, offset = self.source.locate(self.start(at))
        return RewriteSite(
            self._path, line, column, offset, knob.text, knob.value, splices
        )

    def _index(self, line: int, utf8_column: int) -> int:
        before = self.lines[line - 1].encode()[:utf8_column]
        return self.source.index(line, len(before.decode(errors="ignore")))

    def _merged(self) -> list[Splice]:
        """One splice for each start, as edits at one offset have no order."""
        merged: list[Splice] = []
        for splice in sorted(self.splices, key=lambda each: (each.start, each.end)):
            if merged and merged[-1].start == splice.start:
                splice = splice._replace(new=merged.pop().new + splice.new)
            merged.append(splice)
        return merged

    def _spliced(self, splices: Iterable[Splice], number: str) -> str:
        pieces, copied = [], 0
        for start, end, new in sorted(splices, key=lambda each: each[:2]):
            pieces += [self.text[copied:start], new.replace(VALUE, number)]
            copied = end
        return "".join([*pieces, self.text[copied:]])

    def _in_bytes(self, splice: Splice) -> tuple[int, str, str]:
        start = self.source.locate(splice.start).offset
        old = self._data[start : self.source.locate(splice.end).offset]
        # Edits are written in UTF-8, which the file need not be.
        if not (old.isascii() and splice.new.isascii()):
            raise Unclean
        header = self.source.locate(self.start(self.function)).offset
        line_end = _LINE_END.search(self._data, header)
        newline = line_end[0].decode() if line_end else "\n"
        return start, old.decode(), splice.new.replace("\n", newline)


def _function_at(tree: ast.Module, first_line: int) -> Function:
    for node in ast.walk(tree):
        if isinstance(node, Function) and span_of(node)[0] == first_line:
            return node
    raise Unclean  # the test is made by an assignment


def _comments(source: Source, function: Function) -> list[str]:
    """Only libcst's tree has them. It is too slow for the whole of a long file."""
    first, last = span_of(function)
    text = "\n".join(source.text.split("\n")[first - 1 : last]) + "\n"
    if function.col_offset:
        text = f"class Owner:\n{text}"
    return list(_comments_under(cst.parse_module(text)))


def _comments_under(node: cst.CSTNode) -> Iterator[str]:
    if isinstance(node, cst.Comment):
        yield node.value
    for child in node.children:
        yield from _comments_under(child)


def names_in(tree: ast.AST) -> Iterator[str]:
    """Each mention of a variable, whether it is read or bound."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.arg):
            yield node.arg
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        elif isinstance(node, ast.Global | ast.Nonlocal):
            yield from node.names
        elif name := getattr(node, "name", None) or getattr(node, "rest", None):
            yield name  # of a definition, an exception or a pattern


class _Substitution(ast.NodeTransformer):
    """Replaces nodes in place, the inner ones first."""

    def __init__(self, replacements: Expected) -> None:
        self._replacements = replacements

    def visit(self, node: ast.AST) -> ast.AST | list[ast.AST]:
        self.generic_visit(node)
        return self._replacements.get(node, node)
