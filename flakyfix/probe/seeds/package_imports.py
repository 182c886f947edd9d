"""Undoes the draws that installed packages make while they are imported.

JAX, for one, draws from numpy's global generator. That is not the test's randomness,
and it would give a fresh run other numbers than a fork that has the package already.
"""

from __future__ import annotations

import threading
from importlib.machinery import ModuleSpec

from ..imports import ImportWatcher, watch_import
from .variation import GlobalStates, Variation


def undo_draws_of_imports(variation: Variation, imports: ImportWatcher) -> None:
    """Watches only the outermost import, which covers all those that it causes."""

    def found(spec: ModuleSpec) -> None:
        saved: GlobalStates = {}
        threads: list[threading.Thread] = []

        def start() -> None:
            imports.on_found = None
            threads.extend(threading.enumerate())
            saved.update(variation.global_states())

        def end() -> None:
            imports.on_found = found
            # Another thread may have drawn meanwhile, and its draws have to stand.
            if len(threads) == 1:
                variation.undo_draws(saved)

        if spec.has_location and not variation.files.relative(spec.origin or ""):
            watch_import(spec, on_end=end, on_start=start)

    imports.on_found = found
