"""What the commands that run tests share: settings in, a report out."""

import argparse
import math
import os
import shlex
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from flakyfix.commands.outputs import require_writable, write_output
from flakyfix.config import settings
from flakyfix.core.budget import Budget
from flakyfix.core.ids import function_of
from flakyfix.core.results import Report
from flakyfix.git.checkout import Checkout
from flakyfix.report import facts, text
from flakyfix.report.progress import Progress
from flakyfix.run.durations import Durations
from flakyfix.store.confirmed import ConfirmedValue, record_confirmed
from flakyfix.store.database import Store

LAST_REPORT = "last report"
MOST_TESTS_OR_RUNS = 10**6  # a larger number is a typing error
DURATIONS_SUFFIXES = (".xml", ".json", ".test_durations")
# These name this machine's paths and outputs, and change no evidence.
_LOCAL_OPTIONS = ("--python", "--html", "-o", "--output", "--scheduler", "--export")
_LOCAL_SWITCHES = ("--json", "--apply", "--verbose", "-v")
# Every other option of `tune` and `survey` takes a value.
_SWITCHES = (*_LOCAL_SWITCHES, "--quick", "--no-fork")


def prepare(options: argparse.Namespace) -> tuple[Checkout, settings.Settings]:
    checkout = Checkout.find(Path.cwd())
    if options.html:
        require_writable(checkout, Path(options.html))
    return checkout, settings.load(Path.cwd().resolve(), checkout.root, vars(options))


def configured(root: Path) -> settings.Settings:
    """The settings of a command that is typed here without options."""
    return settings.load(Path.cwd().resolve(), root, {})


def as_typed(root: Path, test: str) -> str:
    """A test's id, with its path counted from the current folder."""
    path, separator, name = test.partition("::")
    return Path(os.path.relpath(root / path)).as_posix() + separator + name


def tests_and_durations(
    options: argparse.Namespace,
) -> tuple[list[str], Durations | None]:
    """A shell makes `--durations *.xml` into one file for the option, and TESTs."""
    files = list(options.durations or ())
    if not files:
        return options.tests, None
    files += [typed for typed in options.tests if typed.endswith(DURATIONS_SUFFIXES)]
    tests = [typed for typed in options.tests if typed not in files]
    return tests, Durations(dict.fromkeys(map(Path, files)))


def without_options(
    typed: Sequence[str], options: Collection[str], switches: Collection[str] = ()
) -> list[str]:
    """The typed words less some options, which take a value, and some switches."""
    kept: list[str] = []
    words = iter(typed)
    for word in words:
        if word == "--":
            kept += [word, *words]
        elif word in options:
            next(words, None)
        elif word.partition("=")[0] not in (*options, *switches):
            kept.append(word)
    return kept


def without_tests(typed: Sequence[str]) -> Iterator[str]:
    words = iter(typed)
    for word in words:
        if word == "--":
            yield from (word, *words)
        elif word.startswith("-"):
            yield word
            has_value = "=" in word if word.startswith("--") else len(word) > 2
            if word not in _SWITCHES and not has_value:
                yield next(words, "")
        elif word.endswith(DURATIONS_SUFFIXES):
            yield from ("--durations", word)


def command_of(options: argparse.Namespace, without: Collection[str] = ()) -> str:
    """The command that repeats the evidence on another machine."""
    words = without_options(options.typed, [*_LOCAL_OPTIONS, *without], _LOCAL_SWITCHES)
    return shlex.join(["flakyfix", *words])


def with_command(report: Report, options: argparse.Namespace) -> Report:
    return replace(report, repeat=command_of(options))


def finish(checkout: Checkout, report: Report, options: argparse.Namespace) -> None:
    """Show the report, and store it with the values that it confirms."""
    try:
        show(checkout, report, options)
    finally:
        with closing(Store(checkout.state_folder(), Progress().say)) as store:
            store.remember(LAST_REPORT, report.to_json())
    good = [test for test in report.tests if test.verdict in facts.CONFIRMED]
    # In `verify`, a value that one test accepts may be what another rejects.
    if report.command == "tune" or len(good) == len(report.tests):
        values = [
            ConfirmedValue(c.path, c.name, c.new, function_of(test.id), c.old)
            for test in good
            for c in test.changes
        ]
        record_confirmed(checkout.root, values)


def show(checkout: Checkout, report: Report, options: argparse.Namespace) -> None:
    if options.json:
        print(report.to_json())
    elif getattr(options, "markdown", False):
        from flakyfix.report import markdown

        is_proposal = report.command == "tune" and report.diff
        print(markdown.description(report) if is_proposal else markdown.render(report))
    else:
        print(text.render(report, options.verbose))
    if options.html:
        from flakyfix.report import html  # matplotlib is slow to import

        page = html.render(report).encode(errors="replace")
        write_output(checkout, Path(options.html), page)


def total_budget(chosen: settings.Settings) -> Budget:
    return Budget(chosen.total_budget or math.inf)
