"""Keeps track of how some folders differ from the state that they should be in."""

import os
import stat
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from flakyfix.run.inotify import Watcher


class Stamp(NamedTuple):
    """Enough of a status to see that a path was written. A folder has only a mode."""

    mode: int
    size: int = 0
    modified: int = 0
    # Unlike the time of modification, this is not one that a test can set back.
    status_changed: int = 0

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


def lies_behind_link(path: str) -> bool:
    """Whether a link has taken a folder's place, so that the path leads elsewhere."""
    parent = os.path.dirname(path)
    return os.path.realpath(parent) != parent


class Differences:
    """Reads only the paths that were written, so large folders cost no more."""

    def __init__(self, roots: Sequence[str], watcher: Watcher) -> None:
        self._roots = roots
        self._watcher = watcher
        self._differing: dict[str, Stamp | None] = {}
        self.expected: dict[str, Stamp] = {}
        for root in roots:
            self.expected.update(self._walk(root))

    def find(self) -> dict[str, Stamp | None]:
        """The present stamp of each path that differs; None for one that is missing."""
        touched = self._watcher.changed()
        if touched is None:
            touched = set(self._roots)
        # Nothing watches a root's parent, so no event tells of its return.
        touched.update(root for root in self._roots if root in self._differing)
        for path in touched:
            if not lies_behind_link(path):
                self._compare(path)
        return dict(self._differing)

    def accept(self, file: str) -> None:
        """Take a file's present state as the right one."""
        self.expected.update(self._walk(file))
        self._differing.pop(file, None)

    def _compare(self, path: str) -> None:
        present = dict(self._walk(path))
        names = {path, *present}
        prefix = path + os.sep
        for known in (self.expected, self._differing):
            stamp = known.get(path)
            if stamp and stamp.is_folder:
                names.update(name for name in known if name.startswith(prefix))
        for name in names:
            if present.get(name) == self.expected.get(name):
                self._differing.pop(name, None)
            else:
                self._differing[name] = present.get(name)

    def _walk(self, start: str) -> Iterator[tuple[str, Stamp]]:
        """The stamps at and below a path. Each folder is watched before it is read."""
        waiting = [start]
        while waiting:
            path = waiting.pop()
            # Bytecode is checked against its source, and saves the next run time.
            if os.path.basename(path) == "__pycache__":
                continue
            try:
                status = os.lstat(path)
                if stat.S_ISDIR(status.st_mode):
                    yield path, Stamp(status.st_mode)
                    self._watcher.watch(path)
                    waiting += [os.path.join(path, name) for name in os.listdir(path)]
                else:
                    times = status.st_mtime_ns, status.st_ctime_ns
                    yield path, Stamp(status.st_mode, status.st_size, *times)
            except OSError:
                continue  # it is gone, or a test has made it unreadable
