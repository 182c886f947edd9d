"""Calls to GitHub, with our own retries.

PyGithub's are off, since they resend a POST that may have gone through.
"""

import os
import sys
import time
from collections.abc import Callable
from http import HTTPStatus
from itertools import count
from typing import TypeVar

from github import Auth, Github, GithubException, RateLimitExceededException
from requests import RequestException

from flakyfix.core.errors import UserError
from flakyfix.github.event import variable

_Answer = TypeVar("_Answer")

# With the pauses below, this outlasts an outage of half a minute.
ATTEMPTS = 4
# After a server error, times the number of attempts so far.
PAUSE_SECONDS = 5
# What GitHub's documentation asks for when a rate limit names no time.
RATE_LIMIT_SECONDS = 60
# Half of the time limit that the documented workflows give the job.
MAX_WAIT_SECONDS = 15 * 60
# The largest page that GitHub serves.
_PAGE_SIZE = 100
# An answer may quote the whole request.
_ANSWER_CHARACTERS = 500
_RUN_AGAIN = "Run this job again: that is always safe."


class Forbidden(UserError):
    """GitHub answered 403, and not for a rate limit."""

    def __init__(self, answer: str) -> None:
        super().__init__(
            "read-only-token",
            f"The token is not allowed to do this. {answer}",
            "Give the job `pull-requests: write`. A fork's job never gets that,"
            " so post from a workflow_run job.",
        )


class Missing(UserError):
    """GitHub answered 404."""

    def __init__(self, answer: str) -> None:
        super().__init__(
            "github-failed",
            answer,
            "Check GITHUB_REPOSITORY, and that the token can see it.",
        )


class Client:
    """The job's repository, seen with the job's token."""

    def __init__(self) -> None:
        url = os.environ.get("GITHUB_API_URL") or "https://api.github.com"
        self.github = Github(
            auth=Auth.Token(token()),
            base_url=url.rstrip("/"),
            user_agent="flakyfix",
            per_page=_PAGE_SIZE,
            retry=None,
            seconds_between_requests=None,
        )
        name = variable("GITHUB_REPOSITORY")
        self.repository = call(lambda: self.github.get_repo(name))

    def login(self) -> str | None:
        """None for the token of a job or an app, which has no user."""
        try:
            return call(lambda: self.github.get_user().login)
        except (Forbidden, Missing):
            return None


def token() -> str:
    """The job's token. Raises `no-token` if there is none."""
    found = os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or ""
    if not found.strip():
        raise UserError(
            "no-token",
            "GITHUB_TOKEN is not set.",
            "Set it for this step, or use --dry-run.",
        )
    return found.strip()


def call(request: Callable[[], _Answer]) -> _Answer:
    """Make a request that is safe to repeat, again after a limit or a server error."""
    for attempt in count(1):
        wait: float | None = PAUSE_SECONDS * attempt
        try:
            return request()
        except RequestException as exception:
            message = f"GitHub did not answer: {exception}"
            error = UserError("github-failed", message, _RUN_AGAIN)
        except GithubException as exception:
            error = _error_of(exception)
            if exception.status < HTTPStatus.INTERNAL_SERVER_ERROR:
                wait = _rate_limit_wait(exception)
        if wait is None or wait > MAX_WAIT_SECONDS or attempt == ATTEMPTS:
            break
        print(f"flakyfix: {error.slug}; trying again in {wait:.0f} s.", file=sys.stderr)
        time.sleep(wait)
    raise error


def create_once(
    create: Callable[[], _Answer], find: Callable[[], list[_Answer]]
) -> _Answer:
    """Send a POST, and look for its effect before sending it again.

    One that ends in a 502 or a dropped connection may have gone through.
    """
    was_sent = False

    def attempt() -> _Answer:
        nonlocal was_sent
        if was_sent:
            found = find()
            if found:
                return found[0]
        was_sent = True
        return create()

    return call(attempt)


def _error_of(exception: GithubException) -> UserError:
    answer, wait = _answer(exception), _rate_limit_wait(exception)
    if wait is not None:
        return UserError("rate-limited", answer, f"Run this job again in {wait:.0f} s.")
    if exception.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return UserError("github-failed", answer, _RUN_AGAIN)
    if exception.status == HTTPStatus.FORBIDDEN:
        return Forbidden(answer)
    if exception.status == HTTPStatus.NOT_FOUND:
        return Missing(answer)
    return UserError("github-failed", answer)


def _answer(exception: GithubException) -> str:
    answer = f"GitHub answered {exception.status}:"
    if isinstance(exception.data, dict):
        for key in ("message", "errors"):
            answer += f" {exception.data.get(key, '')}"
    return answer.strip()[:_ANSWER_CHARACTERS]


def _rate_limit_wait(exception: GithubException) -> float | None:
    """The seconds until a rate limit ends; None if the answer is about no limit."""
    sent = exception.headers or {}
    headers = {name.lower(): str(value) for name, value in sent.items()}
    retry_after = headers.get("retry-after", "")
    reset = headers.get("x-ratelimit-reset", "")
    is_spent = headers.get("x-ratelimit-remaining") == "0"

    # A 403 is also the answer to a token that lacks a permission.
    if exception.status == HTTPStatus.FORBIDDEN:
        says_so = isinstance(exception, RateLimitExceededException)
        if not (is_spent or retry_after or says_so):
            return None
    elif exception.status != HTTPStatus.TOO_MANY_REQUESTS:
        return None

    if retry_after.isdecimal():
        return float(retry_after)
    if is_spent and reset.isdecimal():
        return max(float(reset) - time.time(), 0) + 1
    return RATE_LIMIT_SECONDS
