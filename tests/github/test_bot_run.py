import os
import shlex
import subprocess
import sys

import jobs
import pytest
import yaml
from fake_github import TOKEN
from projects import REPOSITORY

from flakyfix.github import tokens

job = jobs.job


@pytest.fixture
def commits(job, project, monkeypatch):
    """The base and the head of a pull request, with the head checked out."""
    base = project.commit({"README": "base"}).git("rev-parse", "HEAD").strip()
    project.git("switch", "-q", "-c", "feature")
    head = project.commit({"README": "head"}).git("rev-parse", "HEAD").strip()
    monkeypatch.chdir(project.root)
    job.on_pull_request(head, base)
    return base, head


def refusal(job):
    status, log = job.call("run", "--out", str(job.out))
    assert (status, job.out.exists()) == (2, False)
    return log.split(": ")[1]


@pytest.mark.parametrize(
    "name",
    ["pull_request_target", "issue_comment", "workflow_run", "pull_request_review"],
)
def test_nothing_runs_under_an_event_that_holds_secrets(job, commits, name):
    job.on_pull_request(commits[1], commits[0], name)
    assert refusal(job) == "unsafe-event"


def test_a_checkout_of_another_commit_is_refused(job, project, commits):
    project.git("switch", "-q", "main")
    assert refusal(job) == "wrong-checkout"


@pytest.mark.parametrize("merged", [False, True])
def test_a_checkout_without_the_base_is_refused(
    job, project, commits, monkeypatch, merged
):
    if merged:
        project.git("switch", "-q", "main")
        project.git("merge", "-q", "--no-ff", "--no-edit", "feature")
    project.git("clone", "-q", "--depth=1", project.root.as_uri(), "../shallow")
    monkeypatch.chdir(project.root.parent / "shallow")
    assert refusal(job) == "shallow-checkout"


@pytest.mark.parametrize("place", ["header", "include", "url"])
def test_a_token_left_in_the_checkout_is_refused(job, project, commits, place):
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


def test_a_command_that_fails_leaves_no_stale_results(job, commits):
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


def test_secrets_are_told_from_settings():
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
                "folder": "a $(b)",
                "strict": "true",
                "options": "--max-flake 5%\n-- -k *",
            },
            "run '--out=a $(b)' --python= --total-budget=30m --slowest=10 --strict -- --max-flake 5% -- -k '*'",
        ),
        ("Post the results", {"stage": "post", "folder": "f"}, "post --from=f"),
        (
            "Post the results",
            {"stage": "open-pr", "folder": "f"},
            "post --from=f --open-pr --branch=flakyfix/tune",
        ),
    ],
)
def test_the_action_passes_its_inputs_as_text(tmp_path, step, inputs, expected):
    action = yaml.safe_load((REPOSITORY / "action.yml").read_text())
    (chosen,) = (each for each in action["runs"]["steps"] if each.get("name") == step)
    values = {
        f"${{{{ inputs.{name} }}}}": inputs.get(name, each.get("default"))
        for name, each in action["inputs"].items()
    }
    (tmp_path / "flakyfix-venv/bin").mkdir(parents=True)
    (tmp_path / "flakyfix-venv/bin/python").symlink_to(sys.executable)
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
