"""Both hooks, through the real pre-commit and a real `git commit`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from projects import REPOSITORY, Project

MANIFEST = REPOSITORY / ".pre-commit-hooks.yaml"
TEST = "def test_fit():\n    fit(steps={})\n"


def adopt(project: Project, **changes: object) -> None:
    """Use the manifest's hooks as local ones, which need no network to install."""
    hooks = [
        {**hook, "language": "system", **changes}
        for hook in yaml.safe_load(MANIFEST.read_text())
    ]
    project.commit(
        {
            ".pre-commit-config.yaml": yaml.safe_dump(
                {"repos": [{"repo": "local", "hooks": hooks}]}
            )
        }
    )
    assert run(project, "pre-commit", "install").returncode == 0


def run(project: Project, *command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        cwd=project.root,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def work_of(project: Project) -> tuple[str, str, str]:
    return (
        project.git("diff"),
        project.git("diff", "--cached"),
        project.git("stash", "list"),
    )


@pytest.fixture(autouse=True)
def environment(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path / "pre-commit"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def test_manifest_is_valid(project: Project) -> None:
    assert (
        run(project, "pre-commit", "validate-manifest", str(MANIFEST)).returncode == 0
    )


@pytest.mark.parametrize("linked", [False, True])
def test_check_stops_a_commit_and_loses_no_work(
    project: Project, tmp_path: Path, linked: bool
) -> None:
    adopt(project.write({"test_a.py": TEST.format(1000), "notes.txt": "one\n"}))
    if linked:
        project.git("worktree", "add", "-q", str(tmp_path / "linked"))
        project = Project(tmp_path / "linked")
    project.write({"test_a.py": TEST.format(1200)}).git("add", "test_a.py")
    project.write({"test_a.py": TEST.format(9000), "notes.txt": "two\n"})
    before = work_of(project)

    refused = run(project, "git", "commit", "-a", "-m", "Everything")
    assert refused.returncode == 1
    assert (
        "test_a.py:2:15: work-raised steps was raised from 1000 to 9000"
        in refused.stdout
    )
    assert work_of(project) == before

    accepted = run(project, "git", "commit", "-m", "Only what is staged")
    assert accepted.returncode == 0, accepted.stdout
    assert project.git("show", "HEAD:test_a.py") == TEST.format(1200)
    assert project.git("diff") == before[0]


def test_a_cut_in_a_range_is_a_visible_note(project: Project) -> None:
    project.commit({"test_a.py": TEST.format(1000)}).write(
        {"test_a.py": TEST.format(100)}
    )
    adopt(project)
    done = run(project, "pre-commit", "run", "--from-ref", "HEAD~1", "--to-ref", "HEAD")
    assert done.returncode == 0
    assert (
        "work-cut steps was cut from 1000 to 100. Run `flakyfix verify --base "
        in done.stdout
    )


SLOW = """\
import time

def settle(steps):
    x = 1.0
    for _ in range(steps):
        time.sleep(0.001)
        x *= 0.5
    return x

def test_settles():
    assert settle(steps={}) < 1e-3
"""


def test_tune_leaves_a_patch_and_loses_no_work(
    project: Project, tmp_path: Path
) -> None:
    project.write({"test_a.py": SLOW.format(200), "notes.txt": "one\n"})
    adopt(
        project, stages=["pre-commit"]
    )  # inside `git commit -a`, where git's variables point at the user's index
    project.git("worktree", "add", "-q", str(tmp_path / "linked"))
    linked = Project(tmp_path / "linked").write(
        {"test_a.py": SLOW.format(300), "notes.txt": "two\n"}
    )
    linked.git("add", "notes.txt")

    done = run(linked, "git", "commit", "-a", "-m", "Slower")
    assert done.returncode == 0, done.stdout
    assert (
        linked.git("show", "HEAD:test_a.py", "HEAD:notes.txt")
        == SLOW.format(300) + "two\n"
    )
    assert linked.git("status", "--short") == "?? flakyfix.patch\n"
    linked.git("apply", "flakyfix.patch")
    assert "steps=300" not in (linked.root / "test_a.py").read_text()


def test_tune_is_manual(project: Project) -> None:
    adopt(
        project.write(
            {"test_a.py": "def test_a():\n    assert True\n", "notes.txt": "one\n"}
        )
    )
    project.write({"notes.txt": "two\n"}).git("add", "notes.txt")
    project.write({"notes.txt": "three\n"})
    before = work_of(project)
    done = run(project, "pre-commit", "run", "--hook-stage", "manual", "flakyfix-tune")
    assert done.returncode == 0, done.stdout
    assert work_of(project) == before
    assert "flakyfix tune" not in run(project, "pre-commit", "run").stdout
