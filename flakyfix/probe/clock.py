"""A clock that stops while other processes keep this thread from a core.

CPU time would miss a test that sleeps or waits for a child. Wall time would make a
verdict depend on what else the machine is doing.
"""

from __future__ import annotations

import time

# Bound now, since a test may replace them with a fake file system.
from os import O_RDONLY, close, read
from os import open as open_descriptor

_NANOSECONDS = 1e9
_LONGEST_LINE = 100  # bytes; it holds three numbers


def now() -> float:
    return time.perf_counter() - waited()


def waited(process: int | str = "thread-self") -> float:
    """The seconds spent in the queue for a core. Only Linux tells; elsewhere, 0."""
    try:
        descriptor = open_descriptor(f"/proc/{process}/schedstat", O_RDONLY)
        try:
            _running, waiting, _turns = read(descriptor, _LONGEST_LINE).split()
        finally:
            close(descriptor)
    except (OSError, ValueError):
        return 0.0
    return int(waiting) / _NANOSECONDS
