"""The repository's Python files, each read once, so that one scan sees one state."""

import os
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path

from flakyfix.config.settings import Settings
from flakyfix.core.source import MAX_BYTES
from flakyfix.scan.layout import is_test_data, test_code


class Files:
    """Paths: `python` of all code, `tests` of test code, `data` of test data."""

    def __init__(
        self,
        root: Path,
        paths: Sequence[str],
        settings: Settings,
        replaced: Mapping[str, bytes] | None = None,
    ) -> None:
        """`replaced` stands in for what is on disk, as with an older version."""
        self._root = root
        self._contents = dict(replaced or {})
        known = {*paths, *self._contents}
        self.python = sorted(path for path in known if path.endswith(".py"))
        self.tests = test_code(self.python, settings)
        self.data = sorted(filter(is_test_data, known))
        self.failures: dict[str, tuple[str, str]] = {}  # slug and message

    def read(self, path: str) -> bytes:
        """Empty for a file that cannot be read, which `failures` then explains."""
        if path not in self._contents:
            try:
                self._contents[path] = self._read_from_disk(path)
            except OSError as error:
                self.failures[path] = ("unreadable", error.strerror or str(error))
                self._contents[path] = b""
        return self._contents[path]

    def _read_from_disk(self, path: str) -> bytes:
        # A cached scan does little else than this, and pathlib would slow it.
        full_path = os.path.join(self._root, path)
        mode = os.lstat(full_path).st_mode
        if stat.S_ISLNK(mode):
            # An edit would go through the link, to a file that the patch does not name.
            self.failures[path] = ("symbolic-link", "a symbolic link is not followed")
        if not stat.S_ISREG(mode):
            return b""
        with open(full_path, "rb") as file:
            return file.read(MAX_BYTES + 1)  # enough to see that it is too large
