"""Which processes count as ours."""

import os
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest
from processes import eventually

from flakyfix.git.checkout import Checkout
from flakyfix.run import scratch
from flakyfix.run.watchdog import MARK, MarkedProcesses


@contextmanager
def session_leader(env):
    command = [sys.executable, "-c", "print(flush=True); input()"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=env, start_new_session=True, **pipes) as leader:
        leader.stdout.readline()
        yield leader.pid
        leader.communicate(b"\n")


@pytest.mark.skipif(not hasattr(os, "getsid"), reason="needs sessions")
def test_a_stranger_that_reuses_a_session_number_is_not_ours(tmp_path, monkeypatch):
    marked = MarkedProcesses(str(tmp_path))
    with session_leader({**os.environ, MARK: str(tmp_path)}) as ours:
        assert [process.pid for process in marked.members()] == [ours]
    assert marked.members() == []

    true_session = os.getsid
    with session_leader(os.environ) as stranger:
        monkeypatch.setattr(
            os, "getsid", lambda pid: ours if pid == stranger else true_session(pid)
        )
        assert marked.members() == []


def test_a_process_that_psutil_fails_on_is_looked_at_again(tmp_path, monkeypatch):
    def fail(process):
        raise SystemError

    marked = MarkedProcesses(str(tmp_path))
    with session_leader({**os.environ, MARK: str(tmp_path)}) as ours:
        with monkeypatch.context() as macos:
            macos.setattr(psutil.Process, "environ", fail)
            assert marked.members() == []
        assert [process.pid for process in marked.members()] == [ours]


def test_a_child_that_shows_no_environment_is_ours(tmp_path, monkeypatch):
    shown = {os.getpid(): {MARK: str(tmp_path)}}
    with session_leader(os.environ) as child:
        shown[child] = {}
        monkeypatch.setattr(psutil, "pids", lambda: list(shown))
        monkeypatch.setattr(psutil.Process, "environ", lambda each: shown[each.pid])
        members = MarkedProcesses(str(tmp_path)).members()
    assert {process.pid for process in members} == shown.keys()


def test_a_large_folder_is_left_to_the_watchdog(project, monkeypatch):
    monkeypatch.setattr(scratch, "_MOST_FILES_AWAITED", 0)
    removed_here = []
    monkeypatch.setattr(scratch, "remove", removed_here.append)
    with scratch.scratch_folder(Checkout(project.root)) as folder:
        (folder / "file").touch()
        folder.chmod(0o500)
    eventually(lambda: not folder.exists())
    assert folder not in removed_here
