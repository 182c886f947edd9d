"""What the commands that run tests share: settings in, a report out."""

import argparse
import os
import shlex
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from flakyfix import settings
from flakyfix.confirmed import record_confirmed
from flakyfix.errors import UserError
from flakyfix.git.checkout import Checkout
from flakyfix.report import text
from flakyfix.report.progress import Progress
from flakyfix.results import Report
from flakyfix.run.store import Store

LAST_REPORT = "last report"
_LOCAL_OPTIONS = ("--python", "--html", "-o", "--output", "--scheduler")


def prepare(options: argparse.Namespace) -> tuple[Checkout, settings.Settings]:
    checkout = Checkout.find(Path.cwd())
    if options.html:
        require_writable(Path(options.html), (".html", ".htm"))
    return checkout, settings.load(Path.cwd().resolve(), checkout.root, vars(options))


def count(typed: str | None, flag: str, least: int = 1, most: int = 10**6) -> int | None:
    try:
        return None if typed is None else int(settings.bounded(int, least, most, f"{least} to {most:,}")(typed))
    except ValueError as error:
        raise UserError("bad-setting", f"{flag} is {typed!r}; expected a whole number from {error}.") from None


def require_writable(file: Path, suffixes: tuple[str, ...]) -> None:
    """Checked before any run, so that a slip neither wastes them nor overwrites the user's work."""
    if file.is_dir() or not file.parent.is_dir() or not os.access(file.parent, os.W_OK):
        raise UserError("bad-output", f"Cannot write {file}: it is a folder, or its folder is missing or read-only.")
    if file.is_file() and file.stat().st_size and file.suffix not in suffixes and not is_ours(file):
        raise UserError("bad-output", f"{file} exists, and flakyfix did not write it.", "Choose another name.")


def is_ours(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(200).lstrip(b"# ").lower().startswith((b"flakyfix", b"<!doctype html"))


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
    return (file.relative_to(checkout.root) if file.is_relative_to(checkout.root) else file).as_posix()


def with_command(report: Report, options: argparse.Namespace) -> Report:
    """The command that repeats the evidence elsewhere, so without this machine's paths and output options."""
    words, typed = ["flakyfix"], iter(options.typed)
    for word in typed:
        if word == "--":
            words += [word, *typed]
        elif word in _LOCAL_OPTIONS:
            next(typed)
        elif word.partition("=")[0] not in (*_LOCAL_OPTIONS, "--json", "--apply"):
            words.append(word)
    return replace(report, repeat=shlex.join(words))


def finish(checkout: Checkout, report: Report, options: argparse.Namespace) -> None:
    try:
        show(report, options)
    finally:
        with closing(Store(checkout.state_folder(), Progress().say)) as store:
            store.remember(LAST_REPORT, report.to_json())
    good = (test for test in report.tests if test.verdict in ("faster", "stabilised", "accepted"))
    if not any(test.verdict in ("rejected", "unconfirmed") for test in report.tests) or report.command == "tune":
        record_confirmed(checkout.root, ((c.path, c.name, c.new) for test in good for c in test.changes))


def show(report: Report, options: argparse.Namespace) -> None:
    if options.json:
        print(report.to_json())
    elif getattr(options, "markdown", False):
        from flakyfix.report import markdown

        print(markdown.render(report))
    else:
        print(text.render(report))
    if options.html:
        from flakyfix.report import html  # matplotlib is slow to import

        write_whole(Path(options.html), html.render(report).encode(errors="replace"))
