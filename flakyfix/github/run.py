"""The stages that need only git, and no token: `survey`, `run` and `merge`."""

import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from flakyfix.core.errors import UserError
from flakyfix.git import publish
from flakyfix.git.checkout import Checkout, GitFailed
from flakyfix.github import artifact, comparison, tokens
from flakyfix.github.artifact import Command, Manifest
from flakyfix.github.event import BRANCH_EVENTS, Event, add_to_step_summary, variable
from flakyfix.report import bot, text
from flakyfix.report.escaping import clip, fence

# `verify` exits 1 when it does not accept an edit, which is a result too.
_STATUSES_WITH_RESULT = (0, 1)
# Even at four bytes each, these fit in a step summary.
_SURVEY_CHARACTERS = bot.SUMMARY_BYTES // 8

DURATIONS = "durations.json"
_SURVEY_PAGE = "survey.html"


def survey(out: Path, options: Sequence[str]) -> None:
    """Time the suite once, into a file by which all shards rank the tests alike."""
    _checkout_for_tests()
    out.mkdir(parents=True, exist_ok=True)
    files = [f"--write-durations={out / DURATIONS}", f"--html={out / _SURVEY_PAGE}"]
    printed = out / "survey.txt"
    if not _call_flakyfix(["survey", *files, *options], printed):
        raise _failure(["survey"])
    table = printed.read_text(encoding="utf-8", errors="replace")
    add_to_step_summary(f"{fence(clip(table, _SURVEY_CHARACTERS))}\n")
    print(text.inert(table), end="")


def run(
    out: Path, *, slowest: str, tune_options: Sequence[str], options: Sequence[str]
) -> bot.Results:
    """Fill `out`. `options` go to both `tune` and `verify`."""
    checkout, event = _checkout_for_tests()
    base, merged = comparison.find(checkout, event)
    out = out.resolve()
    artifact.clear(out)

    commands: dict[Command, list[str]] = {}
    tune_options = ["-o", str(out / artifact.PATCH), *tune_options]
    if base:
        commands["verify"] = ["--base", base, "--knobs-only"]
        commands["tune"] = ["--changed", base, *tune_options]
    else:
        commands["tune"] = ["--slowest", slowest, *tune_options]
    finished, failed = [], []
    for name, arguments in commands.items():
        if _write_report(name, [name, *arguments, *options], out):
            finished.append(name)
        else:
            failed.append(name)

    manifest = Manifest(
        head=event.head,
        pull=event.pull,
        merged=merged,
        finished=tuple(finished),
        failed=tuple(failed),
    )
    results = _finish(checkout, out, manifest)
    if failed:
        raise _failure(failed)
    return results


def merge(exports: Path, out: Path) -> None:
    """Fill `out` as `run` does, from the exports of shards. No test is run."""
    event = Event.read()
    checkout = Checkout.find(Path.cwd())
    out = out.resolve()
    artifact.clear(out)
    words = ["merge", str(exports.resolve()), "-o", str(out / artifact.PATCH)]
    if not _write_report("tune", words, out):
        raise _failure(["merge"])
    _finish(checkout, out, Manifest(head=event.head, finished=("tune",)))


def _finish(checkout: Checkout, out: Path, manifest: Manifest) -> bot.Results:
    for file_name in (artifact.PATCH, artifact.DRAFT_PATCH):
        _fit_to_any_checkout(checkout, out / file_name)
    artifact.write_manifest(out, manifest)
    results = artifact.read(out).results
    _show(results)
    return results


def _failure(commands: Sequence[str]) -> UserError:
    return UserError(
        "flakyfix-failed",
        f"flakyfix {' and '.join(commands)} could not finish; the cause is above.",
    )


def _checkout_for_tests() -> tuple[Checkout, Event]:
    """Raises unless the repository's code may run in this job."""
    _refuse_privileged_event()
    event = Event.read()
    checkout = Checkout.find(Path.cwd())
    _refuse_credentials(checkout)
    return checkout, event


def _refuse_privileged_event() -> None:
    name = variable("GITHUB_EVENT_NAME")
    safe_events = ("pull_request", *BRANCH_EVENTS)
    if name not in safe_events:
        raise UserError(
            "unsafe-event",
            f"A job under {name} can hold secrets, so it must not run a pull"
            " request's code.",
            f"Use `run` under {', '.join(safe_events)}, and leave `post` to this job.",
        )


def _refuse_credentials(checkout: Checkout) -> None:
    if publish.holds_credentials(checkout.root):
        raise UserError(
            "persisted-credentials",
            "The checkout's git configuration holds a token, which the tests could"
            " read.",
            "Give actions/checkout `persist-credentials: false`.",
        )


def _write_report(name: Command, words: list[str], out: Path) -> bool:
    """Run one command, with its JSON and its page in `out`."""
    command, *arguments = words
    formats = ["--json", "--html", str(out / f"{name}.html")]
    return _call_flakyfix([command, *formats, *arguments], out / f"{name}.json")


def _call_flakyfix(words: list[str], result: Path) -> bool:
    """Its output goes to the file `result`. Returns whether it came to one."""
    # -P: a module in the checkout must not stand in for one of ours.
    flakyfix = [sys.executable, "-P", "-m", "flakyfix"]
    with (
        result.open("wb") as stdout,
        subprocess.Popen(
            [*flakyfix, *words],
            env=tokens.for_tests(),
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.PIPE,
            errors="replace",
        ) as process,
    ):
        for line in process.stderr or ():
            print(text.inert(line), end="", file=sys.stderr, flush=True)
    if process.returncode in _STATUSES_WITH_RESULT and result.stat().st_size:
        return True
    result.unlink()
    return False


def _fit_to_any_checkout(checkout: Checkout, patch: Path) -> None:
    """The patch has this runner's line endings, and its readers' may differ."""
    if patch.is_symlink() or not patch.is_file():
        return
    # An earlier step of the job may have changed the files. The patch then stays.
    with suppress(GitFailed):
        patch.write_bytes(publish.as_stored(checkout.root, "HEAD", patch.read_bytes()))


def _show(results: bot.Results) -> None:
    add_to_step_summary(bot.summary(results))
    reports = [report for report in (results.verify, results.tune) if report]
    print("\n\n".join(text.render(report) for report in reports))
