"""Ways to see modules being found and imported."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import reduce
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable

from .patching import Handler, intercept


class Finder:
    """A finder for `sys.meta_path` that passes on what the others find."""

    def __init__(self) -> None:
        self._asking: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # Another finder may ask all the others too, and so come back to this one.
        if name in self._asking or not self._is_of_interest(name):
            return None
        self._asking.add(name)
        try:
            finders = [each for each in sys.meta_path if hasattr(each, "find_spec")]
            specs = (finder.find_spec(name, path, target) for finder in finders)
            spec = next(filter(None, specs), None)
        finally:
            self._asking.discard(name)
        return self._pass_on(name, spec)

    def _is_of_interest(self, name: str) -> bool:
        return True

    def _pass_on(self, name: str, spec: ModuleSpec | None) -> ModuleSpec | None:
        raise NotImplementedError


class ImportWatcher(Finder):
    """Tells when a library can be patched. A child process has this, but no loader."""

    def __init__(self) -> None:
        super().__init__()
        self._callbacks: dict[str, list[Callable[[Any], None]]] = {}
        # While this is set, it is shown every module that is found.
        self.on_found: Callable[[ModuleSpec], None] | None = None

    def when_imported(self, name: str, callback: Callable[[Any], None]) -> None:
        if name in sys.modules:
            callback(sys.modules[name])
        else:
            self._callbacks.setdefault(name, []).append(callback)

    def intercept(self, target: str, handler: Handler) -> None:
        """Replace `module:function` or `module:Class.method`, once it is imported."""
        module_name, _, inner = target.partition(":")
        *classes, name = inner.split(".")

        def patch(module: ModuleType) -> None:
            intercept(reduce(getattr, classes, module), name, handler)

        self.when_imported(module_name, patch)

    def _is_of_interest(self, name: str) -> bool:
        return self.on_found is not None or name in self._callbacks

    def _pass_on(self, name: str, spec: ModuleSpec | None) -> ModuleSpec | None:
        if spec is not None and name in self._callbacks:
            watch_import(spec, on_end=lambda: self._imported(name))
        if spec is not None and self.on_found is not None:
            self.on_found(spec)
        return spec

    def _imported(self, name: str) -> None:
        # A module whose import failed is gone again, and may be tried once more.
        if name in sys.modules:
            for callback in self._callbacks.pop(name, []):
                callback(sys.modules[name])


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
        has_ended = name == "_initializing" and not value
        if has_ended:
            object.__setattr__(self, "__class__", previous)
        previous.__setattr__(self, name, value)
        if has_ended:
            on_end()
        elif name == "_initializing":
            on_start()

    watched = type(previous.__name__, (previous,), {"__setattr__": set_attribute})
    object.__setattr__(spec, "__class__", watched)
