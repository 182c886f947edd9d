"""Our own death, and a store in trouble."""

import json
import signal
import sqlite3
import subprocess

import psutil
import pytest
from harness import NOISY, NOISY_TEST, bench, state_of
from processes import eventually, is_running

from flakyfix.core.errors import Refusal, UserError
from flakyfix.core.subject import Request
from flakyfix.core.trials import Outcome
from flakyfix.store.database import Store

MEASURE = ("measure", "test_it.py", "--runs", "30", "--json")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_the_next_call_continues(project, tmp_path, how):
    runs, go_on = tmp_path / "runs", tmp_path / "go on"
    stalling = f"""
        import os, time
        def test_it():
            print(file=open({str(runs)!r}, "a"))
            if os.path.getsize({str(runs)!r}) > 15 and not os.path.exists({str(go_on)!r}):
                time.sleep(600)
    """
    before = state_of(project.commit({"test_it.py": stalling}))
    call = subprocess.Popen(
        project.command(*MEASURE),
        cwd=project.root,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # a background shell passes on "ignore"
    )
    eventually(lambda: runs.exists() and runs.stat().st_size > 15)
    children = psutil.Process(call.pid).children(recursive=True)
    call.send_signal(how)
    said = call.communicate(timeout=60)[1]
    if how == signal.SIGINT:
        assert (call.returncode, "repeat the command to continue" in said) == (
            130,
            True,
        )
        assert state_of(project) == before
    eventually(lambda: not any(map(is_running, children)))
    go_on.touch()
    report = project.json(*MEASURE[:-1])
    assert (report["tests"][0]["runs"], report["tests"][0]["failures"]) == (30, 0)
    assert report["cost"]["runs"]["baseline"] <= 20
    assert state_of(project) == before


def test_two_calls_at_once(project):
    before = state_of(
        project.commit(
            {"noisy.py": NOISY, "test_it.py": NOISY_TEST.replace("12_000", "30")}
        )
    )
    calls = [
        subprocess.Popen(
            project.command(*MEASURE), cwd=project.root, stdout=subprocess.PIPE
        )
        for _ in range(2)
    ]
    first, second = (json.loads(call.communicate()[0])["tests"][0] for call in calls)
    assert first["replays"] == second["replays"] != []
    assert state_of(project) == before


def test_a_full_disk_is_an_error_and_no_verdict(project):
    resource = pytest.importorskip("resource")
    before = state_of(project.commit({"noisy.py": NOISY, "test_it.py": NOISY_TEST}))
    done = subprocess.run(
        project.command(*MEASURE),
        cwd=project.root,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
    )
    assert (done.returncode, done.stdout, "disk space" in done.stderr) == (
        2,
        "",
        True,
    ), done.stderr
    assert state_of(project) == before


def test_a_recorded_failure_cannot_be_washed_out(project, tmp_path):
    flag = tmp_path / "fail now"
    source = f"""
        import os, random
        def test_it():
            n_steps = 100
            assert [random.random() for _ in range(n_steps)] and not os.path.exists({str(flag)!r})
    """
    project.commit({"test_it.py": source})
    with bench(project) as opened:
        values = {opened.knob("n_steps"): 50}
        subject = opened.baseline("test_it").subject
        flag.touch()
        assert not subject.run([Request(values, "confirm", 7)])[0].passed
        flag.unlink()
    with bench(project, seed=1) as opened, pytest.raises(Refusal, match="on record"):
        opened.lab.judge().hear(
            [opened.lab.defendant(opened.cases["test_it"], values, list(values))], False
        )


def test_stored_runs_hold_only_for_the_same_source_and_environment(
    project, monkeypatch
):
    project.commit(
        {
            "test_it.py": "import os\ndef test_it(): os.getenv('UNLOCK_SEED')",
            "data.txt": "a",
        }
    )

    def key(**settings):
        with bench(project, **settings) as opened:
            return opened.runner.identity.key()

    first = key()
    project.write(
        {"result.json": '{"schema": 1, "tool": "flakyfix"}', "report.log": "x"}
    )
    monkeypatch.setenv("UNRELATED", "1")
    keys = [key(), key(pytest_args=("-x",))]
    monkeypatch.setenv("UNLOCK_SEED", "1")
    keys.append(key())
    project.write({"data.txt": "b"})
    assert keys[0] == first and len({*keys, key()}) == 4


def test_attempts_are_numbered_across_calls(tmp_path):
    assert [Store(tmp_path, print).attempt("test", subject) for subject in "abac"] == [
        0,
        1,
        0,
        2,
    ]


def test_a_damaged_store_is_set_aside(tmp_path):
    store, said = Store(tmp_path, print), []
    store.record("subject", 1, "probed", Outcome("passed", 1.5), False)
    assert store.outcome("subject", 1, "probed") == Outcome("passed", 1.5)
    store.close()
    (tmp_path / "store.sqlite").write_bytes(b"garbage" * 1000)
    assert Store(tmp_path, said.append).outcome("subject", 1, "probed") is None
    assert "damaged" in said[0] and (tmp_path / "store.damaged").exists()


def test_a_newer_store_is_left_alone(tmp_path):
    sqlite3.connect(tmp_path / "store.sqlite").executescript(
        "PRAGMA user_version = 99"
    ).connection.close()
    with pytest.raises(UserError, match="store-too-new"):
        Store(tmp_path, print).recall("anything")
