"""The command line and the one error handler.

Commands are imported when called, so that `--help` stays quick.
"""

import argparse
import importlib
import io
import os
import sys
import traceback
from collections.abc import Sequence

from flakyfix import __version__
from flakyfix.core.errors import UserError

_RUN_TESTS = ("replay", "survey", "tune", "measure", "verify")
_SHOW_RESULTS = ("survey", "tune", "measure", "verify", "merge", "report")
_BAD_USAGE = 2
_OUR_BUG = 3
_INTERRUPTED = 130  # as a shell reports SIGINT


def main(argv: Sequence[str] | None = None) -> int:
    """Run flakyfix as the shell would, and return its exit status."""
    typed = list(sys.argv[1:] if argv is None else argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        options = _parse(typed)
    except SystemExit as stop:
        return int(stop.code or 0)
    try:
        command = importlib.import_module(f"flakyfix.commands.{options.command}")
        status: int = command.run(options)
        sys.stdout.flush()
        return status
    except UserError as error:
        from flakyfix.report.escaping import inert

        _complain(inert(str(error)))
        return _BAD_USAGE
    except KeyboardInterrupt:
        message = "interrupted."
        if options.command in _RUN_TESTS:
            message += " Finished runs are stored: repeat the command to continue."
        _complain(message)
        return _INTERRUPTED
    except BrokenPipeError:
        # Otherwise the flush at exit fails again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BAD_USAGE
    except OSError as error:
        remedy = "Check free disk space and permissions, and repeat."
        _complain(f"system-error: {error}\n{remedy}")
        return _BAD_USAGE
    except Exception:
        traceback.print_exc()
        _complain("this is a bug in flakyfix. Please report it with the text above.")
        return _OUR_BUG


def _complain(message: str) -> None:
    print(f"flakyfix: {message}", file=sys.stderr)


def _parse(typed: list[str]) -> argparse.Namespace:
    ours, pytest_args = typed, None
    if "--" in typed and typed[0] in _RUN_TESTS:
        split = typed.index("--")
        ours, pytest_args = typed[:split], typed[split + 1 :]
    options = _parser().parse_args(ours)
    options.typed, options.pytest_args = typed, pytest_args
    return options


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="flakyfix",
        description="Make slow stochastic tests fast and flaky ones reliable "
        "by tuning their steps, samples and rates.",
    )
    parser.add_argument(
        "--version", action="version", version=f"flakyfix {__version__}"
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str, summary: str, *, runs_tests: bool = False
    ) -> argparse.ArgumentParser:
        epilog = "Arguments after -- go to pytest." if runs_tests else None
        added = commands.add_parser(
            name, help=summary, description=summary, epilog=epilog, allow_abbrev=False
        )
        added.add_argument("--json", action="store_true", help="print one JSON object")
        if name in _SHOW_RESULTS:
            added.add_argument(
                "-v", "--verbose", action="store_true", help="show every result in full"
            )
        if runs_tests:
            _add_run_options(added)
        return added

    survey = command(
        "survey",
        "show where the suite's time goes, and what could be saved",
        runs_tests=True,
    )
    survey.add_argument(
        "tests",
        nargs="*",
        metavar="TEST",
        help="a node id, a file or a folder (default: all tests)",
    )
    _add_durations(survey)
    survey.add_argument(
        "--write-durations", metavar="FILE", help="save the times for --durations"
    )

    scan = command("scan", "list knobs and the tests that they reach")
    scan.add_argument("paths", nargs="*", metavar="PATH")
    scan.add_argument(
        "--explain",
        action="store_true",
        help="say why each number was or was not taken",
    )

    measure = command(
        "measure",
        "show a test's failure rate over seeds, its time and its margins",
        runs_tests=True,
    )
    measure.add_argument(
        "tests", nargs="+", metavar="TEST", help="a node id, a file or a folder"
    )
    measure.add_argument(
        "--runs", metavar="N", default="100", help="seeds to run (default 100)"
    )
    measure.add_argument(
        "--replay",
        metavar="SEED",
        help="run this one seed again and show the test's error",
    )

    tune = command(
        "tune",
        "search for better values, confirm them and write a patch",
        runs_tests=True,
    )
    tune.add_argument(
        "tests",
        nargs="*",
        metavar="TEST",
        help="a node id, a file or a folder (default: the 5 best test functions)",
    )
    _add_output(tune)
    tune.add_argument(
        "--apply", action="store_true", help="also make the change in the checkout"
    )
    tune.add_argument(
        "--quick",
        action="store_true",
        default=None,
        help="a 10%% limit, pooled over the cases of a test function",
    )
    tune.add_argument(
        "--max-added",
        metavar="TIME",
        help="time that a cure may add to one run of a test (default 20s)",
    )
    tune.add_argument(
        "--slowest", metavar="N", help="take the N slowest tests that have knobs"
    )
    _add_durations(tune)
    tune.add_argument(
        "--changed",
        metavar="REF",
        help="take the tests that the changes since REF touch",
    )
    tune.add_argument(
        "--finish",
        metavar="DRAFT",
        help="take the tests of this draft, and those of the patch",
    )
    tune.add_argument(
        "--shard", metavar="I/N", help="take the Ith of N shares of the tests, from 1"
    )
    tune.add_argument("--export", metavar="DIR", help="write the evidence for `merge`")
    tune.add_argument(
        "--import",
        dest="imports",
        action="append",
        metavar="DIR",
        help="only make the runs that these exports' confirmations lack",
    )

    replay = command(
        "replay", "run the witness against a refused change again", runs_tests=True
    )
    replay.add_argument(
        "witness", metavar="NAME", help="as `tune` or `verify` printed it"
    )

    merge = command("merge", "make one patch and one report from the exports of shards")
    merge.add_argument(
        "folders", nargs="+", metavar="DIR", help="as `tune --export` wrote it"
    )
    _add_output(merge)
    merge.add_argument("--html", metavar="FILE", help="write the evidence as one page")

    verify = command(
        "verify",
        "hold a patch, or the uncommitted change, to the promise",
        runs_tests=True,
    )
    verify.add_argument("patch", nargs="?", metavar="PATCH")
    verify.add_argument(
        "--base",
        metavar="REF",
        help="take the changes since REF instead of those since HEAD",
    )
    verify.add_argument(
        "--knobs-only",
        action="store_true",
        help="take only the tests whose knobs were edited",
    )

    check = command(
        "check", "flag work that a change adds to tests, without running them"
    )
    check.add_argument("files", nargs="*", metavar="FILE")
    check.add_argument(
        "--strict", action="store_true", help="also fail on a knob cut to half or less"
    )

    report = command("report", "show the last stored results again")
    report.add_argument(
        "--markdown", action="store_true", help="print a pull-request description"
    )
    report.add_argument("--html", metavar="FILE", help="write the evidence as one page")

    command("clean", "remove stored runs and leftover worktrees")
    return parser


