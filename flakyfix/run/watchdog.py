"""Finds the processes that we started, and ends them even if we are killed.

Run as a script with a mark's prefix and a folder, it waits for its stdin to close,
which happens however its parent ends. Then it ends those processes and removes the
folder.
"""

import os
import shutil
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

MARK = "FLAKYFIX_WORKER"  # the environment variable that all our processes inherit
_KILL_SECONDS = 1.0  # a process that is blocked in the kernel may never end
_RECHECK_SECONDS = 0.002  # about how long a killed process takes to go
_EXEC_SECONDS = 0.1  # ample for a forked child to get to its exec


class MarkedProcesses:
    """The processes whose mark starts with a prefix, and others in their sessions.

    The session catches children that were started with an empty environment.
    """

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._seen: dict[int, psutil.Process | None] = {}  # None if it is not ours
        self._sessions: set[int] = set()

    def members(self, leaving_out: Iterable[int] = ()) -> list[psutil.Process]:
        # Reading an environment is slow, so each process is looked at only once.
        earlier, self._seen = self._seen, {}
        for pid in psutil.pids():
            if pid in earlier:
                self._seen[pid] = earlier[pid]
            else:
                self._seen[pid] = self._if_marked(pid)
        ours = list(filter(None, self._seen.values()))
        # The number of an empty session can go to a stranger's next.
        self._sessions &= {_session_of(process.pid) for process in ours}
        left_out = set(leaving_out)
        return [process for process in ours if process.pid not in left_out]

    def kill(self, sparing: Iterable[int] = ()) -> None:
        spared = list(sparing)
        deadline = time.monotonic() + _KILL_SECONDS
        # Look again after each round, since one of them may just have forked.
        while time.monotonic() < deadline:
            killed = [_kill(process) for process in self.members(spared)]
            if not any(killed):
                return
            time.sleep(_RECHECK_SECONDS)

    def _if_marked(self, pid: int) -> psutil.Process | None:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            session = _session_of(pid)
            if session in self._sessions:
                return process
            if process.environ().get(MARK, "").startswith(self._prefix):
                if session == pid:
                    self._sessions.add(pid)
                return process
        return None


def _session_of(pid: int) -> int | None:
    """None on Windows, and for a process that has ended."""
    if hasattr(os, "getsid"):
        with suppress(OSError):
            return os.getsid(pid)
    return None


def _kill(process: psutil.Process) -> bool:
    """Returns whether the process was still alive."""
    with suppress(psutil.Error):
        if process.status() != psutil.STATUS_ZOMBIE:
            process.kill()
            return True
    return False


def _watch(prefix: str, folder: str) -> None:
    sys.stdin.buffer.read()
    MarkedProcesses(prefix).kill()
    # A process that was just being started has its mark only after exec.
    time.sleep(_EXEC_SECONDS)
    MarkedProcesses(prefix).kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _watch(*sys.argv[1:])
