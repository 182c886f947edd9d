"""The files that `-o` and `--html` name. No file of the user's is ever lost to them."""

import contextlib
import os
import shutil
import stat
from pathlib import Path

from flakyfix.core.errors import UserError
from flakyfix.git.checkout import Checkout, is_tracked
from flakyfix.report import marks

_STDOUT_AND_STDERR = (1, 2)


def require_writable(checkout: Checkout, file: Path) -> None:
    """Raise `bad-output` unless `file` is new, or an untracked one that we wrote.

    Call it before any run too, so that a slip does not waste the runs.
    """
    try:
        problem = _problem(checkout, file)
    except OSError as error:
        problem = str(error.strerror).lower()
    if problem:
        raise UserError(
            "bad-output", f"Cannot write {file}: {problem}.", "Choose another name."
        )


def write_output(checkout: Checkout, file: Path, content: bytes) -> None:
    """Check again, since the user may have taken the name while the tests ran."""
    require_writable(checkout, file)
    write_whole(file, content)


def earlier_content(checkout: Checkout, file: Path) -> bytes | None:
    """What an earlier call wrote to `file`, unless the file has become the user's."""
    with contextlib.suppress(OSError):
        if _is_ours(file) and not _problem(checkout, file):
            return file.read_bytes()
    return None


def remove_stale(checkout: Checkout, file: Path) -> None:
    """Remove an earlier call's output, which would pass for this call's."""
    if earlier_content(checkout, file) is not None:
        # A link is the user's, even if what it points to is ours.
        _target(file).unlink(missing_ok=True)


def write_whole(file: Path, content: bytes) -> None:
    """Replace `file` in one step, so that a kill or a full disk leaves the old one.

    A symbolic link is followed. Other hard links keep the old content.
    """
    target = _target(file)
    partial = target.with_name(f".{os.getpid()}.flakyfix.out")
    try:
        partial.write_bytes(content)
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def shown_path(checkout: Checkout, file: Path) -> str:
    """Relative to the repository if it is inside, and absolute otherwise."""
    target = _target(file)
    if target.is_relative_to(checkout.root):
        target = target.relative_to(checkout.root)
    return target.as_posix()


def _is_ours(file: Path) -> bool:
    """Whether `file` is a patch or a page that flakyfix wrote."""
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return marks.is_our_opening(stream.read(marks.OPENING_BYTES))


def _problem(checkout: Checkout, file: Path) -> str | None:
    """Why `file` may not be written."""
    try:
        status = file.stat()
    except FileNotFoundError:
        status = None
    if status and stat.S_ISDIR(status.st_mode):
        return "it is a folder"
    if status and (not stat.S_ISREG(status.st_mode) or _is_printed_to(status)):
        return "it is a device, a pipe or the command's own output"

    target = _target(file)
    if not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        return "its folder is missing or read-only"
    if is_tracked(target):
        return "git tracks it"
    if status is None or _is_ours(target):
        return None
    # `mktemp` reserves a name with an empty file. In the checkout, an empty file
    # such as `__init__.py` has a meaning.
    if status.st_size == 0 and not target.is_relative_to(checkout.root):
        return None
    return "it exists, and flakyfix did not write it"


def _is_printed_to(status: os.stat_result) -> bool:
    """After `> log`, /dev/stdout leads to a plain file that is still being written."""
    for descriptor in _STDOUT_AND_STDERR:
        with contextlib.suppress(OSError):
            if os.path.samestat(status, os.fstat(descriptor)):
                return True
    return False


def _target(file: Path) -> Path:
    # Unlike `Path.resolve`, this does not raise on a loop of links.
    return Path(os.path.realpath(file))
