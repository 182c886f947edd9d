"""The parameter names of the library under test. It is only searched and never parsed whole, for speed."""

import ast
import re
import warnings
from collections import defaultdict
from functools import cache, cached_property

from flakyfix.scan.files import Files
from flakyfix.scan.layout import module_stem

_DEFINITION = re.compile(rb"\n([ \t]*)(def|class) +(\w+)")
_HEADER_END = re.compile(rb":[ \t]*(?:#[^\n]*|\.\.\.|pass)?\r?\n|\):")
_DEDENTED = re.compile(rb"\n[A-Za-z_@]")
_FIELD = re.compile(rb"\n(?:    |\t)(\w+) *: *\w")
_MAX_HEADER = 6000
_MAX_DEFINITIONS = 60  # a name with more says nothing


class Library:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._paths = [path for path in files.python if path not in files.tests]
        self._packages = {
            part for path in self._paths for part in module_stem(path).split("/")
        }
        self.signatures = cache(self._signatures)

    def holds(self, module: str) -> bool:
        return module in self._packages

    @cached_property
    def _index(self) -> dict[str, list[tuple[str, int, bool, bool]]]:
        """Each name's definitions: the file, the offset, and whether it is indented and is a class."""
        index = defaultdict(list)
        for path in self._paths:
            for found in _DEFINITION.finditer(b"\n" + self._files.read(path)):
                index[found[3].decode()].append(
                    (path, found.start(2) - 1, bool(found[1]), found[2] == b"class")
                )
        return index

    def _signatures(
        self, name: str, is_method: bool, owner: str = ""
    ) -> list[list[str]]:
        """The positional parameters of each definition that a call of `name` may mean."""
        if owner and (known := self._method(owner, name, 0)):
            return known
        definitions = [
            each for each in self._index.get(name, ()) if each[2] == is_method
        ]
        if len(definitions) > _MAX_DEFINITIONS:
            return []
        if any(is_class for *_, is_class in definitions):
            return self._method(name, "__init__", 0)
        headers = [self._header(path, offset) for path, offset, *_ in definitions]
        return [
            _parameters(header)
            for header in headers
            if isinstance(header, ast.FunctionDef)
        ]

    def _method(self, cls: str, name: str, depth: int) -> list[list[str]]:
        found = []
        for path, offset, _, is_class in self._index.get(cls, ())[:_MAX_DEFINITIONS]:
            header = self._header(path, offset)
            if not is_class or not isinstance(header, ast.ClassDef) or depth > 6:
                continue
            data = self._files.read(path)
            dedent = _DEDENTED.search(data, offset)
            end = dedent.start() if dedent else len(data)
            start = data.find(b"def %b(" % name.encode(), offset, end)
            method = self._header(path, start) if start >= 0 else None
            bases = [
                ast.unparse(base).partition("[")[0].rpartition(".")[2]
                for base in header.bases
            ]
            if isinstance(method, ast.FunctionDef):
                found.append(_parameters(method))
            elif name == "__init__" and (
                "NamedTuple" in bases
                or b"dataclass" in data[max(offset - 80, 0) : offset]
            ):
                found.append(
                    [field.decode() for field in _FIELD.findall(data, offset, end)]
                )
            else:
                inherited = (
                    self._method(base, name, depth + 1) for base in bases if base != cls
                )
                found += next(filter(None, inherited), [])
        return found

    def _header(self, path: str, offset: int) -> ast.stmt | None:
        text = self._files.read(path)[offset : offset + _MAX_HEADER]
        for end in list(_HEADER_END.finditer(text))[:5]:
            try:
                with warnings.catch_warnings(action="ignore"):
                    return ast.parse(
                        text[: end.start() + end[0].index(b":")] + b": pass"
                    ).body[0]
            except (SyntaxError, ValueError, RecursionError, MemoryError):
                continue
        return None


def _parameters(function: ast.FunctionDef) -> list[str]:
    names = [
        argument.arg for argument in (*function.args.posonlyargs, *function.args.args)
    ]
    return names[1:] if names[:1] in (["self"], ["cls"]) else names
