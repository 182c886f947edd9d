"""A GitHub Actions job for the bot: its variables, its event and the fake API."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from fake_github import REPOSITORY, TOKEN, FakeGitHub
from projects import REPOSITORY as FLAKYFIX
from projects import Project

from flakyfix.core.results import Report
from flakyfix.github.main import main
from flakyfix.report import patch

HEAD = "a" * 40
BASE = "b" * 40
PULL = 7
# PyGithub spaces its writes by up to a second. Only longer waits are the bot's.
_PYGITHUB_PAUSE_SECONDS = 1


@dataclass
class Job:
    """The bot's surroundings in one test."""

    github: FakeGitHub
    folder: Path
    monkeypatch: pytest.MonkeyPatch
    capsys: pytest.CaptureFixture[str]
    waits: list[float] = field(default_factory=list)

    @property
    def out(self) -> Path:
        return self.folder / "results"

    def summary(self) -> str:
        return (self.folder / "summary.md").read_text(encoding="utf-8")

    def event(self, name: str, payload: object, **variables: str) -> None:
        (self.folder / "event.json").write_text(json.dumps(payload))
        for key, value in {"GITHUB_EVENT_NAME": name, **variables}.items():
            self.monkeypatch.setenv(key, value)

    def on_pull_request(
        self, head: str = HEAD, base: str = BASE, name: str = "pull_request"
    ) -> None:
        ends = {"head": {"sha": head}, "base": {"sha": base, "ref": "main"}}
        self.event(name, {"pull_request": {"number": PULL, **ends}})

    def on_workflow_run(
        self,
        head: str = HEAD,
        event: str = "pull_request",
        source: str = "visitor/project",
    ) -> None:
        run = {
            "id": 41,
            "event": event,
            "head_sha": head,
            "head_branch": "feature",
            "head_repository": {"full_name": source},
            "pull_requests": [],
        }
        self.event("workflow_run", {"workflow_run": run})

    def on_schedule(self, head: str) -> None:
        self.event("schedule", {}, GITHUB_SHA=head, GITHUB_REF="refs/heads/main")

    def results(self, *reports: Report, **manifest: object) -> None:
        """Fill the folder as `run` would."""
        self.out.mkdir(exist_ok=True)
        finished = [report.command for report in reports]
        manifest = {"head": HEAD, "pull": PULL, "finished": finished, **manifest}
        (self.out / "run.json").write_text(json.dumps(manifest))
        for report in reports:
            (self.out / f"{report.command}.json").write_text(report.to_json())
            if report.patch:
                content = patch.header(report) + report.diff
                (self.out / "flakyfix.patch").write_bytes(content.encode())
            if report.draft_patch:
                content = patch.draft_header(report) + report.draft_diff
                (self.out / "flakyfix.draft.patch").write_bytes(content.encode())

    def call(self, *arguments: str) -> tuple[int, str]:
        """In this process, without really waiting. Returns the status and the log."""
        with self.monkeypatch.context() as patched:
            patched.setattr(time, "sleep", self._note_wait)
            status = main(arguments)
        return status, "".join(self.capsys.readouterr())

    def post(self, *arguments: str) -> tuple[int, str]:
        return self.call("post", "--from", str(self.out), *arguments)

    def script(self, cwd: Path, *arguments: str | Path) -> tuple[int, str]:
        """In a process of its own, as the action calls it."""
        done = subprocess.run(
            [sys.executable, FLAKYFIX / "tools/pr_bot.py", *arguments],
            cwd=cwd,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        return done.returncode, done.stdout

    def add_remote(self, project: Project) -> None:
        """Give `project` a bare `origin`, whose branches the fake knows."""
        self.github.remote = self.folder / "remote.git"
        project.git("init", "-q", "--bare", str(self.github.remote))
        project.git("remote", "add", "origin", str(self.github.remote))
        project.git("push", "-q", "origin", "main")

    def _note_wait(self, seconds: float) -> None:
        if seconds > _PYGITHUB_PAUSE_SECONDS:
            self.waits.append(seconds)


@pytest.fixture
def job(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]
) -> Iterator[Job]:
    """A job that sees only the fake, even when the suite runs in GitHub Actions."""
    for name in list(os.environ):
        if name.startswith(("GITHUB_", "GH_")):
            monkeypatch.delenv(name)
    with FakeGitHub() as github:
        variables = {
            "GITHUB_API_URL": github.api_url,
            "GITHUB_SERVER_URL": github.server_url,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_TOKEN": TOKEN,
            "GITHUB_RUN_ID": "42",
            "GITHUB_EVENT_PATH": str(tmp_path / "event.json"),
            "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md"),
            "no_proxy": "127.0.0.1",
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield Job(github, tmp_path, monkeypatch, capsys)
