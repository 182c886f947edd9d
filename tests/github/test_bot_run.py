"""What `run` refuses, what it compares with, and what the tests may see."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import jobs
import pytest
import yaml  # type: ignore[import-untyped, unused-ignore]
from fake_github import TOKEN
from jobs import Job
from projects import REPOSITORY, Project

from flakyfix.git.checkout import Checkout
from flakyfix.github import comparison, tokens
from flakyfix.github.event import Event

job = jobs.job


@pytest.fixture
def commits(
    job: Job, project: Project, monkeypatch: pytest.MonkeyPatch
) -> tuple[str, str]:
    """The base and the head of a pull request, with the head checked out."""
    base = project.commit({"README": "base"}).git("rev-parse", "HEAD").strip()
    project.git("switch", "-q", "-c", "feature")
    head = project.commit({"README": "head"}).git("rev-parse", "HEAD").strip()
    monkeypatch.chdir(project.root)
    job.on_pull_request(head, base)
    return base, head


def refusal(job: Job) -> str:
    status, log = job.call("run", "--out", str(job.out))
    assert (status, job.out.exists()) == (2, False)
    return log.split(": ")[1]


@pytest.mark.parametrize(
    "name",
    ["pull_request_target", "issue_comment", "workflow_run", "pull_request_review"],
)
def test_nothing_runs_under_an_event_that_holds_secrets(
    job: Job, commits: tuple[str, str], name: str
) -> None:
    job.on_pull_request(commits[1], commits[0], name)
    assert refusal(job) == "unsafe-event"


def test_the_survey_is_refused_there_too(job: Job, commits: tuple[str, str]) -> None:
    job.on_pull_request(commits[1], commits[0], "pull_request_target")
    status, log = job.call("survey", "--out", str(job.out))
    assert (status, job.out.exists()) == (2, False)
    assert "unsafe-event" in log


def test_a_merge_without_exports_leaves_nothing_to_post(
    job: Job, commits: tuple[str, str]
) -> None:
    job.on_schedule(commits[1])
    status, log = job.call("merge", "--out", str(job.out), "--exports", "none")
    assert (status, list(job.out.iterdir())) == (2, [])
    assert "no-exports" in log


def test_a_checkout_of_another_commit_is_refused(
    job: Job, project: Project, commits: tuple[str, str]
) -> None:
    project.git("switch", "-q", "main")
    assert refusal(job) == "wrong-checkout"


def clone(project: Project, *options: str) -> Project:
    project.git("clone", "-q", *options, project.root.as_uri(), "../clone")
    return Project(project.root.parent / "clone")


def compared_with(project: Project) -> comparison.Comparison:
    return comparison.find(Checkout(project.root), Event.read())


@pytest.mark.parametrize("merged", [False, True])
def test_a_checkout_that_cannot_get_the_base_is_refused(
    job: Job,
    project: Project,
    commits: tuple[str, str],
    monkeypatch: pytest.MonkeyPatch,
    merged: bool,
) -> None:
    if merged:
        project.git("switch", "-q", "main")
        project.git("merge", "-q", "--no-ff", "--no-edit", "feature")
    shallow = clone(project, "--depth=1")
    shallow.git("remote", "set-url", "origin", str(job.folder / "private"))
    monkeypatch.chdir(shallow.root)
    assert refusal(job) == "shallow-checkout"


@pytest.mark.parametrize("depth", ["--depth=1", "--depth=2"])
def test_the_default_merge_commit_is_compared_with_its_own_base(
    project: Project, commits: tuple[str, str], depth: str
) -> None:
    project.git("switch", "-q", "main")
    later = project.commit({"later": ""}).git("rev-parse", "HEAD").strip()
    project.git("merge", "-q", "--no-ff", "--no-edit", "feature")
    shallow = clone(project, depth)
    assert compared_with(shallow) == (later, True)
    assert Checkout(shallow.root).fork_point(later) == later


def test_what_the_author_merged_from_main_is_not_the_authors(
    job: Job, project: Project, commits: tuple[str, str]
) -> None:
    project.git("switch", "-q", "main")
    merged_in = project.commit({"merged": ""}).git("rev-parse", "HEAD").strip()
    project.commit({"later": ""})
    project.git("switch", "-q", "feature")
    project.git("merge", "-q", "--no-edit", merged_in)
    job.on_pull_request(project.git("rev-parse", "HEAD").strip(), base=commits[0])
    assert compared_with(clone(project)) == (merged_in, False)


@pytest.mark.parametrize("place", ["header", "include", "url"])
def test_a_token_left_in_the_checkout_is_refused(
    job: Job, project: Project, commits: tuple[str, str], place: str
) -> None:
    header = [f"http.{job.github.server_url}/.extraheader", "AUTHORIZATION: basic abc"]
    if place == "header":
        project.git("config", *header)
    elif place == "include":
        project.git("config", "--file", str(job.folder / "kept"), *header)
        project.git(
            "config",
            f"includeIf.gitdir:{project.root.as_posix()}/.git.path",
            str(job.folder / "kept"),
        )
    else:
        project.git(
            "remote",
            "add",
            "origin",
            job.github.server_url.replace("//", "//x-access-token:abc@"),
        )
    assert refusal(job) == "persisted-credentials"


def test_a_command_that_fails_leaves_no_stale_results(
    job: Job, commits: tuple[str, str]
) -> None:
    job.out.mkdir()
    for name in ("flakyfix.patch", "tune.json", "mine.txt"):
        (job.out / name).write_text("old")
    status, log = job.call(
        "run", "--out", str(job.out), "--", "--no-such-option\n::error::x"
    )
    assert status == 2
    assert "flakyfix-failed" in log
    assert "\n\\::error::x" in log
    assert sorted(os.listdir(job.out)) == ["mine.txt", "run.json"]
    assert "could not finish" in job.summary()


def test_secrets_are_told_from_settings() -> None:
    kept = {
        "PATH": "/bin",
        "TOKENIZERS_PARALLELISM": "false",
        "GITHUB_ACTIONS": "true",
        "SITE": "https://host/a@b",
    }
    dropped = {
        "GITHUB_TOKEN": TOKEN,
        "COPY": f"Bearer {TOKEN}",
        "OTHER": "ghs_" + "x" * 36,
        "ACTIONS_ID_TOKEN_REQUEST_URL": "x",
        "INPUT_GITHUB-TOKEN": "x",
        "AWS_SECRET_ACCESS_KEY": "x",
        "wandb_api_key": "x",
        "PIP_INDEX_URL": "https://user:password@host/simple",
        "GIT_CONFIG_VALUE_0": "Authorization: Basic x",
        "GIT_CONFIG_COUNT": "1",
    }
    assert tokens.without_secrets(kept | dropped) == kept


@pytest.mark.skipif(os.name != "posix", reason="the action's steps are POSIX shell")
@pytest.mark.parametrize(
    ("step", "inputs", "expected"),
    [
        (
            "Run the tests",
            {
                "stage": "run",
                "folder": "a $(b)",
                "strict": "true",
                "options": "--max-flake 5%\n-- -k *",
            },
            "run '--out=a $(b)' --python= --total-budget=30m --slowest=10"
            " --strict -- --max-flake 5% -- -k '*'",
        ),
        (
            "Run the tests",
            {"stage": "survey", "folder": "f", "options": "tests/slow"},
            "survey --out=f --python= -- tests/slow",
        ),
        ("Post the results", {"stage": "post", "folder": "f"}, "post --from=f"),
        (
            "Post the results",
            {"stage": "open-pr", "folder": "f"},
            "post --from=f --open-pr --branch=flakyfix/tune",
        ),
    ],
)
def test_the_action_passes_its_inputs_as_text(
    tmp_path: Path, step: str, inputs: dict[str, str], expected: str
) -> None:
    action = yaml.safe_load((REPOSITORY / "action.yml").read_text())
    (chosen,) = (each for each in action["runs"]["steps"] if each.get("name") == step)
    values = {
        f"${{{{ inputs.{name} }}}}": inputs.get(name, each.get("default"))
        for name, each in action["inputs"].items()
    }
    (tmp_path / "flakyfix-venv/bin").mkdir(parents=True)
    (tmp_path / "flakyfix-venv/bin/python").symlink_to(sys.executable)
    (tmp_path / "flakyfix-settings.sh").touch()
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/pr_bot.py").write_text(
        "import shlex, sys; print(shlex.join(sys.argv[1:]))"
    )
    environment = {name: values[value] for name, value in chosen["env"].items()}
    environment |= {
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_ACTION_PATH": str(tmp_path),
        "PATH": os.environ["PATH"],
    }
    printed = subprocess.check_output(
        ["bash", "-eo", "pipefail", "-c", chosen["run"]], env=environment, cwd=tmp_path
    )
    assert shlex.split(printed.decode()) == shlex.split(expected)
    assert "${{" not in chosen["run"]
    assert ("GITHUB_TOKEN" in environment) == (step == "Post the results")
