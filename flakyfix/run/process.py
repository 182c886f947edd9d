"""Our end of one probe: requests and replies, under limits on time and memory."""

import json
import queue
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import psutil

from flakyfix.run.watchdog import MARK, Family

PROBE_PACKAGE = "_flakyfix_probe"
TAIL_BYTES = 4096
_POLL = 0.1
_PROMPT = 60  # seconds for what takes milliseconds


class Cancelled(Exception):
    pass


@dataclass
class Ended(Exception):
    """The listening process ended without an answer."""

    cause: str  # "exit", "time" or "memory"
    code: int | None = None
    idle: bool = False  # it used almost no CPU: it was stuck, not slow


class Probe:
    def __init__(
        self,
        python: str,
        layout: Path,
        cwd: Path,
        env: dict[str, str],
        cancel: threading.Event,
    ) -> None:
        self.cancel = cancel
        self.memory_limit = float("inf")
        self._family = Family(env[MARK])
        self._replies: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self._tail: deque[bytes] = deque(maxlen=16)
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            [
                python,
                "-c",
                f"from {PROBE_PACKAGE}.server import main; main()",
                str(layout),
            ],
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            cwd=cwd,
            env=env,
            start_new_session=True,  # Ctrl-C is ours to handle; ignored on Windows
        )
        self._cpu = {self._process.pid: 0.0}  # by process on the stack, oldest first
        self._starting = True
        threading.Thread(
            target=self._read_replies, args=[self._process.stdout], daemon=True
        ).start()
        self._drain = threading.Thread(
            target=self._read_output, args=[self._process.stderr], daemon=True
        )
        self._drain.start()

    @property
    def cpu_seconds(self) -> float:
        return sum(self._cpu.values())

    @property
    def depth(self) -> int:
        """How many forked processes are on the stack; -1 once the first process has ended."""
        return len(self._cpu) - 1 if self._process.poll() is None else -1

    def threads(self) -> int:
        with suppress(psutil.Error):
            return psutil.Process(list(self._cpu)[-1]).num_threads()
        return 0

    def output(self) -> str:
        self._drain.join(0.05)
        return b"".join(list(self._tail))[-TAIL_BYTES:].decode(errors="replace").strip()

    def ask(self, op: str, limit: float, **fields: object) -> dict[str, Any]:
        if self._starting:
            self._starting = False
            self._cpu = {
                self.answer(limit)["pid"]: 0.0
            }  # on Windows a launcher stands before the interpreter
        self._tail.clear()
        assert self._process.stdin
        with suppress(OSError):  # a dead probe shows in the answer
            self._process.stdin.write(json.dumps({"op": op, **fields}).encode() + b"\n")
            self._process.stdin.flush()
        return self.answer(limit)

    def answer(self, limit: float) -> dict[str, Any]:
        deadline, listener = time.monotonic() + limit, list(self._cpu)[-1]
        while True:
            with suppress(queue.Empty):
                return self._take(self._replies.get(timeout=_POLL))
            if (
                self._process.poll() is not None and self._replies.empty()
            ):  # its children hold the pipe open
                self._take(None)
            if self.cancel.is_set():
                self._stop(listener)
                raise Cancelled
            if time.monotonic() > deadline:
                raise Ended("time", idle=self._stop(listener) < limit / 10)
            if self._memory() > self.memory_limit:
                self._stop(listener)
                raise Ended("memory")

    def push(self) -> None:
        with self._uninterrupted():
            self.ask("fork", _PROMPT)

    def pop(self, leaving: bool = False) -> None:
        """End the newest forked process; `leaving` says that it is ending by itself."""
        self._await_exit(None if leaving else "exit")

    def end_strays(self) -> None:
        self._family.kill(sparing=[self._process.pid, *self._cpu])

    def close(self) -> None:
        self._family.kill()
        self._process.kill()
        self._process.wait()
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()

    def _await_exit(self, op: str | None) -> None:
        with self._uninterrupted(), suppress(Ended):
            if op:
                self.ask(op, _PROMPT)
            while True:
                self.answer(_PROMPT)  # one that crossed with a kill may come first

    @contextmanager
    def _uninterrupted(self) -> Iterator[None]:
        """While a process comes or goes, it is not known which one listens, so none may be killed."""
        saved = self.cancel, self.memory_limit
        self.cancel, self.memory_limit = threading.Event(), float("inf")
        try:
            yield
        finally:
            self.cancel, self.memory_limit = saved

    def _take(self, reply: dict[str, Any] | None) -> dict[str, Any]:
        if reply is None:
            self._family.kill(sparing=[self._process.pid])
            raise Ended("exit", self._process.wait())
        if "exited" in reply:
            while list(self._cpu)[-1] != reply["pid"]:
                self._cpu.popitem()  # its time is now in its parent's
        self._cpu[reply["pid"]] = reply["cpu"]
        if "exited" in reply:
            raise Ended("exit", reply["exited"])
        return reply

    def _stop(self, pid: int) -> float:
        """Kill the listener, and return the CPU time that it used since it last spoke."""
        used = 0.0
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            used = sum(process.cpu_times()[:4]) - self._cpu[pid]
            self._cpu[pid] += used
            process.kill()
        self._await_exit(None)
        return used

    def _memory(self) -> int:
        total = 0
        for process in self._family.members(leaving_out=list(self._cpu)[:-1]):
            with suppress(psutil.Error):
                total += process.memory_info().rss
        return total

    def _read_replies(self, stream: IO[bytes]) -> None:
        with stream:
            for line in stream:
                with suppress(
                    ValueError
                ):  # printed by a sitecustomize before the probe took over
                    self._replies.put(json.loads(line[line.index(b'{"pid"') :]))
        self._replies.put(None)

    def _read_output(self, stream: Any) -> None:
        with stream:
            while chunk := stream.read1(65536):
                self._tail.append(chunk)
