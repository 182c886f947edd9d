"""JSON kept under the hash of what it was made from.

A missing, damaged or unwritable cache only costs time.
"""

import contextlib
import hashlib
import json
import os
import sys
import tempfile
import time
import zlib
from functools import cache
from pathlib import Path
from typing import Any

# Two weeks outlast most branches. An entry that is still needed is simply made again.
_MAX_AGE_SECONDS = 14 * 24 * 3600
# Many versions of a suite with a few thousand files.
_MAX_ENTRIES = 20_000
# 160 bits rule out collisions, and keep paths short.
_KEY_LENGTH = 40

_PACKAGE = Path(__file__).parents[1]
# The code that decides what is stored.
_SOURCES = (
    "scan/*.py",
    "scan/*.toml",
    "scan/*/*.py",
    "core/knobs.py",
    "core/parsing.py",
    "core/sites.py",
    "core/source.py",
    "core/syntax.py",
    "edits/*.py",
)


@cache
def _version() -> bytes:
    """Changes with the scanner's code, and with the syntax that Python accepts."""
    digest = hashlib.sha256(sys.version.encode())
    for pattern in _SOURCES:
        for path in sorted(_PACKAGE.glob(pattern)):
            digest.update(path.read_bytes())
    return digest.digest()


def key_of(*parts: bytes) -> str:
    digest = hashlib.sha256(_version())
    for part in parts:
        digest.update(b"%d:" % len(part))
        digest.update(part)
    return digest.hexdigest()[:_KEY_LENGTH]


class Cache:
    """One compressed file for each entry. Without a folder it keeps nothing."""

    def __init__(self, state_folder: Path | None) -> None:
        self._folder = None
        if state_folder is not None:
            self._folder = state_folder / "scan"

    def get(self, key: str) -> Any:
        """The stored value, or None."""
        if self._folder is None:
            return None
        try:
            # zlib's checksum also tells if the file was damaged.
            text = zlib.decompress((self._folder / key).read_bytes())
            stored_key, value = json.loads(text)
        except (OSError, ValueError, TypeError, zlib.error):
            return None
        return None if stored_key != key else value

    def put(self, key: str, value: object) -> None:
        if self._folder is None:
            return
        text = json.dumps([key, value], separators=(",", ":"))
        with contextlib.suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            # Another process sees either the whole entry or none.
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
                file.write(zlib.compress(text.encode(), zlib.Z_BEST_SPEED))
            os.replace(file.name, self._folder / key)

    def prune(self) -> None:
        """Drop old entries, so that the folder does not grow with every edit."""
        if self._folder is None:
            return
        oldest_kept = time.time() - _MAX_AGE_SECONDS
        with contextlib.suppress(OSError):
            entries = list(os.scandir(self._folder))
            entries.sort(key=lambda entry: entry.stat().st_mtime, reverse=True)
            for rank, entry in enumerate(entries):
                if rank >= _MAX_ENTRIES or entry.stat().st_mtime < oldest_kept:
                    os.unlink(entry.path)
