"""Our end of one probe: requests and replies, under limits on time and memory."""

import json
import math
import queue
import signal
import subprocess
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import cast

import psutil

from flakyfix.core.children import OUT_OF_REACH_OF_CTRL_C
from flakyfix.probe import clock
from flakyfix.probe.protocol import INTERRUPT_SIGNAL, Message, Request
from flakyfix.run.jobs import Cancelled, T
from flakyfix.run.pipes import OutputTail, read_messages
from flakyfix.run.watchdog import MARK, MarkedProcesses

PROBE_PACKAGE = "_flakyfix_probe"
_PROGRAM = f"from {PROBE_PACKAGE}.server import main; main()"
# A clean-up gets this long, which covers the 10 s that `docker stop` waits.
CLEAN_UP_SECONDS = 15.0
# An interrupted process that says nothing for this long is stuck in compiled code.
_INTERRUPT_SECONDS = 1.0
_POLL_SECONDS = 0.1  # between looks at the limits; an answer is seen at once
_FORK_SECONDS = 60.0  # it takes milliseconds, unless the machine is swapping
# How long to wait for a dead probe's last messages. The pipe closes at once, unless
# some process that we cannot find holds it open.
_DRAIN_SECONDS = 5.0
# How Ctrl-C ends a process on POSIX and on Windows, if it gets there after all.
_CTRL_C_CODES = (-signal.SIGINT, 0xC000013A)
_CANCEL_SECONDS = 3.0  # ample for us to act on the same Ctrl-C
_IDLE_SHARE = 0.1  # a run that used less CPU than this share of its limit was stuck


class Cause(Enum):
    EXIT = auto()
    TIME = auto()
    MEMORY = auto()


@dataclass
class Ended(Exception):
    """The newest process ended without an answer."""

    cause: Cause
    exit_code: int = 0  # negative for a signal
    stuck: bool = False  # it timed out while using almost no CPU


@dataclass
class Limits:
    """One worker's limits. It changes them from job to job, while a probe lives on."""

    cancel: threading.Event
    clean_up_seconds: float
    memory_bytes: float = math.inf


