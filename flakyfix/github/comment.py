"""Keeping one comment on a pull request up to date."""

from contextlib import suppress
from functools import cache

from github.IssueComment import IssueComment
from github.PullRequest import PullRequest

from flakyfix.core.errors import UserError
from flakyfix.github import body
from flakyfix.github.api import Client, Forbidden, Missing, call, create_once
from flakyfix.github.artifact import Artifact
from flakyfix.github.event import Event, add_to_step_summary


def post(artifact: Artifact, event: Event, number: int) -> str:
    """Returns a sentence that says what was done."""
    client = Client()
    pull = call(lambda: client.repository.get_pull(number))
    if event.pull is None:
        _check_source(pull, event)
    if pull.head.sha != event.head:
        return f"Nothing was posted: pull request {number} is now at {pull.head.sha}, not at {event.head}."
    if pull.state != "open":
        return f"Nothing was posted: pull request {number} is closed."
    text = body.comment(artifact, event.run_url())
    try:
        return _keep_one(client, pull, text, may_start=body.has_news(artifact))
    except Forbidden as error:
        # Usual for a fork, and no fault of the pull request's, so its checks stay green.
        add_to_step_summary(text)
        return f"{error}\nThe comment is in this step's summary instead."


def _check_source(pull: PullRequest, event: Event) -> None:
    """The number came from the artifact, and anyone can open a pull request at another one's commit."""
    source = pull.head.repo.full_name if pull.head.repo else None
    if (source, pull.head.ref) != (event.head_repository, event.head_branch):
        raise UserError(
            "wrong-pull-request",
            f"The results name pull request {pull.number}, which is not from the branch that was run.",
        )


def _keep_one(client: Client, pull: PullRequest, text: str, *, may_start: bool) -> str:
    login = cache(client.login)

    def ours() -> list[IssueComment]:
        """Oldest first. Anyone can type the marker, so the author counts too."""
        marked = [
            each
            for each in pull.get_issue_comments()
            if (each.body or "").startswith(body.MARKER) and each.user
        ]
        return [
            each
            for each in marked
            if (each.user.login == login() if login() else each.user.type == "Bot")
        ]

    comments = call(ours)
    if not comments and not may_start:
        return "Nothing to report, so no comment was started."
    done = "Updated the comment"
    if not comments:
        created = create_once(lambda: pull.create_issue_comment(text), ours)
        # Another job may have started one too, or a POST that seemed lost may have landed since.
        comments, done = call(ours) or [created], "Started a comment"
    kept, *doubles = comments
    if kept.body.strip() != text.strip():
        call(lambda: kept.edit(text))
    for double in doubles:
        with suppress(Missing):
            call(double.delete)
    return f"{done}: {kept.html_url}"
