"""What a traced run reports: its steps from line to line, and the sizes that they met.

coverage.py could record the steps, but the project's interpreter may not have it. Child
processes add each new step to a journal, since a pool's workers are often killed or
kept.
"""

from __future__ import annotations

import json
import os
import time
from contextlib import suppress
from io import FileIO
from types import FrameType
from typing import TYPE_CHECKING

from . import sizes

if TYPE_CHECKING:  # a child process has no loader, and has to start quickly
    from ..loading import Loader

VARIABLE = "FLAKYFIX_TRACING"  # names the worktree and the journal
OUTSIDE = 0  # the line from which a function is entered, and to which it returns

Step = tuple[str, int, int]  # a file, from a line, to a line


class Recorder:
    """A context manager around one case. Only its subclasses see any step."""

    def __init__(self, loader: Loader) -> None:
        self.broken = False  # some steps may have been missed
        self.operands: list[tuple[str, bool, dict[str, int]]] = []
        self.lengths: set[int] = set()
        self._loader = loader
        self._pid = os.getpid()
        name = f"flakyfix-steps-{self._pid}-{time.time_ns()}"
        self._journal = os.path.join(loader.folder, name)

    def __enter__(self) -> None:
        os.environ[VARIABLE] = json.dumps([self._loader.tree, self._journal])

    def __exit__(self, *exception: object) -> None:
        os.environ.pop(VARIABLE, None)

    def arcs(self) -> list[tuple[str, int, int, int]]:
        """Path, from line, to line and hits. Those in child processes count no hit."""
        hits, loader = self._hits(), self._loader
        with suppress(FileNotFoundError), FileIO(self._journal) as journal:
            *lines, _ = journal.readall().split(b"\n")
            for line in sorted(lines):
                hits.setdefault(tuple(json.loads(line)), 0)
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
            add_to_journal(self._journal, step)

    def _on_new_line(self, frame: FrameType, line: int, is_entry: bool) -> None:
        if is_entry:
            self.lengths |= sizes.lengths(frame)
        found = sizes.operands(frame, line)
        if found:
            path = self._loader.relative(frame.f_code.co_filename)
            self.operands.append((f"{path}:{line}", *found))


def add_to_journal(journal: str, step: Step) -> None:
    # A test may have replaced `open`, or removed the folder.
    with suppress(OSError), FileIO(journal, "a") as file:
        file.write(json.dumps(step).encode() + b"\n")
