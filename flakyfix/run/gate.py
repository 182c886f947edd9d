"""Limits how many runs go at once, and lets one run have the machine to itself."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Gate:
    """A semaphore that can be resized while in use, and can be taken whole."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._changed = threading.Condition()
        self._running = 0
        # Those that wait to run alone, or do so. No other run starts meanwhile.
        self._exclusive = 0

    @contextmanager
    def enter(self, alone: bool = False) -> Iterator[None]:
        with self._changed:
            if alone:
                self._exclusive += 1
                self._changed.wait_for(self._is_empty)
            else:
                self._changed.wait_for(self._has_room)
            self._running += 1
        try:
            yield
        finally:
            with self._changed:
                self._running -= 1
                if alone:
                    self._exclusive -= 1
                self._changed.notify_all()

    def resize(self, limit: int) -> None:
        with self._changed:
            self.limit = max(1, limit)
            self._changed.notify_all()

    def _is_empty(self) -> bool:
        return self._running == 0

    def _has_room(self) -> bool:
        return self._exclusive == 0 and self._running < self.limit
