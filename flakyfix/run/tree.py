"""One worker's copy of the snapshot. It takes edits, and is put back after each run."""

import hashlib
import os
import stat
import time
from pathlib import Path

from flakyfix.core.edits import Edit
from flakyfix.run.differences import Differences, Stamp, lies_behind_link
from flakyfix.run.inotify import Watcher
from flakyfix.run.snapshot import Snapshot, copy_file
from flakyfix.run.watchdog import remove

# A folder that a test made unreadable shows what was added only once it is put back.
_RESTORE_ROUNDS = 2


class Tree:
    """`folder` gets the project's files; `temporary` is the runs' temporary folder."""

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
        self._root = os.path.realpath(folder)
        roots = [self._root, os.path.realpath(temporary)]
        self._differences = Differences(roots, Watcher())

    @property
    def is_edited(self) -> bool:
        return bool(self._edits)

    def digest(self, path: str) -> str | None:
        """Of what the file should hold now; None if it is not the project's."""
        if path in self._edited:
            return hashlib.sha256(self._edited[path]).hexdigest()
        return self._snapshot.digests.get(path)

    def hold(self, edits: tuple[Edit, ...]) -> None:
        """Make the files those of the snapshot with `edits`, and no others."""
        if edits == self._edits:
            return
        before = self._edited
        self._edited = self._snapshot.edited(edits)
        self._edits = edits
        for path in before.keys() | self._edited.keys():
            if before.get(path) != self._edited.get(path):
                self._rewrite(path)

    def changes(self) -> frozenset[str]:
        """What runs have made or changed, and `restore` has not put back."""
        found = self._differences.find()
        return frozenset(name for name, stamp in found.items() if stamp is not None)

    def restore(self, keep: frozenset[str]) -> None:
        """Undo what a run did.

        `keep` is what the warm processes made while importing, and may still need.
        """
        for _ in range(_RESTORE_ROUNDS):
            found = self._differences.find()
            names = found.keys() - keep
            if not names:
                return
            for name in sorted(names):  # a folder comes before its contents
                self._put_back(name, found[name])

    def _put_back(self, name: str, present: Stamp | None) -> None:
        if lies_behind_link(name):
            return
        expected = self._differences.expected.get(name)
        if expected is None:
            remove(name)
        elif expected.is_folder:
            if present and not present.is_folder:
                remove(name)
            os.makedirs(name, exist_ok=True)
            os.chmod(name, stat.S_IMODE(expected.mode))
        else:
            path = Path(name).relative_to(self._root).as_posix()
            if path in self._snapshot.digests:  # else it is git's own file
                self._rewrite(path)

    def _rewrite(self, path: str) -> None:
        file = Path(self._root, path)
        remove(file)
        copy_file(self._snapshot.folder, self.folder, path)
        if not file.is_symlink():
            if path in self._edited:
                file.chmod(file.stat().st_mode | stat.S_IWUSR)
                file.write_bytes(self._edited[path])
            # Bytecode caches compare size and whole seconds, so a quick edit of the
            # same size would run the old value.
            self._clock += 1
            os.utime(file, (self._clock, self._clock))
        self._differences.accept(str(file))
