"""Counts the line-to-line steps taken in the project's functions. coverage.py is not there to do it."""

from __future__ import annotations

import sys
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from .loading import Loader


@contextmanager
def traced(loader: Loader) -> Iterator[list[tuple[str, int, int, int]]]:
    """Yields a list that is filled, on exit, with (path, from line, to line, hits). Line 0 is outside the function."""
    files: dict[str, defaultdict[tuple[int, int], int] | None] = {}

    def on_call(frame: FrameType, event: str, argument: object) -> Any:
        code = frame.f_code
        if code.co_filename not in files:
            path = loader.relative(code.co_filename)
            files[code.co_filename] = (
                defaultdict(int) if path and path not in loader.test_code else None
            )
        arcs = files[code.co_filename]
        if (
            arcs is None or not code.co_flags & 1
        ):  # module and class bodies run only on import
            return None
        last = 0

        def on_line(frame: FrameType, event: str, argument: object) -> Any:
            nonlocal last
            if event != "exception":
                line = frame.f_lineno if event == "line" else 0
                arcs[last, line] += 1
                last = line
            return on_line

        return on_line

    found: list[tuple[str, int, int, int]] = []
    threading.settrace(on_call)
    sys.settrace(on_call)
    try:
        yield found
    finally:
        sys.settrace(None)
        for filename, arcs in list(files.items()):
            path = loader.relative(filename) or ""
            found.extend(
                (path, start or 0, end or 0, hits)
                for (start, end), hits in list((arcs or {}).items())
            )
