"""Imports the worktree's code, instruments test code, and records what was compiled."""

from __future__ import annotations

import ast
import hashlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType
from typing import Any

from . import bytecode
from .imports import Finder
from .instrument import instrument
from .introspection import own_attributes, path_inside
from .outside import OutsideImports
from .redirects import Redirects
from .rewriting import WrappedCall, wrap_calls

_KEEP_ASSERTS = 0  # levels of `compile(optimize=...)`
_AS_INTERPRETER = -1

_Compiler = Callable[[bytes, str], CodeType]  # of a source and its file's name


class Loader(Finder):
    """A finder at the front of `sys.meta_path`, and the compiler of worktree files."""

    def __init__(self, layout: Mapping[str, Any]) -> None:
        super().__init__()
        self.tree: str = layout["tree"]
        self.test_code = frozenset(layout["test_code"])
        self.instrumenting = False
        self.observed_test: str | None = None  # its name, during its first run
        # By repository path, a digest of the source that was compiled.
        self.loaded: dict[str, str] = {}
        self.faulty: dict[str, bytes] = {}  # by path, sources to compile instead
        self.wraps: dict[str, list[WrappedCall]] = {}  # by path
        # Given the code of a module of the library, it returns the code to run.
        self.adopt: Callable[[CodeType], CodeType] = lambda code: code
        self._checkout: str = layout["checkout"]
        self._packages: dict[str, str] = layout["packages"]
        self._redirects = Redirects(self._checkout, self.tree, self._packages)
        self._outside = OutsideImports(self._checkout, os.path.dirname(self.tree))
        self._relative: dict[str, str | None] = {}
        self._path_at_start: list[str] = []

    def install(self) -> None:
        """Take over imports for the rest of this process's life."""
        sys.path[:] = [
            self._redirects.in_worktree(entry or os.getcwd()) or entry
            for entry in sys.path
        ]
        self._path_at_start = list(sys.path)
        sys.meta_path.insert(0, self)
        ordinary = SourceFileLoader.get_code

        # Patched on the class, so as to see files that are loaded without a finder.
        def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
            path = self.relative(loader.path)
            if path is None:
                self._outside.note(os.fspath(loader.path))
                return ordinary(loader, fullname)
            code = self.compile(loader.path, path)
            return code if path in self.test_code else self.adopt(code)

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]

    def relative(self, filename: str) -> str | None:
        """The repository path of a file in the worktree; None for any other."""
        if filename not in self._relative:
            self._relative[filename] = self._find_relative(os.fspath(filename))
        return self._relative[filename]

    def modules(self) -> list[tuple[str, str]]:
        """Name and file of each imported module, in the order that imports ended.

        The project's library is left out if it cannot be imported ahead of pytest.
        That is so where only pytest's changes to `sys.path` make a name the project's.
        """
        imported = _imported_modules()
        own = [name for name, file in imported if self.relative(file)]
        if any(map(self._would_import_other_code, own)):
            return [module for module in imported if not self.is_library(module[1])]
        return imported

    def foreign(self) -> list[str]:
        """Source files that came from the checkout although the worktree has them."""
        sources = [file for _, file in _imported_modules() if file.endswith(".py")]
        return [
            file
            for file in sources
            if path_inside(file, self._checkout) and self._redirects.in_worktree(file)
        ]

    def compile(self, filename: str, path: str) -> CodeType:
        with open(filename, "rb") as file:
            source = file.read()
        self.loaded[path] = hashlib.sha256(source).hexdigest()
        source = self.faulty.get(path, source)
        instrumented = self.instrumenting and path in self.test_code
        observed_test = self.observed_test if instrumented else None
        variant = instrumented, observed_test, self.wraps.get(path)
        make = partial(self._translate, path=path, instrumented=instrumented)
        return self._cached(make, source, filename, variant)

    def compile_with(self, make: _Compiler, filename: str) -> CodeType:
        with open(filename, "rb") as file:
            return self._cached(make, file.read(), filename, make.__name__)

    def is_library(self, filename: str) -> bool:
        path = self.relative(filename)
        return path is not None and path not in self.test_code

    def _cached(
        self, make: _Compiler, source: bytes, filename: str, variant: object
    ) -> CodeType:
        named = self.relative(filename), variant
        return bytecode.cached(partial(make, source, filename), source, filename, named)

    def _pass_on(self, name: str, spec: ModuleSpec | None) -> ModuleSpec | None:
        spec = self._redirects.apply(name, spec)
        if spec is not None and spec.has_location and spec.origin:
            self._outside.note(os.fspath(spec.origin))
        return spec

    def _would_import_other_code(self, name: str) -> bool:
        if "." in name or name in self._packages:
            return False
        spec = PathFinder.find_spec(name, self._path_at_start)
        return bool(spec and spec.origin and not self.relative(spec.origin))

    def _find_relative(self, filename: str) -> str | None:
        if filename.startswith("<"):  # such as "<string>", which names no file
            return None
        inner = path_inside(os.path.abspath(filename), self.tree)
        return None if inner is None else inner.replace(os.sep, "/")

    def _translate(
        self, source: bytes, filename: str, path: str, instrumented: bool
    ) -> CodeType:
        program: bytes | ast.Module = source
        if instrumented:
            program = instrument(source, path, self.observed_test)
        if self.wraps.get(path):
            program = ast.parse(source) if isinstance(program, bytes) else program
            wrap_calls(program, source, self.wraps[path])
        # pytest's own rewriting keeps the asserts of tests under PYTHONOPTIMIZE.
        # Most runs turn that rewriting off.
        optimize = _AS_INTERPRETER
        if path in self.test_code or os.path.basename(path) == "conftest.py":
            optimize = _KEEP_ASSERTS
        return compile(program, filename, "exec", dont_inherit=True, optimize=optimize)


def module_namespaces() -> Iterator[tuple[str, str, Mapping[str, Any]]]:
    """The name, file and globals of each imported module that has a file."""
    for name, module in list(sys.modules.items()):
        namespace = own_attributes(module)
        if isinstance(namespace.get("__file__"), str):
            yield name, namespace["__file__"], namespace


def _imported_modules() -> list[tuple[str, str]]:
    """Without the aliases in `sys.modules`, which cannot be imported by their names."""
    found = module_namespaces()
    return [(name, file) for name, file, own in found if own.get("__name__") == name]
