"""What GitHub Actions tells a job.

It comes from the runner, so the artifact is checked against it.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from flakyfix.core.errors import UserError
from flakyfix.github.validation import CommitId, PullNumber, problem

# These run a branch of the repository itself.
BRANCH_EVENTS = ("schedule", "workflow_dispatch", "push")


@dataclass(frozen=True)
class Event:
    """The run whose results are at stake.

    That is this one, or under `workflow_run` the one that has just finished.
    """

    name: str
    head: str
    base: str | None = None
    base_branch: str | None = None
    pull: int | None = None  # `workflow_run` does not give it for a fork
    head_repository: str | None = None
    head_branch: str | None = None
    run_id: int | None = None

    @classmethod
    def read(cls) -> "Event":
        """The job's event. Raises `bad-event` outside GitHub Actions."""
        name = variable("GITHUB_EVENT_NAME")
        path = variable("GITHUB_EVENT_PATH")
        try:
            payload = json.loads(Path(path).read_bytes())
            if name == "workflow_run":
                return _of_workflow_run(payload)
            if name.startswith("pull_request"):
                return _of_pull_request(name, payload)
            return _of_branch(name)
        except (OSError, ValueError, RecursionError) as error:
            message = f"{path} does not hold a {name} event: {problem(error)}"
            raise UserError("bad-event", message) from None

    def run_url(self) -> str | None:
        """The page of the run, which holds its artifact."""
        repository = os.environ.get("GITHUB_REPOSITORY")
        if not repository or not self.run_id:
            return None
        return f"{server_url()}/{repository}/actions/runs/{self.run_id}"


def variable(name: str) -> str:
    """A variable that GitHub Actions always sets."""
    if not os.environ.get(name):
        raise UserError(
            "bad-event",
            f"{name} is not set.",
            "The bot runs in GitHub Actions: see docs/bot.md.",
        )
    return os.environ[name]


def server_url() -> str:
    """GitHub's address, or that of an Enterprise Server."""
    return (os.environ.get("GITHUB_SERVER_URL") or "https://github.com").rstrip("/")


def add_to_step_summary(markdown: str) -> None:
    """Show `markdown` on the run's page."""
    path = os.environ.get("GITHUB_STEP_SUMMARY")
    if path:
        with open(path, "a", encoding="utf-8") as summary:
            summary.write(markdown)


# The parts of GitHub's payloads that the bot reads.


class _Branch(BaseModel, strict=True):
    sha: CommitId
    ref: str | None = None


class _PullRequest(BaseModel, strict=True):
    number: PullNumber
    head: _Branch
    base: _Branch


class _PullRequestPayload(BaseModel):
    pull_request: _PullRequest


class _Repository(BaseModel, strict=True):
    full_name: str


class _WorkflowRun(BaseModel, strict=True):
    id: int
    event: str
    head_sha: CommitId
    head_branch: str
    head_repository: _Repository


class _WorkflowRunPayload(BaseModel):
    workflow_run: _WorkflowRun


def _of_workflow_run(payload: object) -> Event:
    run = _WorkflowRunPayload.model_validate(payload).workflow_run
    return Event(
        name=run.event,
        head=run.head_sha,
        head_repository=run.head_repository.full_name,
        head_branch=run.head_branch,
        run_id=run.id,
    )


def _of_pull_request(name: str, payload: object) -> Event:
    pull = _PullRequestPayload.model_validate(payload).pull_request
    return Event(
        name=name,
        head=pull.head.sha,
        base=pull.base.sha,
        base_branch=pull.base.ref,
        pull=pull.number,
        run_id=_own_run_id(),
    )


def _of_branch(name: str) -> Event:
    head = TypeAdapter(CommitId).validate_python(variable("GITHUB_SHA"))
    ref = os.environ.get("GITHUB_REF", "")
    branch = None  # for a tag
    if ref.startswith("refs/heads/"):
        branch = ref.removeprefix("refs/heads/")
    return Event(name=name, head=head, head_branch=branch, run_id=_own_run_id())


def _own_run_id() -> int | None:
    run_id = os.environ.get("GITHUB_RUN_ID")
    return int(run_id) if run_id else None
