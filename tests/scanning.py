"""Scans files that a test gives as text."""

import textwrap

from flakyfix import scan as scanner
from flakyfix.config.settings import Settings


def scan(root, files, paths=(), cache=None, **settings):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        data = (
            content
            if isinstance(content, bytes)
            else textwrap.dedent(content).lstrip("\n").encode()
        )
        (root / name).write_bytes(data)
    return scanner.scan(
        root, sorted(files), Settings(**settings), paths=paths, cache=cache
    )
