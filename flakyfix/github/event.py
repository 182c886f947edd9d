"""What GitHub Actions tells a job.

It comes from the runner, so the artifact is checked against it.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasPath, BaseModel, Field, TypeAdapter

from flakyfix.core.errors import UserError
from flakyfix.store.untrusted import problem

# SHA-1 or SHA-256. Nothing else may reach git's command line.
CommitId = Annotated[str, Field(pattern=r"^(?:[0-9a-f]{40}|[0-9a-f]{64})$")]
# GitHub's API takes a 32-bit number.
PullNumber = Annotated[int, Field(gt=0, lt=2**31)]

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
    run_id: int = 0  # if it is not known

    @classmethod
    def read(cls) -> "Event":
        """The job's event. Raises `bad-event` outside GitHub Actions."""
        name = variable("GITHUB_EVENT_NAME")
        path = variable("GITHUB_EVENT_PATH")
        try:
            payload = json.loads(Path(path).read_bytes())
            if name == "workflow_run":
                return cls(**dict(_WorkflowRun.model_validate(payload)))
            run_id = int(os.environ.get("GITHUB_RUN_ID") or 0)
            if name.startswith("pull_request"):
                pull = _PullRequest.model_validate(payload)
                return cls(name, run_id=run_id, **dict(pull))
            head = TypeAdapter(CommitId).validate_python(variable("GITHUB_SHA"))
            return cls(name, head, head_branch=_own_branch(), run_id=run_id)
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


def _own_branch() -> str | None:
    """None for a tag."""
    ref = os.environ.get("GITHUB_REF", "")
    return ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else None


def _at(path: str, **options: Any) -> Any:
    """A field of `Event`, and where GitHub's payload has it."""
    return Field(validation_alias=AliasPath(*path.split(".")), **options)


class _PullRequest(BaseModel, strict=True):
    head: CommitId = _at("pull_request.head.sha")
    base: CommitId = _at("pull_request.base.sha")
    base_branch: str | None = _at("pull_request.base.ref", default=None)
    pull: PullNumber = _at("pull_request.number")


class _WorkflowRun(BaseModel, strict=True):
    name: str = _at("workflow_run.event")
    head: CommitId = _at("workflow_run.head_sha")
    head_repository: str = _at("workflow_run.head_repository.full_name")
    head_branch: str = _at("workflow_run.head_branch")
    run_id: int = _at("workflow_run.id")
