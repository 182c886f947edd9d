"""The bot's command line and its error handler."""

import argparse
import io
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from flakyfix.core.errors import UserError
from flakyfix.github import post, run, tokens
from flakyfix.report.escaping import inert

# The same as those of the `flakyfix` command.
_DONE = 0
_NOT_ACCEPTED = 1
_USER_ERROR = 2
_BUG = 3
_INTERRUPTED = 130

_STAGES_THAT_RUN_TESTS = (["run"], ["survey"])


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status.

    Without `argv` this is the whole process, which may be restarted.
    """
    if argv is None:
        argv = sys.argv[1:]
        if argv[:1] in _STAGES_THAT_RUN_TESTS:
            tokens.restart_without_secrets()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")
    try:
        return _dispatch(list(argv))
    except SystemExit as stop:
        return int(stop.code or _DONE)
    except UserError as error:
        return _fail(str(error), _USER_ERROR)
    except OSError as error:
        return _fail(f"system-error: {error}", _USER_ERROR)
    except KeyboardInterrupt:
        return _fail("interrupted.", _INTERRUPTED)
    except Exception:
        request = "this is a bug in flakyfix. Please report it with this text."
        return _fail(f"{request}\n{traceback.format_exc()}", _BUG)


def _dispatch(words: list[str]) -> int:
    passed_on: list[str] = []
    if words[:1] in _STAGES_THAT_RUN_TESTS and "--" in words:
        split = words.index("--")
        words, passed_on = words[:split], words[split + 1 :]
    options = _parser().parse_args(words)
    if options.stage == "post":
        return _post(options)
    if options.stage == "merge":
        run.merge(options.exports, options.out)
        return _DONE
    if options.python:
        passed_on = [f"--python={options.python}", *passed_on]
    if options.stage == "survey":
        run.survey(options.out, passed_on)
        return _DONE
    return _run(options, passed_on)


def _run(options: argparse.Namespace, passed_on: list[str]) -> int:
    tune_options = []
    if options.total_budget:
        tune_options.append(f"--total-budget={options.total_budget}")
    if options.shard:
        tune_options += [f"--shard={options.shard}", f"--export={options.out}"]
    if options.survey:
        tune_options.append(f"--durations={Path(options.survey, run.DURATIONS)}")
    results = run.run(
        options.out,
        slowest=options.slowest,
        tune_options=tune_options,
        options=passed_on,
    )
    if not options.strict or results.verify is None:
        return _DONE
    if all(test.verdict == "accepted" for test in results.verify.tests):
        return _DONE
    return _NOT_ACCEPTED


def _post(options: argparse.Namespace) -> int:
    if options.open_pr:
        done = post.post_pull_request(
            options.folder, branch=options.branch, dry_run=options.dry_run
        )
    else:
        done = post.post_comment(options.folder, dry_run=options.dry_run)
    print(inert(done))
    return _DONE


def _fail(message: str, status: int) -> int:
    print(inert(f"flakyfix: {message}"), file=sys.stderr)
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description="Run flakyfix in GitHub Actions and post what it finds."
    )
    stages = parser.add_subparsers(dest="stage", required=True, metavar="STAGE")
    survey_stage = stages.add_parser(
        "survey",
        help="time the suite for the shards; needs no token",
        epilog="Arguments after -- go to `flakyfix survey`.",
    )
    run_stage = stages.add_parser(
        "run",
        help="tune and verify; needs no token",
        epilog="Arguments after -- go to `flakyfix tune` and `flakyfix verify`.",
    )
    merge_stage = stages.add_parser(
        "merge", help="join the results of shards; runs no code of the repository's"
    )
    post_stage = stages.add_parser(
        "post", help="publish the results; runs no code of the repository's"
    )
    for stage in (survey_stage, run_stage, merge_stage):
        stage.add_argument(
            "--out",
            metavar="DIR",
            type=Path,
            required=True,
            help="where to write the results",
        )
    for stage in (survey_stage, run_stage):
        stage.add_argument("--python", metavar="EXE", help="the project's interpreter")
    merge_stage.add_argument(
        "--exports",
        metavar="DIR",
        type=Path,
        required=True,
        help="holds the folders that `run --shard` wrote",
    )
    _add_run_options(run_stage)
    _add_post_options(post_stage)
    return parser


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--shard", metavar="I/N", help="take one share of the tests, and export it"
    )
    parser.add_argument(
        "--survey", metavar="DIR", help="rank the tests by what `survey` wrote"
    )
    parser.add_argument(
        "--total-budget", metavar="TIME", help="wall time for tuning all tests together"
    )
    parser.add_argument(
        "--slowest",
        metavar="N",
        default="10",
        help="tests to take when there is no pull request (default 10)",
    )
    parser.add_argument(
        "--strict",
        action="store_true",
        help="exit 1 when a knob edit of the pull request is not accepted",
    )


def _add_post_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--from",
        metavar="DIR",
        dest="folder",
        type=Path,
        required=True,
        help="the folder that `run` or `merge` wrote",
    )
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="print what would be posted, without contacting GitHub",
    )
    parser.add_argument(
        "--open-pr",
        action="store_true",
        help="push the patch to a branch, and open or update its pull request",
    )
    parser.add_argument(
        "--branch",
        default="flakyfix/tune",
        help="the branch for --open-pr (default flakyfix/tune)",
    )
