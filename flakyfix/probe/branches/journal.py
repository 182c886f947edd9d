"""A file in which the child processes of a traced run note what they do.

They add each entry at once, since a pool's workers are often killed or kept.
"""

from __future__ import annotations

import json
import os
import time
import warnings
from contextlib import suppress
from io import FileIO
from typing import Any

from ..bytecode import FOLDER

VARIABLE = "FLAKYFIX_TRACING"  # names the worktree and the journal

Step = tuple[str, int, int]  # a file, from a line, to a line


class Journal:
    def __init__(self, tree: str, path: str = "") -> None:
        self.tree = tree
        name = f"flakyfix-journal-{os.getpid()}-{time.time_ns()}"
        self._path = path or os.path.join(FOLDER, name)

    def publish(self) -> None:
        os.environ[VARIABLE] = json.dumps([self.tree, self._path])

    @classmethod
    def published(cls) -> Journal:
        return cls(*json.loads(os.environ[VARIABLE]))

    def add_step(self, step: Step) -> None:
        self._add("step", step)

    def add_warnings(self) -> None:
        """From now on, all that this process does not filter out."""
        module: Any = warnings
        show, noted = module._showwarnmsg, set()

        def note(message: warnings.WarningMessage) -> None:
            place = message.category, message.filename, message.lineno
            if place not in noted:
                noted.add(place)
                self._add("warning", (message.category.__name__, str(message.message)))
            show(message)

        module._showwarnmsg = note

    def steps(self) -> list[Step]:
        return self._read("step")

    def warnings(self) -> list[tuple[str, str]]:
        """The name of each one's class, and its text."""
        return self._read("warning")

    def _add(self, kind: str, entry: object) -> None:
        # A test may have replaced `open`, or removed the folder.
        with suppress(OSError), FileIO(self._path, "a") as file:
            file.write(json.dumps([kind, entry]).encode() + b"\n")

    def _read(self, kind: str) -> list[Any]:
        with suppress(FileNotFoundError), FileIO(self._path) as file:
            *lines, _ = file.readall().split(b"\n")
            entries = map(json.loads, sorted(lines))
            return [tuple(entry) for each, entry in entries if each == kind]
        return []
