"""What the commands that run tests share: settings in, a report out."""

import argparse
import shlex
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from flakyfix.commands.outputs import require_writable, write_whole
from flakyfix.config import settings
from flakyfix.core.errors import UserError
from flakyfix.core.results import Report
from flakyfix.git.checkout import Checkout
from flakyfix.report import text
from flakyfix.report.progress import Progress
from flakyfix.store.confirmed import record_confirmed
from flakyfix.store.database import Store

LAST_REPORT = "last report"
_LOCAL_OPTIONS = ("--python", "--html", "-o", "--output", "--scheduler")


def prepare(options: argparse.Namespace) -> tuple[Checkout, settings.Settings]:
    checkout = Checkout.find(Path.cwd())
    if options.html:
        require_writable(Path(options.html), (".html", ".htm"))
    return checkout, settings.load(Path.cwd().resolve(), checkout.root, vars(options))


def count(
    typed: str | None, flag: str, least: int = 1, most: int = 10**6
) -> int | None:
    try:
        return (
            None
            if typed is None
            else int(settings.bounded(int, least, most, f"{least} to {most:,}")(typed))
        )
    except ValueError as error:
        raise UserError(
            "bad-setting", f"{flag} is {typed!r}; expected a whole number from {error}."
        ) from None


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
    good = (
        test
        for test in report.tests
        if test.verdict in ("faster", "stabilised", "accepted")
    )
    if (
        not any(test.verdict in ("rejected", "unconfirmed") for test in report.tests)
        or report.command == "tune"
    ):
        record_confirmed(
            checkout.root,
            ((c.path, c.name, c.new) for test in good for c in test.changes),
        )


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
