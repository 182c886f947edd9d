"""The stage that holds the token.

It reads the artifact as data, and runs nothing from it or from the checkout.
"""

import importlib.util
from functools import cache, partial
from pathlib import Path

from flakyfix.core.errors import UserError
from flakyfix.git.checkout import Checkout
from flakyfix.github import artifact, proposal
from flakyfix.github.artifact import Artifact
from flakyfix.github.event import BRANCH_EVENTS, Event, variable
from flakyfix.report import bot


def post_comment(folder: Path, *, dry_run: bool) -> str:
    """Comment on the pull request that was run. Returns what to print."""
    event = Event.read()
    found = _read_for(event, folder)
    number = _pull_number(event, found)
    if dry_run and not bot.has_news(found.results):
        return "Nothing to report."
    if dry_run:
        return bot.comment(found.results, event.run_url())

    _require_pygithub()
    from flakyfix.github import comment  # needs the optional PyGithub

    return comment.post(found.results, event, number)


def post_pull_request(folder: Path, *, branch: str, dry_run: bool) -> str:
    """Propose the confirmed changes in a pull request. Returns what to print."""
    event = Event.read()
    found = _read_for(event, folder)
    _require_own_branch(event)
    tune = found.results.tune
    if tune is None or not found.patch:
        return "No change to propose."
    checkout = Checkout.find(Path.cwd())
    commit_on = cache(partial(proposal.commit, checkout, tune, found.patch))
    commit_on(event.head)  # A bad patch is refused before GitHub is contacted.
    title = bot.title(tune)
    text = bot.description(found.results, tune, event.run_url())
    if dry_run:
        return f"{title}\n\n{text}"

    _require_pygithub()
    from flakyfix.github import pull_request  # needs the optional PyGithub

    return pull_request.open_or_update(
        checkout, event, commit_on, branch=branch, title=title, text=text
    )


def _read_for(event: Event, folder: Path) -> Artifact:
    found = artifact.read(folder)
    if found.manifest.head != event.head:
        raise UserError(
            "wrong-commit",
            f"The results are for commit {found.manifest.head}, but the event is for"
            f" {event.head}.",
            "Download the artifact of the run that caused this event.",
        )
    return found


def _pull_number(event: Event, found: Artifact) -> int:
    number = found.manifest.pull
    if number is None or not event.name.startswith("pull_request"):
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
    return number


def _require_own_branch(event: Event) -> None:
    own_sources = (None, variable("GITHUB_REPOSITORY"))
    if event.name not in BRANCH_EVENTS or event.head_repository not in own_sources:
        raise UserError(
            "unsafe-event",
            "--open-pr pushes to the repository, so it takes results only from the"
            " repository's own branches.",
            f"Use it for a run under {', '.join(BRANCH_EVENTS)}.",
        )


def _require_pygithub() -> None:
    if importlib.util.find_spec("github") is None:
        raise UserError(
            "no-pygithub",
            "Posting needs PyGithub.",
            "Install flakyfix with its `github` extra.",
        )
