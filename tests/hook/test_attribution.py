"""The hook blames a branch for its own numbers, and for nobody else's."""

import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest
from projects import Project

from flakyfix.cli import main

PATH = "tests/test_a.py"
Check = Callable[..., list[tuple[str, int | None, int]]]


def module_with(steps: int = 200, draws: int = 300) -> dict[str, str | bytes]:
    """The numbers are far enough apart for git to merge changes to both."""
    gap = "\n" * 5
    first = f"def test_a():\n    fit(steps={steps})\n"
    return {PATH: f"{first}{gap}def test_b():\n    fit(draws={draws})\n"}


@pytest.fixture
def check(
    project: Project,
    monkeypatch: pytest.MonkeyPatch,
    capsys: pytest.CaptureFixture[str],
) -> Check:
    """Gives the slug, old value and new value of each finding."""
    monkeypatch.chdir(project.root)

    def run(*files: str, since: str = "") -> list[tuple[str, int | None, int]]:
        monkeypatch.setenv("PRE_COMMIT_FROM_REF", since)
        monkeypatch.setenv("PRE_COMMIT_TO_REF", "HEAD")
        main(["check", "--json", *files])
        findings = json.loads(capsys.readouterr().out)["findings"]
        return [(each["slug"], each["old"], each["value"]) for each in findings]

    return run


@pytest.fixture
def branch(project: Project) -> Project:
    """On the branch `work`, which was pushed before main raised `steps`."""
    project.commit(module_with()).git("switch", "-qc", "work")
    project.commit({"README": "words"}).git("tag", "pushed")
    commit_on_main(project, module_with(steps=2000))
    return project


def commit_on_main(project: Project, files: dict[str, str | bytes]) -> None:
    project.git("switch", "-q", "main")
    project.commit(files).git("switch", "-q", "-")


@pytest.mark.parametrize("update", ["merge", "rebase"])
def test_updates_from_main(branch: Project, check: Check, update: str) -> None:
    branch.git(update, "main")
    commit_on_main(branch, {"tests/test_b.py": "def test_c(): fit(epochs=5000)\n"})
    branch.git(update, "main")
    assert check(since="pushed") == []
    branch.commit(module_with(steps=3000, draws=9000))
    assert check(since="pushed") == [("work-raised", 300, 9000)]


def test_the_old_value_is_the_merged_one(branch: Project, check: Check) -> None:
    branch.git("branch", "-m", "main", "stable")
    branch.git("merge", "stable")
    branch.commit(module_with(steps=400))
    assert check(since="pushed") == [("work-cut", 2000, 400)]


def test_a_push_leaves_out_what_a_remote_has(
    branch: Project, check: Check, monkeypatch: pytest.MonkeyPatch
) -> None:
    branch.git("rebase", "main")
    branch.git("update-ref", "refs/remotes/origin/release", "main")
    branch.git("branch", "-D", "main")
    branch.commit(module_with(steps=2000, draws=9000))
    monkeypatch.setenv("PRE_COMMIT_REMOTE_NAME", "origin")
    assert check(since="pushed") == [("work-raised", 300, 9000)]


@pytest.mark.parametrize("target", ["main", "stable"])
def test_the_trial_merge_of_a_pull_request(
    branch: Project, check: Check, target: str
) -> None:
    branch.commit(module_with(draws=9000)).git("switch", "-q", "--detach", "main")
    branch.git("update-ref", f"refs/remotes/origin/{target}", "main")
    branch.git("branch", "-D", "main")
    branch.git("merge", "--no-ff", "work")
    assert check(since=f"origin/{target}") == [("work-raised", 300, 9000)]


def test_a_merge_in_progress(branch: Project, check: Check) -> None:
    branch.git("merge", "--no-commit", "main")
    assert check() == []
    branch.write(module_with(steps=2500, draws=9000))
    assert check() == [("work-raised", 300, 9000)]


def test_in_the_hook_that_git_merge_runs(branch: Project) -> None:
    hook = branch.root / ".git/hooks/pre-merge-commit"
    hook.write_text(f"#!/bin/sh\n'{sys.executable}' -m flakyfix check --json > found\n")
    hook.chmod(0o755)
    branch.git("merge", "--no-edit", "main")
    assert json.loads((branch.root / "found").read_text())["findings"] == []


def test_a_shallow_clone(
    branch: Project,
    check: Check,
    tmp_path: Path,
    monkeypatch: pytest.MonkeyPatch,
    capsys: pytest.CaptureFixture[str],
) -> None:
    branch.commit(module_with(draws=9000))
    clone = tmp_path / "clone"
    options = ["-q", "--depth=1", "--no-single-branch"]
    branch.git("clone", *options, branch.root.as_uri(), str(clone))
    monkeypatch.chdir(clone)
    assert check(since="origin/main") == []
    assert main(["check"]) == 0
    assert "history-missing" in capsys.readouterr().err
    subprocess.run(["git", "fetch", "-q", "--unshallow"], check=True)
    assert check(since="origin/main") == [("work-raised", 300, 9000)]


@pytest.mark.parametrize("old_path", ["tests/test_old.py", "examples/demo.py"])
def test_a_moved_file(project: Project, check: Check, old_path: str) -> None:
    project.commit({old_path: module_with(draws=500_000)[PATH], "tests/keep.txt": ""})
    project.git("mv", old_path, PATH)
    assert check(PATH) == []
    project.write(module_with(steps=1000, draws=500_000))
    assert check(PATH) == [("work-raised", 200, 1000)]


def test_line_endings_and_a_byte_order_mark(project: Project, check: Check) -> None:
    def for_windows(steps: int) -> dict[str, str | bytes]:
        text = str(module_with(steps, draws=500_000)[PATH])
        return {PATH: text.replace("\n", "\r\n").encode("utf-8-sig")}

    project.commit(module_with(draws=500_000)).write(for_windows(200))
    assert check() == []
    project.commit().write(for_windows(1000))
    assert check() == [("work-raised", 200, 1000)]
