"""Our own death, a second call at the same time, and a full disk."""

import json
import os
import signal
import subprocess

import psutil
import pytest
from harness import NOISY, NOISY_TEST, InProcess, state_of
from processes import eventually, is_running

MEASURE = ("measure", "test_it.py", "--runs", "30")
RUNS_BEFORE_STALL = 15


def _default_interrupt():
    """A shell passes "ignore" on to what it starts in the background."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_the_next_call_continues(project, tmp_path, how):
    runs, go_on = tmp_path / "runs", tmp_path / "go on"
    stalling = f"""
        import os, time
        def test_it(tmp_path):
            with open({str(runs)!r}, "a") as file:
                print(tmp_path, file=file)
            with open({str(runs)!r}) as file:
                is_late = len(file.readlines()) > {RUNS_BEFORE_STALL}
            if is_late and not os.path.exists({str(go_on)!r}):
                time.sleep(600)
    """
    runs.touch()
    before = state_of(project.commit({"test_it.py": stalling}))
    call = subprocess.Popen(
        project.command(*MEASURE),
        cwd=project.root,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=_default_interrupt,
    )
    eventually(lambda: runs.read_text().count("\n") > RUNS_BEFORE_STALL)
    children = psutil.Process(call.pid).children(recursive=True)
    call.send_signal(how)
    _, said = call.communicate(timeout=60)
    if how == signal.SIGINT:
        assert call.returncode == 130
        assert "repeat the command to continue" in said
        assert state_of(project) == before
    eventually(lambda: not any(map(is_running, children)))

    go_on.touch()
    report = InProcess(project.root).json(*MEASURE)
    (result,) = report["tests"]
    assert (result["runs"], result["failures"]) == (30, 0)
    assert report["cost"]["runs"]["baseline"] <= 20
    assert state_of(project) == before
    assert not any(map(os.path.exists, runs.read_text().splitlines()))


def test_two_calls_at_once(project):
    flaky = NOISY_TEST.replace("12_000", "30")
    before = state_of(project.commit({"noisy.py": NOISY, "test_it.py": flaky}))
    command = project.command(*MEASURE, "--json")
    calls = [
        subprocess.Popen(command, cwd=project.root, stdout=subprocess.PIPE)
        for _ in range(2)
    ]
    first, second = (json.loads(call.communicate()[0])["tests"][0] for call in calls)
    assert first["replays"] == second["replays"] != []
    assert state_of(project) == before


def test_a_full_disk_is_an_error_and_no_verdict(project):
    resource = pytest.importorskip("resource")
    before = state_of(project.commit({"noisy.py": NOISY, "test_it.py": NOISY_TEST}))
    done = subprocess.run(
        project.command(*MEASURE, "--json"),
        cwd=project.root,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert "disk space" in done.stderr
    assert state_of(project) == before
