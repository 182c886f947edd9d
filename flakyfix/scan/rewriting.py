"""Collects changes to the text of one test function, and makes a checked site."""

import ast
import builtins
import keyword
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from flakyfix.core.edits import apply
from flakyfix.core.knobs import Knob
from flakyfix.edits.numbers_only import differ_in_numbers_only
from flakyfix.edits.rewrite import RewriteSite
from flakyfix.scan.additions.editing import EditedFile, Located, Unclean
from flakyfix.scan.facts import Scope
from flakyfix.scan.files import Files

_LOOKS_LIKE_A_DIGIT = frozenset("lIO")  # linters refuse these names


class Splice(NamedTuple):
    """Replaces a part of `EditedFile.text`. `new` may hold VALUE."""

    start: int
    end: int
    new: str


class Rewrite(EditedFile):
    """A file with the changes so far to the function of `scope`."""

    def __init__(self, scope: Scope, knob: Knob, files: Files) -> None:
        super().__init__(scope.path, files)
        function = self.function_of(scope)
        if function is None:
            raise Unclean  # the test is made by an assignment
        self.function = function
        self.splices: list[Splice] = []
        self._knob = knob

    def body_nodes(self) -> Iterator[ast.AST]:
        for statement in self.function.body:
            yield from ast.walk(statement)

    def insert(self, index: int, new: str) -> None:
        self.splices.append(Splice(index, index, new))

    def replace(self, node: ast.expr, new: str) -> None:
        self.splices.append(Splice(self.start(node), self.end(node), new))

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

    def site(self, at: Located) -> RewriteSite:
        """The splices as a site, if they change nothing but a number."""
        knob = self._knob
        splices = tuple(map(self._in_bytes, self._merged()))
        place = self.locate(self.start(at))
        site = RewriteSite(self.path, *place, knob.text, knob.value, splices)
        edited = apply(self._data, site.edits(knob.value + 1))
        if not differ_in_numbers_only(self._data, edited):
            raise Unclean
        return site

    def _merged(self) -> list[Splice]:
        """One splice for each start, as edits at one offset have no order."""
        merged: list[Splice] = []
        for splice in sorted(self.splices, key=lambda each: (each.start, each.end)):
            if merged and merged[-1].start == splice.start:
                splice = splice._replace(new=merged.pop().new + splice.new)
            merged.append(splice)
        return merged

    def _in_bytes(self, splice: Splice) -> tuple[int, str, str]:
        start = self.locate(splice.start).offset
        old = self._data[start : self.locate(splice.end).offset]
        # Edits are written in UTF-8, which the file need not be.
        if not (old.isascii() and splice.new.isascii()):
            raise Unclean
        newline = self.newline(self.function.lineno)
        return start, old.decode(), splice.new.replace("\n", newline)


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
