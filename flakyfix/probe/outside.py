"""Logs the code that a run takes from neither the worktree nor an installed package.

Tests can put any folder on `sys.path`, so only a run can tell. The next call reads the
log, and reuses no run if one of these files has changed.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from .introspection import path_inside

LOG = os.path.join(".flakyfix", "outside-imports-1.jsonl")  # as run/dependencies.py
# Enough for a library's tables and settings. Every fresh run pays for reading these.
_MOST_NEIGHBOURS = 500
_INSTALL_FOLDERS = ("site-packages", "dist-packages")


class OutsideImports:
    """Appends one line for each file: its path, time of change and size."""

    def __init__(self, checkout: str, scratch: str) -> None:
        self._checkout = checkout
        self._log = os.path.join(checkout, LOG)
        self._known_folders = [scratch, os.path.dirname(os.__file__)]
        self._walked: list[str] = []
        self._logged: set[str] | None = None

    def note(self, file: str) -> None:
        """Log an imported file, and the data beside it, unless it is known."""
        if any(name in file for name in _INSTALL_FOLDERS):
            return
        file = os.path.abspath(file)
        if any(path_inside(file, folder) for folder in self._known_folders):
            return
        # A cluster's worker has no checkout, and so no log.
        with suppress(OSError):
            self._append([file, *self._neighbours(file)])

    def _neighbours(self, file: str) -> list[str]:
        folder = os.path.dirname(file)
        if any(path_inside(file, walked) for walked in self._walked):
            return []
        if path_inside(self._checkout, folder):
            return []  # such a folder holds much that has nothing to do with the run
        self._walked.append(folder)
        return list(islice(_visible_files(folder), _MOST_NEIGHBOURS))

    def _append(self, files: list[str]) -> None:
        if self._logged is None:
            with open(self._log, encoding="ascii", errors="replace") as log:
                self._logged = set(log)
        lines = set()
        for file in files:
            with suppress(OSError):
                status = os.stat(file)
                record = [file, status.st_mtime_ns, status.st_size]
                lines.add(json.dumps(record) + "\n")
        lines -= self._logged
        if lines:
            self._logged |= lines
            # One unbuffered write, so that the lines of two workers do not mix.
            with open(self._log, "ab", buffering=0) as output:
                output.write("".join(lines).encode())


def _visible_files(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(filter(_is_visible, folders))
        for name in sorted(filter(_is_visible, names)):
            yield os.path.join(parent, name)


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name != "__pycache__"
