"""The stage that runs the repository's tests. It needs only git, and no token."""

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

# `verify` exits 1 when it does not accept an edit, which is a result too.
_STATUSES_WITH_RESULT = (0, 1)


def run(
    out: Path, *, slowest: str, tune_options: Sequence[str], options: Sequence[str]
) -> bot.Results:
    """Fill `out`. `options` go to both `tune` and `verify`."""
    _refuse_privileged_event()
    event = Event.read()
    checkout = Checkout.find(Path.cwd())
    _refuse_credentials(checkout)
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
        if _call_flakyfix(name, [*arguments, *options], out):
            finished.append(name)
        else:
            failed.append(name)

    for file_name in (artifact.PATCH, artifact.DRAFT_PATCH):
        _fit_to_any_checkout(checkout, out / file_name)
    manifest = Manifest(
        head=event.head,
        pull=event.pull,
        merged=merged,
        finished=tuple(finished),
        failed=tuple(failed),
    )
    artifact.write_manifest(out, manifest)
    results = artifact.read(out).results
    _show(results)
    if failed:
        raise UserError(
            "flakyfix-failed",
            f"flakyfix {' and '.join(failed)} could not finish; the cause is above.",
        )
    return results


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


def _call_flakyfix(name: Command, arguments: list[str], out: Path) -> bool:
    """Run one command, with its JSON in `out`. Returns whether it came to a result."""
    # -P: a module in the checkout must not stand in for one of ours.
    flakyfix = [sys.executable, "-P", "-m", "flakyfix"]
    formats = ["--json", "--html", str(out / f"{name}.html")]
    result = out / f"{name}.json"
    with (
        result.open("wb") as stdout,
        subprocess.Popen(
            [*flakyfix, name, *formats, *arguments],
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
