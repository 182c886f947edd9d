"""Keeping one comment on a pull request up to date."""

from contextlib import suppress
from functools import cached_property

from github.IssueComment import IssueComment
from github.PullRequest import PullRequest

from flakyfix.core.errors import UserError
from flakyfix.github.api import Client, Forbidden, Missing, call, create_once
from flakyfix.github.event import Event, add_to_step_summary
from flakyfix.report import bot


def post(results: bot.Results, event: Event, number: int) -> str:
    """Returns a sentence that says what was done."""
    client = Client()
    pull = call(lambda: client.repository.get_pull(number))
    if event.pull is None:
        _check_source(pull, event)
    if pull.head.sha != event.head:
        return (
            f"Nothing was posted: pull request {number} is now at {pull.head.sha},"
            f" not at {event.head}."
        )
    if pull.state != "open":
        return f"Nothing was posted: pull request {number} is closed."

    text = bot.comment(results, event.run_url())
    try:
        return _Comments(client, pull).keep_one(text, may_start=bot.has_news(results))
    except Forbidden as error:
        # Usual for a fork, and no fault of the pull request's, so its checks pass.
        add_to_step_summary(text)
        return f"{error}\nThe comment is in this step's summary instead."


def _check_source(pull: PullRequest, event: Event) -> None:
    """The number came from the artifact, so it may be anyone's pull request.

    The commit does not settle that: anyone can open one at another's commit.
    """
    source = pull.head.repo  # None once a fork is deleted
    is_same_repository = source and source.full_name == event.head_repository
    if not is_same_repository or pull.head.ref != event.head_branch:
        raise UserError(
            "wrong-pull-request",
            f"The results name pull request {pull.number}, which is not from the"
            " branch that was run.",
        )


class _Comments:
    """The bot's own comments on one pull request."""

    def __init__(self, client: Client, pull: PullRequest) -> None:
        self._client = client
        self._pull = pull

    def keep_one(self, text: str, *, may_start: bool) -> str:
        """Leave one comment that says `text`. Returns what was done."""
        comments = call(self._listed)
        done = "Updated the comment"
        if not comments:
            if not may_start:
                return "Nothing to report, so no comment was started."
            comments = self._start(text)
            done = "Started a comment"
        kept, *doubles = comments
        if kept.body.strip() != text.strip():
            call(lambda: kept.edit(text))
        for double in doubles:
            with suppress(Missing):
                call(double.delete)
        return f"{done}: {kept.html_url}"

    def _start(self, text: str) -> list[IssueComment]:
        made = create_once(lambda: self._pull.create_issue_comment(text), self._listed)
        # Another job may have started one too, or a POST that seemed lost has landed.
        return call(self._listed) or [made]

    def _listed(self) -> list[IssueComment]:
        """Oldest first."""
        return [each for each in self._pull.get_issue_comments() if self._is_ours(each)]

    def _is_ours(self, comment: IssueComment) -> bool:
        if not comment.user or not (comment.body or "").startswith(bot.MARKER):
            return False
        # Anyone can type the marker, so the author counts too.
        if self._login:
            return comment.user.login == self._login
        return comment.user.type == "Bot"

    @cached_property
    def _login(self) -> str | None:
        return self._client.login()
