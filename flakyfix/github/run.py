"""The stage that runs the repository's tests. It works from git alone and needs no token."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from flakyfix.core.errors import UserError
from flakyfix.git import publish
from flakyfix.git.checkout import Checkout
from flakyfix.github import artifact, body, tokens
from flakyfix.github.artifact import Artifact, Command, Manifest
from flakyfix.github.event import BRANCH_EVENTS, Event, add_to_step_summary, variable
from flakyfix.report import text

_FULL_CHECKOUT = "Give actions/checkout `ref: ${{ github.event.pull_request.head.sha }}` and `fetch-depth: 0`."


def run(
    out: Path, *, slowest: str, tune_options: Sequence[str], options: Sequence[str]
) -> Artifact:
    """Fill `out`. `options` go to both `tune` and `verify`."""
    _refuse_privileged_event()
    event, checkout = Event.read(), Checkout.find(Path.cwd())
    if publish.holds_credentials(checkout.root):
        raise UserError(
            "persisted-credentials",
            "The checkout's git configuration holds a token, which the tests could read.",
            "Give actions/checkout `persist-credentials: false`.",
        )
    base, merged = _starting_point(checkout, event)
    out = out.resolve()
    artifact.clear(out)

    selection = ["--changed", base] if base else ["--slowest", slowest]
    commands: dict[Command, list[str]] = (
        {"verify": ["--base", base, "--knobs-only"]} if base else {}
    )
    commands["tune"] = [*selection, "-o", str(out / artifact.PATCH), *tune_options]
    finished = tuple(
        name
        for name, arguments in commands.items()
        if _flakyfix(name, [*arguments, *options], out)
    )
    failed = tuple(name for name in commands if name not in finished)
    artifact.write_manifest(
        out,
        Manifest(
            head=event.head,
            pull=event.pull,
            merged=merged,
            finished=finished,
            failed=failed,
        ),
    )

    results = artifact.read(out)
    add_to_step_summary(body.summary(results))
    print(
        "\n\n".join(
            text.render(report) for report in (results.verify, results.tune) if report
        )
    )
    if failed:
        raise UserError(
            "flakyfix-failed",
            f"flakyfix {' and '.join(failed)} could not finish; the cause is above.",
        )
    return results


def _refuse_privileged_event() -> None:
    name = variable("GITHUB_EVENT_NAME")
    if name != "pull_request" and name not in BRANCH_EVENTS:
        raise UserError(
            "unsafe-event",
            f"A job under {name} can hold secrets, so it must not run a pull request's code.",
            f"Use `run` under pull_request, {', '.join(BRANCH_EVENTS)}, and leave `post` to this job.",
        )


def _starting_point(checkout: Checkout, event: Event) -> tuple[str | None, bool]:
    """The commit to compare with, and whether the checkout is GitHub's merge commit."""
    current = checkout.commit("HEAD")
    parents = publish.parents(checkout.root, current) if current else []
    merged = event.base is not None and parents[1:] == [event.head]
    if current != event.head and not merged:
        remedy = _FULL_CHECKOUT if event.base else "Give actions/checkout no `ref`."
        raise UserError(
            "wrong-checkout",
            f"The checkout is at {current}, but the event is for {event.head}.",
            remedy,
        )
    # The merge may be onto a later base than the event names, and that base's work is not the author's.
    base = parents[0] if merged else event.base
    if base and not publish.have_common_history(checkout.root, base, "HEAD"):
        raise UserError(
            "shallow-checkout",
            f"The checkout lacks the history that leads to {base}.",
            _FULL_CHECKOUT,
        )
    return base, merged


def _flakyfix(name: Command, arguments: list[str], out: Path) -> bool:
    """Whether the command came to a verdict."""
    # -P: a module in the checkout must not stand in for one of ours.
    command = [
        sys.executable,
        "-P",
        "-m",
        "flakyfix",
        name,
        "--json",
        "--html",
        str(out / f"{name}.html"),
        *arguments,
    ]
    result = out / f"{name}.json"
    with (
        result.open("wb") as stdout,
        subprocess.Popen(
            command,
            env=tokens.for_tests(),
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.PIPE,
            errors="replace",
        ) as process,
    ):
        for line in process.stderr or ():
            print(text.inert(line), end="", file=sys.stderr, flush=True)
    if process.returncode in (0, 1) and result.stat().st_size:
        return True
    result.unlink()
    return False
