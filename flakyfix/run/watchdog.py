"""Finds the processes that we started, and ends them even if we are killed.

Run as a script with a mark's prefix and a folder, it waits for its stdin to close,
which happens however its parent ends. Then it ends those processes and removes the
folder.
"""

import os
import shutil
import stat
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

MARK = "FLAKYFIX_WORKER"  # the environment variable that all our processes inherit
_KILL_SECONDS = 1.0  # a process that is blocked in the kernel may never end
_RECHECK_SECONDS = 0.002  # about how long a killed process takes to go
_EXEC_SECONDS = 0.1  # ample for a forked child to get to its exec


class MarkedProcesses:
    """The processes whose mark starts with a prefix, and others in their sessions.

    A process may show no environment: it was started with an empty one, or it is one
    of the system's own programs on macOS. Its session or its parent then tells.
    """

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._ours: dict[int, psutil.Process] = {}
        self._others: set[int] = set()
        self._sessions: set[int] = set()

    def members(self, leaving_out: Iterable[int] = ()) -> list[psutil.Process]:
        alive = set(psutil.pids())
        self._ours = {pid: self._ours[pid] for pid in sorted(alive & self._ours.keys())}
        self._others &= alive
        # Reading an environment is slow, so each process is looked at only once.
        self._sort(sorted(alive - self._others - self._ours.keys()))
        # The number of an empty session can go to a stranger's next.
        self._sessions &= set(map(_session_of, self._ours))
        left_out = set(leaving_out)
        return [self._ours[pid] for pid in self._ours if pid not in left_out]

    def kill(self, sparing: Iterable[int] = ()) -> None:
        spared = list(sparing)
        deadline = time.monotonic() + _KILL_SECONDS
        # Look again after each round, since one of them may just have forked.
        while time.monotonic() < deadline:
            killed = [_kill(process) for process in self.members(spared)]
            if not any(killed):
                return
            time.sleep(_RECHECK_SECONDS)

    def _sort(self, pids: Iterable[int]) -> None:
        unmarked = {}  # with whether each shows an environment
        for pid in pids:
            # On macOS psutil now and then raises SystemError. The next look may work.
            with suppress(psutil.Error, OSError, SystemError):
                process = psutil.Process(pid)
                is_in_session = _session_of(pid) in self._sessions
                shown = {} if is_in_session else _environment(process)
                if is_in_session or shown.get(MARK, "").startswith(self._prefix):
                    self._take(process)
                else:
                    unmarked[process] = bool(shown)
        # These come second, since process ids wrap around and a child's may be lower.
        for process, shows_environment in unmarked.items():
            with suppress(psutil.Error, OSError):
                is_child = not shows_environment and process.ppid() in self._ours
                if is_child or _session_of(process.pid) in self._sessions:
                    self._take(process)
                else:
                    self._others.add(process.pid)

    def _take(self, process: psutil.Process) -> None:
        self._ours[process.pid] = process
        if _session_of(process.pid) == process.pid:
            self._sessions.add(process.pid)


def _environment(process: psutil.Process) -> dict[str, str]:
    """Linux answers for its own threads as if they had ended."""
    with suppress(psutil.AccessDenied, psutil.NoSuchProcess, ProcessLookupError):
        return process.environ()
    return {}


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


def remove(path: str | Path) -> None:
    """Remove a file or a folder, also one that a test made read-only."""
    is_folder = os.path.isdir(path) and not os.path.islink(path)
    if not is_folder:
        _remove_file(path)
        return
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):  # first of all, that the folder is gone already
        os.chmod(path, stat.S_IRWXU)
        for name in os.listdir(path):
            remove(os.path.join(path, name))
        os.rmdir(path)


def _remove_file(path: str | Path) -> None:
    with suppress(OSError):
        if os.name == "nt" and not os.path.islink(path):
            os.chmod(path, stat.S_IWRITE)  # Windows does not delete a read-only file
        os.unlink(path)


def _watch(prefix: str, folder: str) -> None:
    sys.stdin.buffer.read()
    MarkedProcesses(prefix).kill()
    # A process that was just being started has its mark only after exec.
    time.sleep(_EXEC_SECONDS)
    MarkedProcesses(prefix).kill()
    remove(folder)


if __name__ == "__main__":
    _watch(*sys.argv[1:])
