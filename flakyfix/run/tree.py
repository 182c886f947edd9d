"""One worker's copy of the snapshot: takes a candidate's edits, and is put back after every run."""

import hashlib
import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from flakyfix.core.edits import Edit
from flakyfix.run.snapshot import Snapshot, copy_file

Stamp = tuple[int, int, int]
_FOLDER: Stamp = (0, 0, 0)


def remove(path: str | Path) -> None:
    """Remove a file or a folder, also one that a test made read-only."""
    with suppress(OSError):
        if os.path.islink(path) or not os.path.isdir(path):
            return os.unlink(path)
    shutil.rmtree(path, ignore_errors=True)
    if os.path.lexists(path):
        with suppress(OSError):
            os.chmod(path, stat.S_IRWXU)
            for name in os.listdir(path) if os.path.isdir(path) else []:
                remove(os.path.join(path, name))
            (os.rmdir if os.path.isdir(path) else os.unlink)(path)
    return None


def _walk(folder: str) -> Iterator[tuple[str, Stamp]]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                yield entry.path, _stamp(entry.stat(follow_symlinks=False))
            elif entry.name != "__pycache__":
                yield entry.path, _FOLDER
                yield from _walk(entry.path)


def _stamp(status: os.stat_result) -> Stamp:
    return status.st_mtime_ns, status.st_size, status.st_mode


class Tree:
    def __init__(self, snapshot: Snapshot, folder: Path, temporary: Path) -> None:
        self.folder = folder
        self.temporary = temporary
        self._snapshot = snapshot
        self._edits: tuple[Edit, ...] = ()
        self._edited: dict[str, bytes] = {}
        self._clock = int(time.time())
        for path in snapshot.digests:
            copy_file(snapshot.folder, folder, path)
        temporary.mkdir()
        self._expected = self._state()

    def digest(self, path: str) -> str | None:
        content = self._edited.get(path)
        return (
            self._snapshot.digests.get(path)
            if content is None
            else hashlib.sha256(content).hexdigest()
        )

    def hold(self, edits: tuple[Edit, ...]) -> None:
        if edits != self._edits:
            before, self._edited, self._edits = (
                self._edited,
                self._snapshot.edited(edits),
                edits,
            )
            for path in before.keys() | self._edited.keys():
                if before.get(path) != self._edited.get(path):
                    self._rewrite(path)

    def changes(self) -> frozenset[str]:
        """What has been made or changed since the last restore."""
        return frozenset(
            name
            for name, stamp in self._state().items()
            if self._expected.get(name) != stamp
        )

    def restore(self, keep: frozenset[str]) -> None:
        """Undo what a run did. `keep` is what the warm processes made while importing, and may still need."""
        self.temporary.mkdir(exist_ok=True)
        state = self._state()
        if state == self._expected:
            return
        for name in state.keys() - self._expected.keys() - keep:
            remove(name)
        for name, stamp in list(self._expected.items()):
            if state.get(name) == stamp or name in keep:
                continue
            path = Path(name).relative_to(self.folder).as_posix()
            if stamp == _FOLDER:
                remove(name)
                os.makedirs(name)
            elif path in self._snapshot.digests:
                self._rewrite(path)

    def _rewrite(self, path: str) -> None:
        file = self.folder / path
        remove(file)
        copy_file(self._snapshot.folder, self.folder, path)
        if not file.is_symlink():
            if path in self._edited:
                file.chmod(file.stat().st_mode | stat.S_IWUSR)
                file.write_bytes(self._edited[path])
            # Bytecode caches compare size and whole seconds, so a quick same-size edit would run the old value.
            self._clock += 1
            os.utime(file, (self._clock, self._clock))
        self._expected[str(file)] = _stamp(file.lstat())

    def _state(self) -> dict[str, Stamp]:
        return dict([*_walk(str(self.folder)), *_walk(str(self.temporary))])