class Probe:
    """A stack of forked processes, of which the newest one takes requests."""

    def __init__(
        self, python: str, layout: Path, cwd: Path, env: dict[str, str], limits: Limits
    ) -> None:
        self._limits = limits
        self._marked = MarkedProcesses(env[MARK])
        self._process = subprocess.Popen(
            [python, "-c", _PROGRAM, str(layout)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=cwd,
            env=env,
            **OUT_OF_REACH_OF_CTRL_C,
        )
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._requests = self._process.stdin
        self._messages = read_messages(self._process.stdout)
        self.output = OutputTail(self._process.stderr)
        # By process on the stack, oldest first.
        self._cpu_seconds = {self._process.pid: 0.0}
        # By process, as one that was killed stays listed until the system reaps it.
        self._cpu_of_strays: dict[psutil.Process, float] = {}
        self._started = False
        self._ended = False

    @property
    def cpu_seconds(self) -> float:
        return sum(self._cpu_seconds.values()) + sum(self._cpu_of_strays.values())

    @property
    def height(self) -> int:
        """How many processes are on the stack."""
        return 0 if self._ended else len(self._cpu_seconds)

    def threads(self) -> int:
        """How many threads the newest process has."""
        with suppress(psutil.Error):
            return psutil.Process(self._newest).num_threads()
        return 0

    def pids(self) -> frozenset[int]:
        """The stack, and all that it has started."""
        return frozenset(process.pid for process in self._marked.members())

    def ask(self, request: Request, reply_type: type[T], limit: float) -> T:
        """Raises `Ended` or `Cancelled`, and then the newest process is gone."""
        if not self._started:
            self.answer(object, limit)
        self.output.clear()
        self._send(request)
        return self.answer(reply_type, limit)

    def answer(self, reply_type: type[T], limit: float) -> T:
        """Wait for the next reply to the last request."""
        deadline = self._now() + limit
        while True:
            # Many quick tests answer without a pause, so this cannot wait for silence.
            if self._limits.cancel.is_set():
                self._interrupt_newest()
                raise Cancelled
            try:
                message = self._receive(_POLL_SECONDS)
            except Ended as ended:
                was_ctrl_c = ended.exit_code in _CTRL_C_CODES
                if self._limits.cancel.wait(_CANCEL_SECONDS if was_ctrl_c else 0):
                    raise Cancelled from None
                raise
            if message is None:
                self._enforce_limits(deadline, limit)
            elif message["kind"] == "answer":
                return cast(T, message["body"])

    def fork(self) -> None:
        # Meanwhile it is not known which process is the newest, so none is stopped.
        self._send({"op": "fork"})
        if self._receive(_FORK_SECONDS) is None:
            self._kill_all()
            raise Ended(Cause.TIME, stuck=True)

    def end_newest(self) -> None:
        """Let the newest process clean up and end. It is killed if that hangs."""
        self._send({"op": "exit"})
        self._await_exit(self._limits.clean_up_seconds)

    def kill_strays(self, sparing: Iterable[int]) -> None:
        """No process of ours waits for them, as for a pool's idle workers."""
        spared = [self._process.pid, *self._cpu_seconds, *sparing]
        for stray in self._marked.members(spared):
            with suppress(psutil.Error):
                self._cpu_of_strays[stray] = sum(stray.cpu_times()[:4])
        self._marked.kill(spared)

    def close(self) -> None:
        try:
            while self.height:
                self.end_newest()
        finally:
            self._kill_all()
            with suppress(OSError):
                self._requests.close()

    @property
    def _newest(self) -> int:
        return next(reversed(self._cpu_seconds))

    def _now(self) -> float:
        """A clock that stands still while the newest process waits for a core."""
        if not self._cpu_seconds:
            return time.monotonic()
        return time.monotonic() - clock.waited(self._newest)

    def _send(self, request: Request) -> None:
        with suppress(OSError):  # a dead probe shows when we wait for its answer
            self._requests.write(json.dumps([self._newest, request]).encode() + b"\n")
            self._requests.flush()

    def _receive(self, timeout: float) -> Message | None:
        """The next message, if one comes in time. Raises `Ended` for an exit."""
        try:
            message = self._messages.get(timeout=timeout)
        except queue.Empty:
            if self._process.poll() is None:
                return None
            message = self._message_after_exit()
        if message is None:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_DRAIN_SECONDS)  # for the true exit code
            self._kill_all()
            raise Ended(Cause.EXIT, self._process.returncode)

        pid = message["pid"]
        if not self._started:  # on Windows, our own child is only a launcher
            self._started = True
            self._cpu_seconds.clear()
        if message["kind"] == "child-exit":
            while self._newest != pid:
                self._cpu_seconds.popitem()  # its time is now part of its parent's
        self._cpu_seconds[pid] = message["cpu_seconds"]
        if message["kind"] == "child-exit":
            raise Ended(Cause.EXIT, cast(int, message["body"]))
        return message

    def _message_after_exit(self) -> Message | None:
        """A probe that answered and exited may have left its answer in the pipe."""
        if self._ended:
            return None
        self._marked.kill()  # its children would keep the pipe open
        with suppress(queue.Empty):
            return self._messages.get(timeout=_DRAIN_SECONDS)
        return None

    def _enforce_limits(self, deadline: float, limit: float) -> None:
        if self._now() > deadline:
            stuck = self._count_unreported_cpu() < _IDLE_SHARE * limit
            self._interrupt_newest()
            raise Ended(Cause.TIME, stuck=stuck)
        if self._memory_bytes() > self._limits.memory_bytes:
            self._kill_newest()
            raise Ended(Cause.MEMORY)

    def _interrupt_newest(self) -> None:
        """Stop the newest process as Ctrl-C would, so that its fixtures are freed."""
        if not hasattr(signal, INTERRUPT_SIGNAL):
            self._kill_newest()
            return
        with suppress(psutil.Error):
            psutil.Process(self._newest).send_signal(getattr(signal, INTERRUPT_SIGNAL))
        with suppress(Ended):
            deadline = self._now() + _INTERRUPT_SECONDS
            while self._receive(_POLL_SECONDS) is None:
                if self._now() > deadline:
                    self._kill_newest()
                    return
            # Python drops an interrupt that lands in a finaliser, and the process
            # would then wait for its next request.
            self.end_newest()

    def _await_exit(self, limit: float) -> None:
        if not self._exits_within(limit):
            # A clean-up that hangs once will hang again, and would slow every run.
            self._limits.clean_up_seconds = min(limit, _INTERRUPT_SECONDS)
            self._kill_newest()

    def _kill_newest(self) -> None:
        self._count_unreported_cpu()
        with suppress(psutil.Error):
            psutil.Process(self._newest).kill()
        if not self._exits_within(_FORK_SECONDS):
            self._kill_all()

    def _exits_within(self, limit: float) -> bool:
        deadline = time.monotonic() + limit
        try:
            while time.monotonic() < deadline:
                self._receive(_POLL_SECONDS)  # an answer that comes now is too late
        except Ended:
            return True
        return False

    def _kill_all(self) -> None:
        if not self._ended:
            self.kill_strays(())
        self._ended = True
        self._marked.kill()
        self._process.kill()
        self._process.wait()

    def _count_unreported_cpu(self) -> float:
        """Add and return what the newest process has used since its last message."""
        with suppress(psutil.Error):
            total: float = sum(psutil.Process(self._newest).cpu_times()[:4])
            unreported = total - self._cpu_seconds[self._newest]
            self._cpu_seconds[self._newest] = total
            return unreported
        return 0.0

    def _memory_bytes(self) -> int:
        # The warm parents' pages show in the newest process as well.
        parents = list(self._cpu_seconds)[:-1]
        total = 0
        for process in self._marked.members(leaving_out=parents):
            with suppress(psutil.Error):
                total += process.memory_info().rss
        return total
