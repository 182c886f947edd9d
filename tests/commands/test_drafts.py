"""Drafts, --quick and shared set-up, end to end."""

import json
import shlex
import signal
import subprocess

import pytest
from harness import LENIENT, NOISY, NOISY_TEST, InProcess
from processes import eventually


@pytest.fixture
def project(tmp_path):
    return InProcess.create(tmp_path / "project")


def test_ctrl_c_leaves_a_draft_whose_command_goes_on(project, tmp_path):
    log = tmp_path / "runs"
    counting = f"def pytest_runtest_call():\n    open({str(log)!r}, 'a').write('.')\n"
    project.commit(
        {"noisy.py": NOISY, "test_it.py": NOISY_TEST, "conftest.py": counting}
    )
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
    assert draft["runs"] >= 29 and draft["flake_bound"] < 0.11
    assert "confirmation" in draft["missing"]
    assert shlex.split(draft["finish"])[:3] == ["flakyfix", "tune", "--budget"]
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
    counts = report["tests"][0]["confirmations"]
    assert [count["own_runs"] for count in counts] == [8, 31, 8, 8]
    assert report["tests"][0]["changes"][0]["new"] >= 100  # as the tight case needs
    # Counted for each case, the saving would be about four times one test's time.
    assert 0 < report["seconds_saved"] < 2 * max(t["seconds"] for t in report["tests"])
