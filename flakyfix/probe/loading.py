"""Makes imports take the worktree's code, instruments test code, and records what was really compiled."""

from __future__ import annotations

import hashlib
import marshal
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from types import CodeType, ModuleType
from typing import Any, Callable, cast

from .instrument import instrument


def _inside(path: str, folder: str) -> str | None:
    prefix = folder + os.sep
    return (
        path[len(prefix) :]
        if os.path.normcase(path).startswith(os.path.normcase(prefix))
        else None
    )


class Loader:
    def __init__(self, layout: dict[str, Any]) -> None:
        self.tree: str = layout["tree"]
        self.test_code = frozenset(layout["test_code"])
        self.instrumenting = False
        self.loaded: dict[
            str, str
        ] = {}  # path -> digest of the source that was compiled
        self._checkout: str = layout["checkout"]
        self._packages: dict[str, str] = layout["packages"]
        self._cache: str = layout["cache"]
        self._callbacks: dict[str, Callable[[ModuleType], None]] = {}
        self._relative: dict[str, str | None] = {}
        self._asking: set[str] = set()

    def install(self) -> None:
        sys.path[:] = [self._twin(entry or os.getcwd()) or entry for entry in sys.path]
        sys.meta_path.insert(0, self)
        ordinary = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
            path = self.relative(loader.path)
            return (
                ordinary(loader, fullname)
                if path is None
                else self._compile(loader.path, path)
            )

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]

    def relative(self, filename: str) -> str | None:
        """The repository path of a file in the worktree."""
        if filename not in self._relative:
            inner = (
                None
                if filename.startswith("<")
                else _inside(os.path.abspath(filename), self.tree)
            )
            self._relative[filename] = inner and inner.replace(os.sep, "/")
        return self._relative[filename]

    def when_imported(self, name: str, callback: Callable[[ModuleType], None]) -> None:
        if name in sys.modules:
            callback(sys.modules[name])
        else:
            self._callbacks[name] = callback

    def modules(self) -> list[tuple[str, str]]:
        """Name and file of each imported module, in the order in which their imports ended."""
        found = []
        for name, module in list(sys.modules.items()):
            with suppress(AttributeError):
                # Plain attribute access would wake lazy modules.
                attributes = object.__getattribute__(module, "__dict__")
                if (
                    isinstance(attributes.get("__file__"), str)
                    and attributes.get("__name__") == name
                ):
                    found.append((name, attributes["__file__"]))
        return found

    def foreign(self) -> list[str]:
        """Source files that were imported from the user's checkout although the worktree has them."""
        prefix = self._checkout + os.sep
        return [
            f
            for _, f in self.modules()
            if f.startswith(prefix) and f.endswith(".py") and self._twin(f)
        ]

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if (
            name in self._asking
        ):  # another finder that, like this one, asks all the others
            return None
        self._asking.add(name)
        try:
            finders = (
                finder
                for finder in sys.meta_path
                if finder is not self and hasattr(finder, "find_spec")
            )
            spec = next(
                filter(
                    None, (finder.find_spec(name, path, target) for finder in finders)
                ),
                None,
            )
        finally:
            self._asking.discard(name)
        spec = self._redirect(name, spec)
        if spec and spec.loader and name in self._callbacks:
            _call_after_import(spec.loader, self._callbacks[name])
        return spec

    def _redirect(self, name: str, spec: ModuleSpec | None) -> ModuleSpec | None:
        origin = spec.origin if spec and spec.has_location else None
        twin = self._twin(origin) if origin and origin.endswith(".py") else None
        if (
            name in self._packages
            and not twin
            and not (origin and self.relative(origin))
        ):
            twin = os.path.join(self.tree, *self._packages[name].split("/"))
        if twin:
            spec = spec_from_file_location(name, twin)
        if (
            name in self._packages
            and spec
            and spec.submodule_search_locations is not None
        ):
            # An installed copy may hold compiled and generated modules that the checkout lacks.
            installed = (
                os.path.join(entry, name)
                for entry in sys.path
                if entry.endswith("-packages")
            )
            spec.submodule_search_locations.extend(filter(os.path.isdir, installed))
        elif (
            name.partition(".")[0] in self._packages
            and spec
            and spec.submodule_search_locations
            and origin
        ):
            parent, _, child = name.rpartition(".")
            others = (
                os.path.join(entry, child)
                for entry in list(getattr(sys.modules[parent], "__path__", []))[1:]
            )
            spec.submodule_search_locations.extend(filter(os.path.isdir, others))
        return spec

    def _twin(self, path: str) -> str | None:
        """The worktree's counterpart of a path in the user's checkout."""
        if self.relative(path):
            return None
        path = os.path.realpath(path)
        inner = "" if path == self._checkout else _inside(path, self._checkout)
        twin = (
            None if inner is None else os.path.normpath(os.path.join(self.tree, inner))
        )
        return twin if twin and os.path.exists(twin) else None

    def _compile(self, filename: str, path: str) -> CodeType:
        """Cached by content, not by time stamp, so that a same-size edit can never run stale bytecode."""
        with open(filename, "rb") as file:
            source = file.read()
        digest = self.loaded[path] = hashlib.sha256(source).hexdigest()
        instrumented = self.instrumenting and path in self.test_code
        cached = os.path.join(
            self._cache,
            hashlib.sha256(repr((digest, filename, instrumented)).encode()).hexdigest(),
        )
        with suppress(OSError, EOFError, ValueError), open(cached, "rb") as file:
            return cast(CodeType, marshal.loads(file.read()))
        code: CodeType = compile(
            instrument(source, path) if instrumented else source,
            filename,
            "exec",
            dont_inherit=True,
        )
        with suppress(OSError), open(cached, "wb") as output:
            output.write(marshal.dumps(code))
        return code


def _call_after_import(loader: Any, callback: Callable[[ModuleType], None]) -> None:
    ordinary = loader.exec_module

    def exec_module(module: ModuleType) -> None:
        del loader.exec_module
        ordinary(module)
        callback(module)

    loader.exec_module = exec_module
