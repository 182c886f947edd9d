"""Calls a function when the import of a module starts or ends."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable


class ImportWatcher:
    """A finder that finds nothing itself, but tells when a library can be patched.

    It needs nothing of the probe's loader, which a child process does not have.
    """

    def __init__(self) -> None:
        self._callbacks: dict[str, Callable[[Any], None]] = {}
        self._asking: set[str] = set()
        # While this is set, it is shown every module that is found.
        self.on_found: Callable[[ModuleSpec], None] | None = None

    def install(self) -> None:
        sys.meta_path.insert(0, self)

    def when_imported(self, name: str, callback: Callable[[Any], None]) -> None:
        if name in sys.modules:
            callback(sys.modules[name])
        else:
            self._callbacks[name] = callback

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        on_found = self.on_found
        if name in self._asking or not (on_found or name in self._callbacks):
            return None
        spec = self._ask_others(name, path, target)
        if spec is not None and name in self._callbacks:
            watch_import(spec, on_end=lambda: self._imported(name))
        if spec is not None and on_found is not None:
            on_found(spec)
        return spec

    def _ask_others(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None
    ) -> ModuleSpec | None:
        # Another finder may ask all the others too, and so come back to this one.
        self._asking.add(name)
        try:
            for finder in list(sys.meta_path):
                if hasattr(finder, "find_spec"):
                    spec = finder.find_spec(name, path, target)
                    if spec is not None:
                        return spec
            return None
        finally:
            self._asking.discard(name)

    def _imported(self, name: str) -> None:
        # A module whose import failed is gone again, and may be tried once more.
        if name in sys.modules and name in self._callbacks:
            self._callbacks.pop(name)(sys.modules[name])


def watch_import(
    spec: ModuleSpec,
    on_end: Callable[[], None],
    on_start: Callable[[], None] = lambda: None,
) -> None:
    """Call functions around a module's body. It may be running already.

    importlib has no hook for that, but it sets `spec._initializing` meanwhile.
    """
    previous: Any = type(spec)

    def set_attribute(self: ModuleSpec, name: str, value: object) -> None:
        if name != "_initializing":
            previous.__setattr__(self, name, value)
        elif value:
            previous.__setattr__(self, name, value)
            on_start()
        else:
            object.__setattr__(self, "__class__", previous)
            setattr(self, name, value)
            on_end()

    watched = type(previous.__name__, (previous,), {"__setattr__": set_attribute})
    object.__setattr__(spec, "__class__", watched)
