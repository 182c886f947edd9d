"""The driver's end of the pipes."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest
from processes import eventually

from flakyfix.probe.protocol import INTERRUPT_SIGNAL, Message, Timing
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


def started(folder: Path, server: str, limits: Limits) -> Probe:
    (folder / PROBE_PACKAGE).mkdir()
    (folder / PROBE_PACKAGE / "server.py").write_text(server)
    env = {**os.environ, MARK: str(folder)}
    return Probe(sys.executable, folder, folder, env, limits)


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
    probe = started(tmp_path, ANSWERS_AND_EXITS, Limits(threading.Event(), 5))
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
    limits = Limits(threading.Event(), 5)
    probe = started(tmp_path, "raise KeyboardInterrupt", limits)

    def cancel_once_it_has_ended() -> None:
        eventually(lambda: not probe.height)
        limits.cancel.set()

    threading.Thread(target=cancel_once_it_has_ended).start()
    with closing(probe), pytest.raises(Cancelled):
        probe.answer(Timing, 60)


def test_a_cancel_is_seen_although_answers_keep_coming(tmp_path: Path) -> None:
    limits = Limits(threading.Event(), 5)
    with closing(started(tmp_path, ANSWERS_AND_EXITS, limits)) as probe:
        probe.answer(object, 60)
        limits.cancel.set()
        with pytest.raises(Cancelled):
            probe.answer(Timing, 60)


DROPS_THE_INTERRUPT = f"""
import json, os, signal, sys
def say(kind):
    message = dict(pid=os.getpid(), cpu_seconds=0, kind=kind, body=None)
    print(json.dumps(message), flush=True)
def main():
    signal.signal(signal.{INTERRUPT_SIGNAL}, lambda *_: say("alive"))
    say("answer")
    open(json.loads(input())[1]["op"], "w")
"""


@pytest.mark.skipif(os.name != "posix", reason="it is interrupted by a signal")
def test_a_probe_that_drops_the_interrupt_is_told_to_exit(tmp_path: Path) -> None:
    limits = Limits(threading.Event(), 5)
    with closing(started(tmp_path, DROPS_THE_INTERRUPT, limits)) as probe:
        probe.answer(object, 60)
        limits.cancel.set()
        with pytest.raises(Cancelled):
            probe.answer(object, 60)
        assert (tmp_path / "exit").exists()


def test_a_parent_ignores_a_request_that_its_child_left_unread() -> None:
    program = (
        "from flakyfix.probe.listener import Listener\n"
        "from types import SimpleNamespace\n"
        "listener = Listener(SimpleNamespace())\n"
        "listener.reply(listener.next_work())"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as parent:
        requests = [parent.pid + 1, {"op": "run"}], [parent.pid, {"op": "time"}]
        reply, _ = parent.communicate("".join(f"{json.dumps(r)}\n" for r in requests))
    assert json.loads(reply)["body"] == {"op": "time"}


LEAVES_A_WORKER = """
import json, os, subprocess, sys
WORK = '''
import time
while time.process_time() < 0.3: pass
print(flush=True)
time.sleep(60)
'''
def main():
    worker = subprocess.Popen([sys.executable, "-c", WORK], stdout=subprocess.PIPE)
    worker.stdout.readline()
    message = dict(pid=os.getpid(), cpu_seconds=0, kind="answer", body=None)
    print(json.dumps(message), flush=True)
    input()
"""


def test_the_cpu_time_of_a_worker_that_is_left_over_counts_once(tmp_path: Path) -> None:
    limits = Limits(threading.Event(), 5)
    with closing(started(tmp_path, LEAVES_A_WORKER, limits)) as probe:
        probe.answer(object, 60)
        probe.kill_strays(())
        counted = probe.cpu_seconds
        probe.kill_strays(())  # nothing has reaped the worker yet
    assert counted > 0.25
    assert probe.cpu_seconds == counted
