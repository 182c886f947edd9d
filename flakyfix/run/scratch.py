"""A call's temporary folder.

It is written down before it exists, so that the next call can clear up after a kill.
"""

import os
import re
import secrets
import string
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from filelock import FileLock, Timeout

from flakyfix.core.children import OUT_OF_REACH_OF_CTRL_C
from flakyfix.core.errors import UserError
from flakyfix.git import worktrees
from flakyfix.git.checkout import Checkout
from flakyfix.run import watchdog
from flakyfix.run.watchdog import MarkedProcesses, remove

# The name is part of every temporary path of a test, and a Unix socket's path may have
# about 100 bytes. Eight random characters still rule out a collision.
_RANDOM_CHARACTERS = 8
_ALPHABET = string.ascii_lowercase + string.digits
_NAME = re.compile(r"ff[a-z0-9]{8}|flakyfix-[0-9a-f]{10}")  # the second is 0.1.0's
_SHORT_PARENT = Path("/tmp")
_WORKER_FOLDER = "t0"  # stands for a worker's own folder when lengths are compared
_MOST_FILES_AWAITED = 2000  # deleting them takes two seconds on a slow disk


def new_name() -> str:
    """A name for a scratch folder, which also marks its processes and worktrees."""
    characters = [secrets.choice(_ALPHABET) for _ in range(_RANDOM_CHARACTERS)]
    return "ff" + "".join(characters)


def new_folder_path() -> Path:
    """Where to make a scratch folder: in the temporary folder, as a rule.

    Tests would then see longer paths than under plain pytest. So /tmp is taken where
    that avoids it, unless the user's choice is on another disk.
    """
    usual = Path(tempfile.gettempdir()).resolve()
    name = new_name()
    with suppress(OSError):
        short = _SHORT_PARENT.resolve()
        is_no_longer = len(str(short / name / _WORKER_FOLDER)) <= len(str(usual))
        is_same_disk = short.stat().st_dev == usual.stat().st_dev
        if is_no_longer and is_same_disk and os.access(short, os.W_OK):
            return short / name
    return usual / name


def start_watchdog(folder: Path) -> subprocess.Popen[bytes]:
    """Once its stdin closes, it ends the folder's processes and removes the folder."""
    return subprocess.Popen(
        [sys.executable, "-P", watchdog.__file__, folder.name, str(folder)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd=folder.parent,
        **OUT_OF_REACH_OF_CTRL_C,
    )


def repository_lock(checkout: Checkout) -> FileLock:
    """Held to add or remove worktrees: git fails on another call's half-made one."""
    return FileLock(checkout.state_folder() / "lock")


@contextmanager
def scratch_folder(checkout: Checkout) -> Iterator[Path]:
    """A new folder, which is removed with its worktrees at the end."""
    folder = new_folder_path()
    for parent in (Path(tempfile.gettempdir()).resolve(), folder.parent):
        if parent.is_relative_to(checkout.root):
            problem = f"The temporary folder {parent} is in the checkout."
            raise UserError("bad-setting", problem, "Set TMPDIR.")
    clear_leftovers(checkout)
    record = _records(checkout) / folder.name
    # The system releases this lock however we end, which tells others that we have.
    running = FileLock(record.with_suffix(".lock"))
    with repository_lock(checkout):
        running.acquire()
        record.write_text(str(folder.parent), encoding="utf-8")
    try:
        folder.mkdir(mode=0o700)
        yield folder
    finally:
        with repository_lock(checkout):
            running.release()
            _clear(checkout, record)


def clear_leftovers(checkout: Checkout) -> tuple[int, int]:
    """Clear up after killed calls. Returns their number, and that of running calls."""
    cleared = running = 0
    with repository_lock(checkout):
        names = {entry.stem for entry in _records(checkout).iterdir()}
        for name in filter(_NAME.fullmatch, names):
            record = _records(checkout) / name
            if _is_running(record):
                running += 1
                continue
            MarkedProcesses(name).kill()
            _clear(checkout, record)
            cleared += 1
    return cleared, running


def _is_running(record: Path) -> bool:
    try:
        with FileLock(record.with_suffix(".lock"), blocking=False):
            return False
    except Timeout:
        return True


def _records(checkout: Checkout) -> Path:
    folder = checkout.state_folder() / "calls"
    folder.mkdir(exist_ok=True)
    return folder


def _clear(checkout: Checkout, record: Path) -> None:
    worktrees.unregister(checkout, record.name)
    with suppress(FileNotFoundError, ValueError):
        parent = Path(record.read_text(encoding="utf-8"))
        if parent.is_absolute():  # a kill can leave the record empty
            _remove_or_hand_over(parent / record.name)
    remove(record)
    remove(record.with_suffix(".lock"))


def _remove_or_hand_over(folder: Path) -> None:
    """Deleting 40,000 files can take a minute, and the result should not wait."""
    entries = (name for _, _, files in os.walk(folder) for name in files)
    if next(islice(entries, _MOST_FILES_AWAITED, None), None) is None:
        remove(folder)
    else:
        deleting = start_watchdog(folder)
        threading.Thread(target=deleting.communicate, daemon=True).start()
