"""What GitHub Actions tells a job. It comes from the runner, so the artifact is checked against it."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flakyfix.core.errors import UserError

SHA = r"[0-9a-f]{40}|[0-9a-f]{64}"
BRANCH_EVENTS = (
    "schedule",
    "workflow_dispatch",
    "push",
)  # these run a branch of the repository itself


@dataclass(frozen=True)
class Event:
    """The run whose results are at stake: this one, or under `workflow_run` the one that has just finished."""

    name: str
    head: str
    base: str | None = None
    pull: int | None = None  # `workflow_run` does not give it for a fork
    head_repository: str | None = None
    head_branch: str | None = None
    run_id: int | None = None

    @classmethod
    def read(cls) -> "Event":
        name, path = variable("GITHUB_EVENT_NAME"), variable("GITHUB_EVENT_PATH")
        try:
            return cls._parse(name, json.loads(Path(path).read_bytes()))
        except (
            OSError,
            ValueError,
            KeyError,
            TypeError,
            AttributeError,
            RecursionError,
        ) as error:
            raise UserError(
                "bad-event", f"{path} does not hold a {name} event: {error!r}"
            ) from None

    @classmethod
    def _parse(cls, name: str, payload: Any) -> "Event":
        if name == "workflow_run":
            run = payload["workflow_run"]
            return cls(
                _text(run["event"]),
                _sha(run["head_sha"]),
                head_repository=_text(run["head_repository"]["full_name"]),
                head_branch=_text(run["head_branch"]),
                run_id=_whole(run["id"]),
            )
        run_id = (
            int(os.environ["GITHUB_RUN_ID"])
            if os.environ.get("GITHUB_RUN_ID")
            else None
        )
        if name.startswith("pull_request"):
            pull = payload["pull_request"]
            return cls(
                name,
                _sha(pull["head"]["sha"]),
                _sha(pull["base"]["sha"]),
                _whole(pull["number"]),
                run_id=run_id,
            )
        ref = os.environ.get("GITHUB_REF", "")
        branch = (
            ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else None
        )
        return cls(
            name, _sha(variable("GITHUB_SHA")), head_branch=branch, run_id=run_id
        )

    def run_url(self) -> str | None:
        repository = os.environ.get("GITHUB_REPOSITORY")
        return (
            f"{server_url()}/{repository}/actions/runs/{self.run_id}"
            if repository and self.run_id
            else None
        )


def variable(name: str) -> str:
    if not os.environ.get(name):
        raise UserError(
            "bad-event",
            f"{name} is not set.",
            "The bot runs in GitHub Actions: see docs/bot.md.",
        )
    return os.environ[name]


def server_url() -> str:
    return (os.environ.get("GITHUB_SERVER_URL") or "https://github.com").rstrip("/")


def add_to_step_summary(markdown: str) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(path, "a", encoding="utf-8") as summary:
            summary.write(markdown)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r} is not text")
    return value


def _sha(value: object) -> str:
    if not re.fullmatch(SHA, _text(value)):
        raise ValueError(f"{value!r} is not a commit id")
    return str(value)


def _whole(value: object) -> int:
    if not isinstance(value, int):
        raise TypeError(f"{value!r} is not a whole number")
    return value
