"""JSON kept under the hash of what it was made from. A missing, damaged or unwritable cache only costs time."""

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

_MAX_AGE = 14 * 24 * 3600
_MAX_ENTRIES = 20_000


@cache
def _version() -> bytes:
    """Changes with the code that fills the cache, and with the syntax that Python accepts."""
    own = sorted(
        path
        for path in Path(__file__).parent.iterdir()
        if path.suffix in (".py", ".toml")
    )
    own.append(Path(__file__).parent.with_name("core") / "knobs.py")
    return hashlib.sha256(
        b"".join([sys.version.encode(), *map(Path.read_bytes, own)])
    ).digest()


def key_of(*parts: bytes) -> str:
    digest = hashlib.sha256(_version())
    for part in parts:
        digest.update(len(part).to_bytes(8))
        digest.update(part)
    return digest.hexdigest()[:40]


class Cache:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder / "scan" if folder else None

    def get(self, key: str) -> Any:
        if self._folder is None:
            return None
        try:
            stored_key, value = json.loads(
                zlib.decompress((self._folder / key).read_bytes())
            )  # has a checksum
        except (OSError, ValueError, TypeError, zlib.error):
            return None
        return value if stored_key == key else None

    def put(self, key: str, value: object) -> None:
        if self._folder is None:
            return
        with contextlib.suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
                file.write(
                    zlib.compress(
                        json.dumps([key, value], separators=(",", ":")).encode(), 1
                    )
                )
            os.replace(file.name, self._folder / key)

    def prune(self) -> None:
        """Drop old entries, so that the folder does not grow with every edit."""
        if self._folder is None:
            return
        with contextlib.suppress(OSError):
            newest = sorted(
                (
                    (entry.stat().st_mtime, entry.path)
                    for entry in os.scandir(self._folder)
                ),
                reverse=True,
            )
            for rank, (written, path) in enumerate(newest):
                if rank >= _MAX_ENTRIES or written < time.time() - _MAX_AGE:
                    os.unlink(path)
