"""The bot's command line and its error handler."""

import argparse
import io
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from flakyfix.core.errors import UserError
from flakyfix.github import post, run, tokens
from flakyfix.report.text import inert


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status. Without `argv` this is the whole process, and may restart it."""
    words = list(sys.argv[1:] if argv is None else argv)
    if argv is None and words[:1] == ["run"]:
        tokens.restart_without_secrets()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")
    split = words.index("--") if "--" in words and words[0] == "run" else len(words)
    try:
        options = _parser().parse_args(words[:split])
        return (
            _run(options, words[split + 1 :])
            if options.stage == "run"
            else _post(options)
        )
    except SystemExit as stop:
        return int(stop.code or 0)
    except UserError as error:
        return _fail(str(error), 2)
    except OSError as error:
        return _fail(f"system-error: {error}", 2)
    except KeyboardInterrupt:
        return _fail("interrupted.", 130)
    except Exception:
        return _fail(
            f"this is a bug in flakyfix. Please report it with this text.\n{traceback.format_exc()}",
            3,
        )


def _run(options: argparse.Namespace, passed_on: list[str]) -> int:
    results = run.run(
        options.out,
        slowest=options.slowest,
        tune_options=[f"--total-budget={options.total_budget}"]
        if options.total_budget
        else [],
        options=([f"--python={options.python}"] if options.python else []) + passed_on,
    )
    verified = results.verify.tests if results.verify else []
    return int(options.strict and any(test.verdict != "accepted" for test in verified))


def _post(options: argparse.Namespace) -> int:
    if options.open_pr:
        print(
            inert(
                post.post_pull_request(
                    options.folder, branch=options.branch, dry_run=options.dry_run
                )
            )
        )
    else:
        print(inert(post.post_comment(options.folder, dry_run=options.dry_run)))
    return 0


def _fail(message: str, status: int) -> int:
    print(inert(f"flakyfix: {message}"), file=sys.stderr)
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description="Run flakyfix in GitHub Actions and post what it finds."
    )
    stages = parser.add_subparsers(dest="stage", required=True, metavar="STAGE")

    epilog = "Arguments after -- go to `flakyfix tune` and `flakyfix verify`."
    add = stages.add_parser(
        "run", help="tune and verify; needs no token", epilog=epilog
    ).add_argument
    add(
        "--out",
        metavar="DIR",
        type=Path,
        required=True,
        help="where to write the patch, the JSON and the HTML",
    )
    add("--python", metavar="EXE", help="the project's interpreter")
    add(
        "--total-budget", metavar="TIME", help="wall time for tuning all tests together"
    )
    add(
        "--slowest",
        metavar="N",
        default="10",
        help="tests to take when there is no pull request (default 10)",
    )
    add(
        "--strict",
        action="store_true",
        help="exit 1 when a knob edit of the pull request is not accepted",
    )

    add = stages.add_parser(
        "post", help="publish the results; runs no code of the repository's"
    ).add_argument
    add(
        "--from",
        metavar="DIR",
        dest="folder",
        type=Path,
        required=True,
        help="the folder that `run` wrote",
    )
    add(
        "--dry-run",
        action="store_true",
        help="print what would be posted, without contacting GitHub",
    )
    add(
        "--open-pr",
        action="store_true",
        help="push the patch to a branch, and open or update its pull request",
    )
    add(
        "--branch",
        default="flakyfix/tune",
        help="the branch for --open-pr (default flakyfix/tune)",
    )
    return parser
