"""Which processes count as ours."""

import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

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
