"""Drafts, --quick and shared set-up, end to end."""

import json
import shlex
import signal
import subprocess
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
import reports
from harness import BRIEF, DESCENT, LENIENT, NOISY, NOISY_TEST, InProcess
from processes import eventually

from flakyfix.commands import finishing, patch_files
from flakyfix.commands.finishing import with_finishing_command
from flakyfix.config.settings import Settings, load
from flakyfix.core.errors import BudgetSpent
from flakyfix.core.results import TestResult
from flakyfix.git.checkout import Checkout
from flakyfix.report.marks import PATCH_FIRST_LINE


@pytest.fixture
def project(tmp_path):
    return InProcess.create(tmp_path / "project")


def test_ctrl_c_leaves_a_draft_whose_command_goes_on(project, tmp_path):
    log = tmp_path / "runs"
    counting = f"def pytest_runtest_call():\n    open({str(log)!r}, 'a').write('.')\n"
    project.commit(
        {"noisy.py": NOISY, "test_it.py": NOISY_TEST, "conftest.py": counting}
    )
    earlier = f"# {PATCH_FIRST_LINE}\n"
    project.write({"flakyfix.patch": earlier})
    options = ["--max-flake", "0.0001", "--min-saving", "0", "--apply", "--json"]
    with subprocess.Popen(
        project.command("tune", "test_it.py", *options),
        cwd=project.root,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        # A test runner in the background ignores the signal, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as call:
        try:
            eventually(lambda: log.exists() and log.stat().st_size > 260)
        finally:
            call.send_signal(signal.SIGINT)
        report = json.loads(call.stdout.read())
    assert call.returncode == 130
    (test,) = report["tests"]
    draft = test["draft"]
    assert (test["verdict"], test["reason"], test["changes"]) == (
        "unconfirmed",
        "budget",
        [],
    )
    assert (report["patch"], report["applied"]) == (None, False)
    assert (project.root / "flakyfix.patch").read_text() == earlier
    assert draft["runs"] >= 29 and draft["flake_bound"] < 0.11
    assert "confirmation" in draft["missing"]
    assert shlex.split(draft["finish"])[:3] == ["flakyfix", "tune", test["id"]]
    assert "12_000" in (project.root / "test_it.py").read_text()
    project.git("apply", "--check", report["draft_patch"])


def test_quick_pools_the_cases_and_counts_their_fixture_once(project):
    source = """
        import pytest
        from noisy import mean

        @pytest.fixture(scope="module")
        def estimate():
            return mean(samples=20_000)

        @pytest.mark.parametrize("limit", [3.0, 0.2, 4.0, 5.0])
        def test_it(estimate, limit):
            assert abs(estimate - 1) < limit
    """
    project.commit({"noisy.py": NOISY, "test_it.py": source})
    report = project.json("tune", "test_it.py", "--quick", *LENIENT[2:])
    assert (report["quick"], report["max_flake"]) == (True, 0.1)
    assert [test["verdict"] for test in report["tests"]] == ["faster"] * 4
    own = [test["confirmations"][0]["own_runs"] for test in report["tests"]]
    assert own == [8, 31, 8, 8]
    assert report["tests"][0]["changes"][0]["new"] >= 100  # as the tight case needs
    # Counted for each case, the saving would be about four times one test's time.
    assert 0 < report["seconds_saved"] < 2 * max(t["seconds"] for t in report["tests"])


def test_the_command_of_a_draft_finishes_it(project):
    """The first call's budget ends just as its search does."""
    source = """
        from descent import descend

        def test_slow():
            assert descend(steps=1500) < 0.02

        def test_broken():
            assert descend(steps=100) < 0
    """
    project.commit({"descent.py": DESCENT, "test_it.py": source})
    with mock.patch("flakyfix.tune.loop.Loop._prove", side_effect=BudgetSpent):
        first = project.json("tune", "test_it.py", *BRIEF)
    draft = first["tests"][0]["draft"]
    assert draft["finish"] in project.flakyfix("report").stdout
    second = project.json(*shlex.split(draft["finish"])[1:])
    (test,) = second["tests"]
    assert test["verdict"] == "faster"
    assert second["cost"]["reused_runs"] and second["draft_patch"] is None
    assert not (project.root / first["draft_patch"]).exists()


SLOW, BESIDE = "tests/test_fit.py::test_slow", "tests/test_fit.py::test_beside"
OWN = f"{SLOW} {BESIDE} {reports.TEST}"


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("tests other --quick -j2 --budget=1m", f"{OWN} --quick -j2"),
        ("--seed 3 --slowest 9 --shard 1/2 -- -m slow", f"{OWN} --seed 3 -- -m slow"),
        ("--durations a.xml b.xml", f"{OWN} --durations a.xml --durations b.xml"),
        ("tests/test_fit.py::test_beside[1]", f"{SLOW} {BESIDE}[1] {reports.TEST}"),
    ],
)
def test_the_finishing_command_names_what_the_patch_will_hold(
    tmp_path, monkeypatch, typed, expected
):
    monkeypatch.chdir(tmp_path)
    draft = reports.draft()
    draft = replace(draft, draft=replace(draft.draft, needed_budget=600))
    beside = TestResult(f"{BESIDE}[1]", "unconfirmed", "budget", f"See {SLOW}.")
    report = reports.tuned(draft, reports.faster(), beside, reports.flaky())
    report = with_finishing_command(report, ["tune", *typed.split()], tmp_path)
    command = shlex.split(report.tests[0].draft.finish)
    assert command == ["flakyfix", "tune", *expected.split()]


def test_the_finishing_command_of_many_tests_is_short_and_has_time(
    project, monkeypatch
):
    project.commit({"setup.cfg": "[flakyfix]\ntotal-budget = 1m\n"})
    monkeypatch.chdir(project.root)
    draft = reports.draft()
    draft = replace(draft, draft=replace(draft.draft, needed_budget=1200))
    confirmed = [reports.faster(f"t.py::test_{n}[##[]") for n in range(9)]
    report = reports.tuned(draft, *confirmed)
    output, checkout = Path("flakyfix.patch"), Checkout(project.root)
    file = patch_files.draft_beside(output)
    report = with_finishing_command(report, ["tune"], project.root, file)
    command = f"flakyfix tune --finish={file} --budget 20m --total-budget none"
    assert report.tests[0].draft.finish == command
    assert load(project.root, project.root, {"total_budget": "none"}) == Settings()

    patch_files.write_patch(checkout, output, report, reports.DIFF.encode())
    patch_files.write_draft(checkout, output, report, reports.DRAFT_DIFF.encode())
    functions = [f"t.py::test_{n}" for n in range(9)]
    assert finishing.tests_to_finish(checkout, file, output) == [SLOW, *functions]
    assert "bad-patch" in project.flakyfix("tune", "--finish", "setup.cfg").stderr
