"""The workflows in docs/workflows/, and the action's steps in them."""

import json
import os
import shutil
import subprocess
import sys

import jobs
import pytest
from inertness import assert_inert_log, assert_inert_markdown
from projects import REPOSITORY, Project
from workflows import Runner, load

from flakyfix.config.values import duration

job = jobs.job
pytestmark = pytest.mark.skipif(os.name != "posix", reason="the steps are POSIX shell")

WORKFLOWS = sorted((REPOSITORY / "docs/workflows").glob("*.yml"))
WEEKLY = "docs/workflows/flakyfix-weekly.yml"
# The first major versions that run on Node 24.
NODE_24 = {
    "checkout": 5,
    "setup-python": 6,
    "cache": 5,
    "upload-artifact": 6,
    "download-artifact": 7,
}
# tools/check_install.py runs the real step, which takes a minute.
INSTALL = f"""
    ln -s "{sys.prefix}" "$RUNNER_TEMP/flakyfix-venv"
    touch "$RUNNER_TEMP/flakyfix-settings.sh"
"""
STAND_INS = {
    "Install the project": lambda context: "true",
    "Install flakyfix": lambda context: INSTALL,
}
# It has no randomness, so that few runs settle it. It needs about 100 steps.
SLOW_TEST = """
    import time

    def descend(n_steps):
        time.sleep(n_steps * 2e-5)
        error = 0.5
        for _ in range(n_steps):
            error -= error * error
        return error


    def test_descent():
        assert descend(n_steps=5_000) < 0.01
"""


@pytest.fixture
def runner(job, project):
    project.commit(
        {
            "test_a.py": SLOW_TEST,
            "test_b.py": SLOW_TEST.replace("5_000", "120"),  # it has no room
            "pyproject.toml": "[tool.flakyfix]\nmin-saving = 0.001\njobs = 1\n",
        }
    )
    job.add_remote(project)
    job.on_schedule(project.git("rev-parse", "HEAD").strip())
    return Runner(job.folder / "runner", job.github.remote, dict(STAND_INS))


def test_the_weekly_workflow_opens_one_pull_request(job, runner):
    runner.stand_ins["Tune"] = lambda context: {3: "false"}.get(context["matrix.shard"])
    workflow = load(WEEKLY)
    assert runner.run(workflow, shards="3") == {
        "survey": "success",
        "shard": "failure",
        "merge": "success",
        "open-pr": "success",
    }, runner.log
    assert runner.token_holders == [("open-pr", "Post the results")]
    assert_inert_log(runner.log)
    assert "3/3" in job.summary()
    assert (runner.artifacts / "flakyfix-survey/survey.html").exists()

    (pull,) = job.github.pulls.values()
    assert pull["title"] == "Speed up 1 stochastic test"
    assert_inert_markdown(pull["body"], links=1)
    shown = pull["body"].partition("<details>")[0]
    remote = Project(job.github.remote)
    report = json.loads((runner.artifacts / "flakyfix/tune.json").read_text())
    slow, quick = report["tests"]
    assert (slow["verdict"], quick["changes"]) == ("faster", [])
    new = slow["changes"][0]["new"]
    assert f"::test_descent` | `n_steps` 5000 → {new} |" in shown
    assert f"n_steps={new:_})" in remote.git("show", "flakyfix/tune:test_a.py")

    # The next run takes the survey, and each shard's own store, from the cache.
    runner.log = ""
    runner.stand_ins["Survey"] = lambda context: "false"
    has_result = "test -s .flakyfix/confirmed-1.jsonl && echo {}".format
    runner.stand_ins["Tune"] = lambda context: has_result(context["matrix.shard"])
    del workflow["jobs"]["merge"], workflow["jobs"]["open-pr"]
    assert runner.run(workflow, shards="3")["survey"] == "success"
    assert runner.log == "1\n"


@pytest.mark.parametrize("shards", ["0", "257", "1e2", "a[$(touch ran)]"])
def test_a_matrix_holds_at_most_256_shards(runner, shards):
    results = runner.run(load(WEEKLY), shards=shards)
    assert list(results.values()) == ["failure", "skipped", "skipped", "skipped"]
    assert runner.log == "A matrix holds from 1 to 256 shards.\n"
    assert not (runner.workspace / "ran").exists()


def test_a_shard_stops_by_itself_before_its_job_is_ended():
    shard = load(WEEKLY)["jobs"]["shard"]
    (tune,) = (step for step in shard["steps"] if step.get("name") == "Tune")
    minutes = duration(tune["with"]["total-budget"]) / 60
    assert minutes < tune["timeout-minutes"] < shard["timeout-minutes"] < 6 * 60


def test_a_weekly_run_costs_at_most_the_minutes_that_the_manual_gives():
    workflow = load(WEEKLY)
    # YAML reads the key `on` as true.
    shards = int(workflow[True]["workflow_dispatch"]["inputs"]["shards"]["default"])
    limits = {name: job["timeout-minutes"] for name, job in workflow["jobs"].items()}
    most = sum(limits.values()) + (shards - 1) * limits["shard"]
    assert f"{most} runner minutes" in (REPOSITORY / "docs/bot.md").read_text()


def test_every_action_runs_on_node_24():
    steps = load("action.yml")["runs"]["steps"]
    for path in WORKFLOWS:
        steps += [step for job in load(path)["jobs"].values() for step in job["steps"]]
    used = {step["uses"] for step in steps if "actions/" in step.get("uses", "")}
    assert used
    for name, _, major in (action.partition("@v") for action in used):
        assert int(major) >= NODE_24[name.split("/")[1]], name


def test_a_python_that_cannot_find_its_library_is_told_where_it_is(tmp_path):
    python = tmp_path / "tool cache/bin/python"
    python.parent.mkdir(parents=True)
    python.write_text(
        f'#!/bin/sh\n[ "$LD_LIBRARY_PATH" = "/own:{tmp_path}/tool cache/lib" ]\n'
    )
    python.chmod(0o755)
    (tmp_path / "flakyfix-venv").symlink_to(python.parent.parent)
    steps = load("action.yml")["runs"]["steps"]
    variables = {
        "PATH": os.environ["PATH"],
        "PYTHON": str(python),
        "RUNNER_TEMP": str(tmp_path),
        "LD_LIBRARY_PATH": "/own",
        "FLAKYFIX_STAGE": "post",
        "FLAKYFIX_EXPORTS": "exports",
    }
    for step in (step for step in steps if "run" in step):
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", step["run"]], env=variables
        )
        assert done.returncode == 0, step["name"]


@pytest.mark.skipif(not shutil.which("actionlint"), reason=".ci/run installs it")
def test_the_workflows_pass_actionlint():
    done = subprocess.run(["actionlint", *WORKFLOWS], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
