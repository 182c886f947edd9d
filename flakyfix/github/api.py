"""Calls to GitHub. PyGithub's own retries are off, since they resend a POST that may have gone through."""

import os
import sys
import time
from collections.abc import Callable
from typing import TypeVar

from github import Auth, Github, GithubException, RateLimitExceededException
from requests import RequestException

from flakyfix.core.errors import UserError
from flakyfix.github.event import variable

T = TypeVar("T")

ATTEMPTS = 4
PAUSE_SECONDS = 5  # after a server error, times the number of attempts so far
MAX_WAIT_SECONDS = 15 * 60


class Forbidden(UserError):
    def __init__(self, answer: str) -> None:
        super().__init__(
            "read-only-token",
            f"The token is not allowed to do this. {answer}",
            "Give the job `pull-requests: write`. A fork's job never gets that, so post from a workflow_run job.",
        )


class Missing(UserError):
    def __init__(self, answer: str) -> None:
        super().__init__(
            "github-failed",
            answer,
            "Check GITHUB_REPOSITORY, and that the token can see it.",
        )


def token() -> str:
    found = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()
    if not found:
        raise UserError(
            "no-token",
            "GITHUB_TOKEN is not set.",
            "Set it for this step, or use --dry-run.",
        )
    return found


class Client:
    def __init__(self) -> None:
        self.github = Github(
            auth=Auth.Token(token()),
            base_url=(
                os.environ.get("GITHUB_API_URL") or "https://api.github.com"
            ).rstrip("/"),
            user_agent="flakyfix",
            per_page=100,
            retry=None,
            seconds_between_requests=None,
        )
        self.repository = call(
            lambda: self.github.get_repo(variable("GITHUB_REPOSITORY"))
        )

    def login(self) -> str | None:
        """None for the token of a job or an app, which has no user."""
        try:
            return call(lambda: self.github.get_user().login)
        except (Forbidden, Missing):
            return None


def call(request: Callable[[], T]) -> T:
    """Make a request, again after a rate limit or a server error. It must be safe to repeat."""
    attempt = 0
    while True:
        attempt += 1
        try:
            return request()
        except GithubException as error:
            wait, failure = _diagnose(error, attempt)
        except RequestException as error:
            wait, failure = (
                PAUSE_SECONDS * attempt,
                _outage(f"GitHub did not answer: {error}"),
            )
        if wait is None or wait > MAX_WAIT_SECONDS or attempt == ATTEMPTS:
            raise failure
        print(
            f"flakyfix: {failure.slug}; trying again in {wait:.0f} s.", file=sys.stderr
        )
        time.sleep(wait)


def create_once(create: Callable[[], T], find: Callable[[], list[T]]) -> T:
    """A POST that ends in a 502 or a dropped connection may have gone through, so look before sending it again."""
    sent = False

    def attempt() -> T:
        nonlocal sent
        if sent and (found := find()):
            return found[0]
        sent = True
        return create()

    return call(attempt)


def _diagnose(error: GithubException, attempt: int) -> tuple[float | None, UserError]:
    """How long to wait, if waiting can help, and the error to give otherwise."""
    data = error.data if isinstance(error.data, dict) else {}
    answer = f"GitHub answered {error.status}: {data.get('message', '')} {data.get('errors', '')}".strip()[
        :500
    ]
    headers = {
        name.lower(): str(value) for name, value in (error.headers or {}).items()
    }
    retry_after, reset = (
        headers.get("retry-after", ""),
        headers.get("x-ratelimit-reset", ""),
    )
    spent = headers.get("x-ratelimit-remaining") == "0"
    limited = spent or retry_after or isinstance(error, RateLimitExceededException)
    if error.status == 429 or (error.status == 403 and limited):
        wait = 60.0
        if retry_after.isdecimal():
            wait = float(retry_after)
        elif spent and reset.isdecimal():
            wait = max(float(reset) - time.time(), 0) + 1
        return wait, UserError(
            "rate-limited", answer, f"Run this job again in {wait:.0f} s."
        )
    if error.status >= 500:
        return PAUSE_SECONDS * attempt, _outage(answer)
    if error.status == 403:
        return None, Forbidden(answer)
    return None, Missing(answer) if error.status == 404 else UserError(
        "github-failed", answer
    )


def _outage(message: str) -> UserError:
    return UserError(
        "github-failed", message, "Run this job again: that is always safe."
    )
