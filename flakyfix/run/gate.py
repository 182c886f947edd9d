"""Limits how many runs go at once, and lets one run have the machine to itself."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Gate:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._changed = threading.Condition()
        self._running = 0
        self._wanting_all = 0

    @contextmanager
    def enter(self, alone: bool = False) -> Iterator[None]:
        with self._changed:
            self._wanting_all += alone
            self._changed.wait_for(
                lambda: (
                    not self._running
                    if alone
                    else not self._wanting_all and self._running < self.limit
                )
            )
            self._running += 1
        try:
            yield
        finally:
            with self._changed:
                self._running -= 1
                self._wanting_all -= alone
                self._changed.notify_all()

    def resize(self, limit: int) -> None:
        with self._changed:
            self.limit = max(1, limit)
            self._changed.notify_all()
