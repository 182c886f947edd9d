"""Keeping one pull request of the bot's own up to date."""

from collections.abc import Callable

from github.PullRequest import PullRequest

from flakyfix.core.errors import UserError
from flakyfix.git import publish
from flakyfix.git.checkout import Checkout
from flakyfix.github.api import Client, Forbidden, call, create_once, token
from flakyfix.github.event import Event, server_url

_WORKFLOWS = ".github/workflows"


def open_or_update(
    checkout: Checkout,
    event: Event,
    commit_on: Callable[[str], str],
    *,
    branch: str,
    title: str,
    text: str,
) -> str:
    """Push the patch and propose it. Returns a sentence that says what was done.

    `commit_on` commits the patch on the parent that it is given.
    """
    repository = Client().repository
    base = event.head_branch or repository.default_branch
    if branch in (base, repository.default_branch):
        raise UserError(
            "branch-in-use",
            f"{branch} is not a branch for the bot to overwrite.",
            "Choose another --branch.",
        )

    def pulls(head: str, state: str = "all") -> list[PullRequest]:
        owner = repository.owner.login
        return list(repository.get_pulls(state=state, head=f"{owner}:{head}"))

    def create() -> PullRequest:
        return repository.create_pull(base, branch, title=title, body=text)

    # A push must not change the open pull request of another base, so each base has a
    # second branch to go to.
    second = f"{branch}-{base}"
    every = call(lambda: pulls(branch) + pulls(second))
    known = [pull for pull in every if pull.base.ref == base]
    still_open = [pull for pull in known if pull.state == "open"]
    declined = [pull for pull in known if _was_declined(pull, text)]
    if still_open:
        branch = still_open[0].head.ref
    elif declined:
        url = declined[0].html_url
        return f"Nothing was pushed: the same values were turned down in {url}"
    elif any(pull.state == "open" and pull.head.ref == branch for pull in every):
        branch = second

    origin = publish.Origin(checkout.root, server_url(), token())
    tip = origin.tip(base) or event.head
    if event.head_branch is None and tip != event.head:
        return f"Nothing was pushed: the run was for a tag, and not for {base}."
    parent = event.head
    # GitHub takes a branch with outdated workflows for a change to them, which a job's
    # token may not push.
    if publish.differ(checkout.root, parent, tip, _WORKFLOWS):
        parent = tip
    try:
        commit = commit_on(parent)
    except UserError:
        return f"Nothing was pushed: {base} has moved on, and the patch no longer fits."
    _push(origin, commit, branch)
    if still_open:
        call(lambda: still_open[0].edit(title=title, body=text))
        return f"Updated the pull request: {still_open[0].html_url}"
    try:
        opened = create_once(create, lambda: pulls(branch, "open"))
    except Forbidden as error:
        raise UserError(
            error.slug,
            error.message,
            "Give the job `pull-requests: write`, and let Actions create pull requests"
            " in the repository's settings.",
        ) from None
    return f"Opened a pull request: {opened.html_url}"


def _was_declined(pull: PullRequest, text: str) -> bool:
    """Whether `pull` proposed the same values, which a body's first line identifies."""
    if pull.state == "open" or pull.merged_at:
        return False
    first_line, _, _ = text.partition("\n")
    return (pull.body or "").startswith(first_line)


def _push(origin: publish.Origin, commit: str, branch: str) -> None:
    tip = origin.tip(branch)
    if tip and not publish.made_by_bot(origin.root, tip):
        raise UserError(
            "branch-in-use",
            f"The last commit on {branch} is not the bot's, and pushing would lose it.",
            "Merge or delete that branch, or choose another --branch.",
        )
    if tip and publish.same_change(origin.root, tip, commit):
        return  # a push would only dismiss the reviews and run the checks again
    origin.push(commit, branch, replacing=tip)