def _add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        default="flakyfix.patch",
        help="default flakyfix.patch",
    )


def _add_durations(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--durations",
        action="append",
        metavar="FILE",
        help="rank by JUnit XML or .test_durations, not by a timed run; "
        "several files also show which tests are flaky",
    )


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--html", metavar="FILE", help="write the evidence as one page")
    add(
        "--python",
        metavar="EXE",
        help="the project's interpreter (default: its virtual environment, else PATH)",
    )
    add("-j", "--jobs", metavar="N", help="runs at a time (default: one per core)")
    add("--seed", metavar="N", help="chooses the seeds (default 0)")
    add("--budget", metavar="TIME", help="wall time per test function (default 15m)")
    add("--total-budget", metavar="TIME", help="wall time for the whole call, or none")
    add(
        "--goal",
        metavar="auto|fast|stable",
        help="cut time, cure flakiness, or whichever is needed (default auto)",
    )
    add("--max-flake", metavar="RATE", help="failure rate to stay under (default 0.01)")
    add(
        "--headroom",
        metavar="FACTOR",
        help="a change must survive this much less work (default 1.5)",
    )
    add(
        "--min-saving",
        metavar="SECONDS",
        help="smallest saving worth a patch (default 0.1)",
    )
    add(
        "--max-memory",
        metavar="MB",
        help="stop a run that takes more (default: its share of free memory)",
    )
    add(
        "--no-fork",
        dest="fork",
        action="store_false",
        default=None,
        help="start a fresh process for every run",
    )
    add(
        "--scheduler",
        metavar="ADDRESS",
        help="send runs to this dask.distributed scheduler",
    )
