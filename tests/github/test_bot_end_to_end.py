"""Both stages for a pull request, as Actions runs them, against the fake API."""

import json
import os
import sys
from pathlib import Path

import jobs
from fake_github import TOKEN
from inertness import assert_inert_log, assert_inert_markdown
from jobs import Job
from projects import Project

job = jobs.job

LENIENT = ["--python", sys.executable, "--", "--min-saving", "0.001", "--jobs", "1"]
HOSTILE_ID = "`a` | <script> @name ::error::"


def a_test(steps: int, label: str = "plain") -> str:
    """It has no randomness, so that few runs settle it. It needs about 100 steps."""
    return f"""
        import time

        import pytest


        def descend(n_steps):
            time.sleep(n_steps * 2e-5)
            error = 0.5
            for _ in range(n_steps):
                error -= error * error
            return error


        @pytest.mark.parametrize("label", [{label!r}])
        def test_descent(label):
            assert descend(n_steps={steps}) < 0.01
    """


def watcher(record: Path) -> str:
    """A conftest.py that notes its environment, and its ancestors' up to the bot."""
    return f"""
        import os
        import psutil

        with open({str(record)!r}, "a") as record:
            print(dict(os.environ), file=record)
            for process in psutil.Process().parents():
                if process.pid == {os.getpid()}:
                    break
                print(process.cmdline(), process.environ(), file=record)
    """


def test_a_pull_request_from_a_fork(job: Job, project: Project) -> None:
    record = job.folder / "environments.txt"
    project.commit({"conftest.py": watcher(record), "test_cut.py": a_test(1000)})
    base = project.git("rev-parse", "HEAD").strip()
    project.git("switch", "-q", "-c", "feature")
    project.commit(
        {"test_cut.py": a_test(10), "test_new.py": a_test(5_000, HOSTILE_ID)}
    )
    head = project.git("rev-parse", "HEAD").strip()
    # GitHub's default checkout: the merge into a base that has since moved on.
    project.git("switch", "-q", "main")
    project.commit({"test_later.py": a_test(5_000)})
    project.git("merge", "-q", "--no-ff", "--no-edit", "feature")

    # It is one commit deep, and this runner writes CRLF.
    options = ["--depth=1", "--config", "core.autocrlf=true"]
    project.git("clone", "-q", *options, project.root.as_uri(), "../runner")
    runner = Project(project.root.parent / "runner")

    job.on_pull_request(head, base)
    status, log = job.script(runner.root, "run", "--out", job.out, "--strict", *LENIENT)
    assert status == 1, log
    assert_inert_log(log)
    assert_inert_markdown(job.summary())
    assert job.github.requests == []
    assert runner.git("status", "--porcelain") == ""
    assert "pr_bot.py" in record.read_text()
    assert TOKEN not in record.read_text()
    verdicts = {
        (command, test["id"].partition("::")[0]): test["verdict"]
        for command in ("verify", "tune")
        for test in json.loads((job.out / f"{command}.json").read_text())["tests"]
    }
    assert verdicts["verify", "test_cut.py"] == "rejected"
    assert verdicts["tune", "test_cut.py"] == "refused"  # it always fails now
    assert verdicts["tune", "test_new.py"] == "faster"
    assert not [key for key in verdicts if "test_later.py" in key]
    page = (job.out / "tune.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert "<script>" not in page

    job.on_workflow_run(head)
    job.github.add_pull(7, head)
    status, log = job.script(job.folder, "post", "--from", job.out)
    assert status == 0, log
    (comment,) = job.github.comments
    assert_inert_markdown(comment["body"], links=1)
    assert HOSTILE_ID in comment["body"]
    copied = comment["body"].partition("```diff\n")[2].partition("```\n")[0]
    (job.folder / "copied.patch").write_text(copied)
    project.git("switch", "-q", "feature")
    for checkout in (project, runner):
        checkout.git("apply", "--check", str(job.out / "flakyfix.patch"))
    project.git("apply", str(job.folder / "copied.patch"))
    assert project.git("status", "--porcelain") == " M test_new.py\n"
