"""The driver's end of the pipes."""

import json
import os
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest
from processes import eventually

from flakyfix.probe.protocol import Message, Timing
from flakyfix.run import pipes
from flakyfix.run.jobs import Cancelled
from flakyfix.run.process import PROBE_PACKAGE, Limits, Probe
from flakyfix.run.watchdog import MARK

ANSWERS_AND_EXITS = """
import json, os
def main():
    for body in (None, {"seconds": 7}):
        message = dict(pid=os.getpid(), cpu_seconds=0, kind="answer", body=body)
        print(json.dumps(message))
"""


@pytest.fixture
def slow_reader(monkeypatch: pytest.MonkeyPatch) -> None:
    """The thread that reads the pipe falls behind, as on a busy machine."""
    parse = pipes.parse_message

    def parse_slowly(line: bytes) -> Message | None:
        time.sleep(0.4)
        return parse(line)

    monkeypatch.setattr(pipes, "parse_message", parse_slowly)


@pytest.mark.usefixtures("slow_reader")
def test_an_answer_counts_although_the_probe_has_exited(tmp_path: Path) -> None:
    (tmp_path / PROBE_PACKAGE).mkdir()
    (tmp_path / PROBE_PACKAGE / "server.py").write_text(ANSWERS_AND_EXITS)
    env = {**os.environ, MARK: str(tmp_path)}
    probe = Probe(sys.executable, tmp_path, tmp_path, env, Limits(threading.Event(), 5))
    try:
        assert probe.ask({"op": "time", "indices": [0]}, Timing, 60) == {"seconds": 7}
    finally:
        probe.close()


def test_lone_surrogates_are_spelled_out_and_real_characters_stay() -> None:
    body = {"key \udce9": ["caf\udce9", "café \U0001f600", 1.5]}
    message = pipes.parse_message(json.dumps({"pid": 1, "body": body}).encode())
    assert message is not None
    assert message["body"] == {"key \\udce9": ["caf\\udce9", "café \U0001f600", 1.5]}


@pytest.mark.parametrize("line", [b"\n", b"42\n", b"hello\n", b'{"pid": 1, "bo\n'])
def test_stray_lines_are_no_messages(line: bytes) -> None:
    assert pipes.parse_message(line) is None


@pytest.mark.skipif(os.name != "posix", reason="it ends by a signal")
def test_a_run_that_ctrl_c_ended_is_cancelled_and_no_failure(tmp_path: Path) -> None:
    (tmp_path / PROBE_PACKAGE).mkdir()
    (tmp_path / PROBE_PACKAGE / "server.py").write_text("raise KeyboardInterrupt")
    env = {**os.environ, MARK: str(tmp_path)}
    limits = Limits(threading.Event(), 5)
    probe = Probe(sys.executable, tmp_path, tmp_path, env, limits)

    def cancel_once_it_has_ended() -> None:
        eventually(lambda: not probe.height)
        limits.cancel.set()

    threading.Thread(target=cancel_once_it_has_ended).start()
    with closing(probe), pytest.raises(Cancelled):
        probe.answer(Timing, 60)
