"""Finds the processes that we started, by a mark in their environment, and ends them even if we are killed.

Run as a script, it waits for its stdin to close, which happens however its parent ends.
"""

import os
import shutil
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

MARK = "FLAKYFIX_WORKER"


class Family:
    """The processes whose mark starts with a prefix, and those in the sessions of such processes."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._known: dict[int, psutil.Process | None] = {}
        self._sessions: set[int] = set()

    def members(self, leaving_out: Iterable[int] = ()) -> list[psutil.Process]:
        self._known = {
            pid: self._known[pid] if pid in self._known else self._ours(pid)
            for pid in psutil.pids()
        }
        left_out = set(leaving_out)
        return [
            process
            for pid, process in self._known.items()
            if process and pid not in left_out
        ]

    def kill(self, sparing: Iterable[int] = ()) -> None:
        spared, deadline = list(sparing), time.monotonic() + 1
        while time.monotonic() < deadline and sum(map(_kill, self.members(spared))):
            time.sleep(0.002)  # and look again: one of them may just have forked

    def _ours(self, pid: int) -> psutil.Process | None:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            session = os.getsid(pid) if hasattr(os, "getsid") else None
            if session in self._sessions or process.environ().get(MARK, "").startswith(
                self._prefix
            ):
                if session == pid:
                    self._sessions.add(pid)
                return process
        return None


def _kill(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        if process.status() != psutil.STATUS_ZOMBIE:
            process.kill()
            return True
    return False


if __name__ == "__main__":
    sys.stdin.buffer.read()
    for _ in range(2):  # a process that was being started has its mark only after exec
        Family(sys.argv[1]).kill()
        time.sleep(0.1)
    shutil.rmtree(sys.argv[2], ignore_errors=True)
