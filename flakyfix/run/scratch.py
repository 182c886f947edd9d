"""A call's temporary folder. It is written down before it exists, so that the next call can clear up after a kill."""

import re
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from flakyfix.core.errors import UserError
from flakyfix.git import worktrees
from flakyfix.git.checkout import Checkout
from flakyfix.run.tree import remove
from flakyfix.run.watchdog import Family

_NAME = re.compile(r"flakyfix-[0-9a-f]{10}")


def new_name() -> str:
    return f"flakyfix-{secrets.token_hex(5)}"


def repository_lock(checkout: Checkout) -> FileLock:
    """Held while worktrees are added or removed: git trips over another call's half-made one."""
    return FileLock(checkout.state_folder() / "lock")


@contextmanager
def scratch_folder(checkout: Checkout) -> Iterator[Path]:
    folder = Path(tempfile.gettempdir()).resolve() / new_name()
    if folder.is_relative_to(checkout.root):
        raise UserError(
            "bad-setting",
            f"The temporary folder {folder.parent} is in the checkout.",
            "Set TMPDIR.",
        )
    clear_leftovers(checkout)
    record = _records(checkout) / folder.name
    alive = FileLock(record.with_suffix(".lock"))
    with repository_lock(checkout):
        alive.acquire()
        record.write_text(str(folder.parent), encoding="utf-8")
    try:
        folder.mkdir(mode=0o700)
        yield folder
    finally:
        with repository_lock(checkout):
            alive.release()
            _clear(checkout, record)


def clear_leftovers(checkout: Checkout) -> tuple[int, int]:
    """Returns how many dead calls were cleared up after, and how many calls are running."""
    cleared = running = 0
    with repository_lock(checkout):
        for name in {
            entry.stem
            for entry in _records(checkout).iterdir()
            if _NAME.fullmatch(entry.stem)
        }:
            record = _records(checkout) / name
            try:
                with FileLock(record.with_suffix(".lock"), blocking=False):
                    Family(name).kill()
            except Timeout:
                running += 1
            else:
                _clear(checkout, record)
                cleared += 1
    return cleared, running


def _records(checkout: Checkout) -> Path:
    folder = checkout.state_folder() / "calls"
    folder.mkdir(exist_ok=True)
    return folder


def _clear(checkout: Checkout, record: Path) -> None:
    worktrees.unregister(checkout, record.name)
    with suppress(FileNotFoundError, ValueError):
        remove(Path(record.read_text(encoding="utf-8")) / record.name)
    remove(record)
    remove(record.with_suffix(".lock"))
