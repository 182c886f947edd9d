"""The parameters of the library under test.

For speed the library is only searched with patterns, and just the headers that a call
needs are parsed.
"""

import ast
import itertools
import re
from collections import defaultdict
from functools import cache, cached_property
from typing import NamedTuple

from flakyfix.core.parsing import parse
from flakyfix.core.syntax import defaults_of
from flakyfix.scan.facts import last_part
from flakyfix.scan.files import Files
from flakyfix.scan.layout import module_stem

_DEFINITION = re.compile(rb"\n(?P<indent>[ \t]*)(?P<keyword>def|class) +(?P<name>\w+)")
_HEADER_END = re.compile(rb":[ \t]*(?:#[^\n]*|\.\.\.|pass)?\r?\n|\):")
_TOP_LEVEL_LINE = re.compile(rb"\n[A-Za-z_@]")
_FIELD = re.compile(rb"\n(?:    |\t)(\w+) *: *\w")

# Enough for a hundred annotated parameters.
_MAX_HEADER_BYTES = 6000
# What looks like a header's end may lie in a comment or string, but seldom so often.
_MAX_HEADER_ENDS = 5
# A name with more definitions is too common to tell what a call means.
_MAX_DEFINITIONS = 60
# Deeper than usual hierarchies. It ends the search where classes share a name.
_MAX_INHERITANCE = 6
# `@dataclass(...)` stands on the line above its class.
_DECORATOR_BYTES = 80


class Signature(NamedTuple):
    """What a function takes."""

    positional: list[str]
    defaults: dict[str, int]  # those that are whole numbers


class _Definition(NamedTuple):
    path: str
    offset: int  # of `def` or `class`
    is_indented: bool
    is_class: bool


class Library:
    """The repository's Python files that are not test code."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._paths = [path for path in files.python if path not in files.tests]
        self._modules: set[str] = set()
        for path in self._paths:
            self._modules.update(module_stem(path).split("/"))
        self.signatures = cache(self._signatures)
        self._header = cache(self._parse_header)

    def holds(self, module: str) -> bool:
        return module in self._modules

    def defines(self, name: str) -> bool:
        return name in self._index

    @cached_property
    def _index(self) -> dict[str, list[_Definition]]:
        index = defaultdict(list)
        for path in self._paths:
            # The pattern starts with a newline, which is much quicker than with `^`.
            for match in _DEFINITION.finditer(b"\n" + self._files.read(path)):
                offset = match.start("keyword") - 1
                is_class = match["keyword"] == b"class"
                definition = _Definition(path, offset, bool(match["indent"]), is_class)
                index[match["name"].decode()].append(definition)
        return index

    def _signatures(
        self, name: str, *, is_method: bool, owner: str = ""
    ) -> list[Signature]:
        """One for each definition that a call of `name` may mean.

        `owner` is the name of the method's class, if that is known.
        """
        if owner:
            of_owner = self._methods(owner, name)
            if of_owner:
                return of_owner
        named = self._index.get(name, [])
        definitions = [each for each in named if each.is_indented == is_method]
        if len(definitions) > _MAX_DEFINITIONS:
            return []
        if any(each.is_class for each in definitions):
            return self._methods(name, "__init__")
        headers = [self._header(each.path, each.offset) for each in definitions]
        return [
            _signature(each) for each in headers if isinstance(each, ast.FunctionDef)
        ]

    def _methods(self, cls: str, name: str, depth: int = 0) -> list[Signature]:
        """The method `name` of every class that is called `cls`."""
        if depth > _MAX_INHERITANCE:
            return []
        found = []
        for definition in self._index.get(cls, [])[:_MAX_DEFINITIONS]:
            header = self._header(definition.path, definition.offset)
            if isinstance(header, ast.ClassDef):
                found += self._method(definition, header, name, depth)
        return found

    def _method(
        self, cls: _Definition, header: ast.ClassDef, name: str, depth: int
    ) -> list[Signature]:
        """The method that one class defines, generates or inherits."""
        data = self._files.read(cls.path)
        end = len(data)
        following = _TOP_LEVEL_LINE.search(data, cls.offset)
        if following:
            end = following.start()

        start = data.find(b"def %b(" % name.encode(), cls.offset, end)
        if start >= 0:
            method = self._header(cls.path, start)
            if isinstance(method, ast.FunctionDef):
                return [_signature(method)]

        bases = [_base_name(base) for base in header.bases]
        above = data[max(cls.offset - _DECORATOR_BYTES, 0) : cls.offset]
        if name == "__init__" and ("NamedTuple" in bases or b"dataclass" in above):
            fields = _FIELD.findall(data, cls.offset, end)
            return [Signature([field.decode() for field in fields], {})]

        for base in bases:
            if base != header.name:
                inherited = self._methods(base, name, depth + 1)
                if inherited:
                    return inherited
        return []

    def _parse_header(self, path: str, offset: int) -> ast.stmt | None:
        """The `def` or `class` at `offset`, parsed without its body."""
        text = self._files.read(path)[offset : offset + _MAX_HEADER_BYTES]
        for end in itertools.islice(_HEADER_END.finditer(text), _MAX_HEADER_ENDS):
            colon = text.index(b":", end.start())
            try:
                return parse(text[:colon] + b": pass").body[0]
            except (SyntaxError, ValueError, RecursionError, MemoryError):
                continue
        return None


def _base_name(base: ast.expr) -> str:
    """`Base` for `module.Base[T]`."""
    name, _, _ = ast.unparse(base).partition("[")
    return last_part(name)


def _signature(function: ast.FunctionDef) -> Signature:
    given = function.args
    names = [each.arg for each in (*given.posonlyargs, *given.args)]
    defaults = {
        name: node.value
        for name, node in defaults_of(given).items()
        if isinstance(node, ast.Constant) and type(node.value) is int
    }
    if names and names[0] in ("self", "cls"):
        return Signature(names[1:], defaults)
    return Signature(names, defaults)
