"""Keeping one pull request of the bot's own up to date."""

from github.PullRequest import PullRequest

from flakyfix.core.errors import UserError
from flakyfix.git import publish
from flakyfix.git.checkout import Checkout
from flakyfix.github.api import Client, Forbidden, call, create_once, token
from flakyfix.github.event import Event, server_url


def open_or_update(
    checkout: Checkout, event: Event, commit: str, *, branch: str, title: str, text: str
) -> str:
    """The first line of `text` identifies the new values. Returns a sentence that says what was done."""
    client = Client()
    repository = client.repository
    base = event.head_branch or repository.default_branch
    if branch in (base, repository.default_branch):
        raise UserError(
            "branch-in-use",
            f"{branch} is not a branch for the bot to overwrite.",
            "Choose another --branch.",
        )

    def pulls(state: str) -> list[PullRequest]:
        return list(
            repository.get_pulls(
                state=state, head=f"{repository.owner.login}:{branch}", base=base
            )
        )

    known = call(lambda: pulls("all"))
    pull = next((each for each in known if each.state == "open"), None)
    first_line = text.partition("\n")[0]
    declined = [
        each
        for each in known
        if not each.merged_at and (each.body or "").startswith(first_line)
    ]
    if declined and not pull:
        return f"Nothing was pushed: the same values were turned down in {declined[0].html_url}"

    _push(publish.Origin(checkout.root, server_url(), token()), commit, branch)
    if pull:
        call(lambda: pull.edit(title=title, body=text))
        return f"Updated the pull request: {pull.html_url}"
    try:
        opened = create_once(
            lambda: repository.create_pull(base, branch, title=title, body=text),
            lambda: pulls("open"),
        )
    except Forbidden as error:
        remedy = "Give the job `pull-requests: write`, and let Actions create pull requests in the repository's settings."
        raise UserError(error.slug, error.message, remedy) from None
    return f"Opened a pull request: {opened.html_url}"


def _push(origin: publish.Origin, commit: str, branch: str) -> None:
    tip = origin.tip(branch)
    if tip and not publish.made_by_bot(origin.root, tip):
        raise UserError(
            "branch-in-use",
            f"The last commit on {branch} is not the bot's, and pushing would lose it.",
            "Merge or delete that branch, or choose another --branch.",
        )
    if not (tip and publish.same_change(origin.root, tip, commit)):
        origin.push(commit, branch, replacing=tip)
