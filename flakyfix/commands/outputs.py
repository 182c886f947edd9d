"""The files that a command writes."""

import os
from pathlib import Path

from flakyfix.core.errors import UserError
from flakyfix.git.checkout import Checkout


def require_writable(file: Path, suffixes: tuple[str, ...]) -> None:
    """Checked before any run, so that a slip neither wastes them nor overwrites the user's work."""
    if file.is_dir() or not file.parent.is_dir() or not os.access(file.parent, os.W_OK):
        raise UserError(
            "bad-output",
            f"Cannot write {file}: it is a folder, or its folder is missing or read-only.",
        )
    if (
        file.is_file()
        and file.stat().st_size
        and file.suffix not in suffixes
        and not is_ours(file)
    ):
        raise UserError(
            "bad-output",
            f"{file} exists, and flakyfix did not write it.",
            "Choose another name.",
        )


def is_ours(file: Path) -> bool:
    with file.open("rb") as stream:
        return (
            stream.read(200)
            .lstrip(b"# ")
            .lower()
            .startswith((b"flakyfix", b"<!doctype html"))
        )


def write_whole(file: Path, content: bytes) -> None:
    """A kill or a full disk leaves the old file, never half of the new one."""
    file = file.resolve()
    partial = file.with_name(f".{file.name}.{os.getpid()}.flakyfix.out")
    try:
        partial.write_bytes(content)
        if file.exists():
            partial.chmod(file.stat().st_mode)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def shown_path(checkout: Checkout, file: Path) -> str:
    file = file.resolve()
    return (
        file.relative_to(checkout.root) if file.is_relative_to(checkout.root) else file
    ).as_posix()
