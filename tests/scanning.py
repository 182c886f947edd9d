"""Scans files that a test gives as text."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from flakyfix import scan as scanner
from flakyfix.config.settings import Settings


def scan(
    root: Path,
    files: Mapping[str, str | bytes],
    paths: Sequence[str] = (),
    cache: Path | None = None,
    **settings: Any,
) -> scanner.Scan:
    """Text is dedented; bytes are written as they are."""
    for name, content in files.items():
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    chosen = Settings(**settings)
    return scanner.scan(root, sorted(files), chosen, paths=paths, cache=cache)
