"""A GitHub Actions job for the bot to run in: its variables, its event and the fake API."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from fake_github import REPOSITORY, TOKEN, FakeGitHub
from projects import REPOSITORY as FLAKYFIX

from flakyfix.github.main import main
from flakyfix.report import patch

HEAD, BASE = "a" * 40, "b" * 40


@dataclass
class Job:
    github: FakeGitHub
    folder: Path
    monkeypatch: pytest.MonkeyPatch
    capsys: pytest.CaptureFixture
    waits: list = field(default_factory=list)

    @property
    def out(self):
        return self.folder / "results"

    def summary(self):
        return (self.folder / "summary.md").read_text(encoding="utf-8")

    def event(self, name, payload, **variables):
        (self.folder / "event.json").write_text(json.dumps(payload))
        for key, value in {"GITHUB_EVENT_NAME": name, **variables}.items():
            self.monkeypatch.setenv(key, value)

    def on_pull_request(self, head=HEAD, base=BASE, name="pull_request"):
        self.event(
            name,
            {
                "pull_request": {
                    "number": 7,
                    "head": {"sha": head},
                    "base": {"sha": base},
                }
            },
        )

    def on_workflow_run(
        self,
        head=HEAD,
        event="pull_request",
        source="visitor/project",
        branch="feature",
    ):
        run = {
            "id": 41,
            "event": event,
            "head_sha": head,
            "head_branch": branch,
            "pull_requests": [],
        }
        self.event(
            "workflow_run",
            {"workflow_run": {**run, "head_repository": {"full_name": source}}},
        )

    def on_schedule(self, head):
        self.event("schedule", {}, GITHUB_SHA=head, GITHUB_REF="refs/heads/main")

    def results(self, *reports, head=HEAD, pull=7, **manifest):
        """Fill the folder as `run` would."""
        self.out.mkdir(exist_ok=True)
        finished = [report.command for report in reports]
        (self.out / "run.json").write_text(
            json.dumps({"head": head, "pull": pull, "finished": finished, **manifest})
        )
        for report in reports:
            (self.out / f"{report.command}.json").write_text(report.to_json())
            if report.patch:
                (self.out / "flakyfix.patch").write_bytes(
                    (patch.header(report) + report.diff).encode()
                )

    def call(self, *arguments):
        """In this process, and without really waiting. Returns the status and the log."""
        with self.monkeypatch.context() as patched:
            patched.setattr(
                time,
                "sleep",
                lambda seconds: seconds > 1 and self.waits.append(seconds),
            )
            status = main(arguments)
        return status, "".join(self.capsys.readouterr())

    def post(self, *arguments):
        return self.call("post", "--from", str(self.out), *arguments)

    def script(self, cwd, *arguments):
        command = [sys.executable, FLAKYFIX / "tools/pr_bot.py", *arguments]
        done = subprocess.run(
            command,
            cwd=cwd,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        return done.returncode, done.stdout

    def add_remote(self, project):
        self.github.remote = self.folder / "remote.git"
        project.git("init", "-q", "--bare", str(self.github.remote))
        project.git("remote", "add", "origin", str(self.github.remote))
        project.git("push", "-q", "origin", "main")


@pytest.fixture
def job(tmp_path, monkeypatch, capsys):
    for name in [name for name in os.environ if name.startswith(("GITHUB_", "GH_"))]:
        monkeypatch.delenv(name)
    with FakeGitHub() as github:
        variables = {
            "GITHUB_API_URL": github.api_url,
            "GITHUB_SERVER_URL": github.server_url,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_TOKEN": TOKEN,
            "GITHUB_RUN_ID": "42",
            "GITHUB_EVENT_PATH": tmp_path / "event.json",
            "GITHUB_STEP_SUMMARY": tmp_path / "summary.md",
            "no_proxy": "127.0.0.1",
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        yield Job(github, tmp_path, monkeypatch, capsys)
    if record := os.environ.get(
        "FLAKYFIX_RECORD_REQUESTS"
    ):  # set by tools/check_openapi.py
        with open(record, "a") as lines:
            lines.writelines(json.dumps(request) + "\n" for request in github.requests)
