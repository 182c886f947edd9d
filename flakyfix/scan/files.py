"""The repository's Python files, each read once, so that one scan sees one state."""

import os
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path

from flakyfix.config.settings import Settings
from flakyfix.scan.layout import test_code
from flakyfix.scan.source import MAX_BYTES


class Files:
    def __init__(
        self,
        root: Path,
        paths: Sequence[str],
        settings: Settings,
        replaced: Mapping[str, bytes] | None = None,
    ) -> None:
        """`replaced` stands in for what is on disk, as when an older version is wanted."""
        self._root = root
        self._contents = dict(replaced or {})
        self.python = sorted(
            {path for path in (*paths, *self._contents) if path.endswith(".py")}
        )
        self.tests = test_code(self.python, settings)
        self.failures: dict[str, tuple[str, str]] = {}  # slug and message

    def read(self, path: str) -> bytes:
        """Empty for a file that cannot be read, which `failures` then explains."""
        if path not in self._contents:
            self._contents[path] = b""
            full = os.path.join(self._root, path)
            try:
                mode = os.lstat(full).st_mode
                if stat.S_ISLNK(mode):
                    # An edit would go through the link, to a file that the patch does not name.
                    self.failures[path] = (
                        "symbolic-link",
                        "a symbolic link is not followed",
                    )
                elif stat.S_ISREG(mode):
                    with open(full, "rb") as file:
                        self._contents[path] = file.read(MAX_BYTES + 1)
            except OSError as error:
                self.failures[path] = ("unreadable", error.strerror or str(error))
        return self._contents[path]
