"""What a traced run reports: its steps from line to line, and the sizes that they met.

coverage.py could record the steps, but the project's interpreter may not have it.
"""

from __future__ import annotations

import os
from types import FrameType
from typing import TYPE_CHECKING

from . import sizes
from .journal import VARIABLE, Journal, Step

if TYPE_CHECKING:  # a child process has no loader, and has to start quickly
    from ..loading import Loader

OUTSIDE = 0  # the line from which a function is entered, and to which it returns


class Recorder:
    """A context manager around one case. Only its subclasses see any step."""

    def __init__(self, loader: Loader) -> None:
        self.broken = False  # some steps may have been missed
        self.operands: list[tuple[str, bool, dict[str, int]]] = []
        self.lengths: set[int] = set()
        self._loader = loader
        self._pid = os.getpid()
        self.journal = Journal(loader.tree)

    def __enter__(self) -> None:
        self.journal.publish()

    def __exit__(self, *exception: object) -> None:
        os.environ.pop(VARIABLE, None)

    def arcs(self) -> list[tuple[str, int, int, int]]:
        """Path, from line, to line and hits. Those in child processes count no hit."""
        hits, loader = self._hits(), self._loader
        for step in self.journal.steps():
            hits.setdefault(step, 0)
        return [
            (path, start or OUTSIDE, end or OUTSIDE, count)
            for (filename, start, end), count in hits.items()
            if loader.is_library(filename) and (path := loader.relative(filename))
        ]

    def _hits(self) -> dict[Step, int]:
        """So far, in the order of their first use."""
        return {}

    def _on_new_step(self, step: Step) -> None:
        if os.getpid() != self._pid:  # a fork goes on with its parent's recorder
            self.journal.add_step(step)

    def _on_new_line(self, frame: FrameType, line: int, is_entry: bool) -> None:
        if is_entry:
            self.lengths |= sizes.lengths(frame)
        found = sizes.operands(frame, line)
        if found:
            path = self._loader.relative(frame.f_code.co_filename)
            self.operands.append((f"{path}:{line}", *found))
