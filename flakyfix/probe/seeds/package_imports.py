"""Undoes the draws that installed packages make while they are imported.

JAX, for one, draws from numpy's global generator. That is not the test's randomness,
and it would give a fresh run other numbers than a fork that has the package already.
"""

from __future__ import annotations

import threading
from importlib.machinery import ModuleSpec
from typing import Any

from .imports import ImportWatcher, watch_import
from .variation import Variation


class PackageImports:
    """Watches only the outermost import, which covers all those that it causes."""

    def __init__(self, variation: Variation, imports: ImportWatcher) -> None:
        self._variation = variation
        self._imports = imports

    def install(self) -> None:
        self._imports.on_found = self._found

    def _found(self, spec: ModuleSpec) -> None:
        if not spec.has_location or self._variation.files.relative(spec.origin or ""):
            return
        saved: dict[int, Any] = {}
        threads: list[threading.Thread] = []

        def start() -> None:
            self._imports.on_found = None
            threads.extend(threading.enumerate())
            saved.update(self._variation.save_states())

        def end() -> None:
            self.install()
            # Another thread may have drawn meanwhile, and its draws have to stand.
            if len(threads) == 1:
                self._variation.undo_draws(saved)

        watch_import(spec, on_end=end, on_start=start)
