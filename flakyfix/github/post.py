"""The stage that holds the token. It reads the artifact as data and runs nothing from it or from the checkout."""

import importlib.util
from pathlib import Path

from flakyfix.core.errors import UserError
from flakyfix.git.checkout import Checkout
from flakyfix.github import artifact, body, proposal
from flakyfix.github.artifact import Artifact
from flakyfix.github.event import BRANCH_EVENTS, Event, variable


def post_comment(folder: Path, *, dry_run: bool) -> str:
    """Returns what to print."""
    results, event = _checked(folder)
    number = results.manifest.pull
    if not event.name.startswith("pull_request") or number is None:
        raise UserError(
            "wrong-pull-request",
            "These results are not from a pull request.",
            "Use --open-pr for them.",
        )
    if event.pull not in (None, number):
        raise UserError(
            "wrong-pull-request",
            f"The results are for pull request {number}, not {event.pull}.",
        )
    if dry_run:
        return (
            body.comment(results, event.run_url())
            if body.has_news(results)
            else "Nothing to report."
        )
    _need_pygithub()
    from flakyfix.github import comment

    return comment.post(results, event, number)


def post_pull_request(folder: Path, *, branch: str, dry_run: bool) -> str:
    """Returns what to print."""
    results, event = _checked(folder)
    if event.name not in BRANCH_EVENTS or event.head_repository not in (
        None,
        variable("GITHUB_REPOSITORY"),
    ):
        raise UserError(
            "unsafe-event",
            "--open-pr pushes to the repository, so it takes results only from the repository's own branches.",
            f"Use it for a run under {', '.join(BRANCH_EVENTS)}.",
        )
    if not (results.tune and results.patch):
        return "No change to propose."
    checkout = Checkout.find(Path.cwd())
    commit = proposal.commit(checkout, event.head, results.tune, results.patch)
    title = proposal.title(results.tune)
    text = body.description(results, results.tune, event.run_url())
    if dry_run:
        return f"{title}\n\n{text}"
    _need_pygithub()
    from flakyfix.github import pull_request

    return pull_request.open_or_update(
        checkout, event, commit, branch=branch, title=title, text=text
    )


def _checked(folder: Path) -> tuple[Artifact, Event]:
    event, results = Event.read(), artifact.read(folder)
    if results.manifest.head != event.head:
        raise UserError(
            "wrong-commit",
            f"The results are for commit {results.manifest.head}, but the event is for {event.head}.",
            "Download the artifact of the run that caused this event.",
        )
    return results, event


def _need_pygithub() -> None:
    if importlib.util.find_spec("github") is None:
        raise UserError(
            "no-pygithub",
            "Posting needs PyGithub.",
            "Install flakyfix with its `github` extra.",
        )
