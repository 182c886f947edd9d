"""Waits for real processes to start and end."""

import time
from collections.abc import Callable

import psutil

_PATIENCE_SECONDS = 60  # only a test that has failed waits this long
_POLL_SECONDS = 0.02


def eventually(condition: Callable[[], object]) -> None:
    """Wait until `condition` holds, and fail the test if it never does."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(_POLL_SECONDS)


def is_running(process: psutil.Process) -> bool:
    """A zombie has ended: it only waits for a parent to take note."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
