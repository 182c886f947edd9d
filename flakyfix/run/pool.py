"""The workers of one machine."""

import shutil
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from flakyfix.run.environment import visible_gpus
from flakyfix.run.jobs import Executor, Layout, T
from flakyfix.run.process import PROBE_PACKAGE
from flakyfix.run.scratch import start_watchdog
from flakyfix.run.snapshot import Snapshot
from flakyfix.run.stack import Machine
from flakyfix.run.tree import Tree
from flakyfix.run.watchdog import MarkedProcesses
from flakyfix.run.worker import Worker

PROBE_SOURCE = Path(__file__).parent.parent / "probe"
_MEMORY_SHARE = 0.8  # of what is free; the rest is for us and the user's programs


class Pool:
    """A `Backend` that lends its workers to the threads that call it."""

    backlog = 0

    def __init__(
        self,
        scratch: Path,
        snapshot: Snapshot,
        layout: Layout,
        python: str,
        width: int,
        make_folder: Callable[[Path], None] = Path.mkdir,
        host: str = "",
    ) -> None:
        self.width = width
        self._scratch = scratch
        self._snapshot = snapshot
        self._layout = layout
        self._python = python
        self._make_folder = make_folder
        self._host = host
        self._memory = _MEMORY_SHARE * psutil.virtual_memory().available
        self._gpus = visible_gpus()

        self._shared = scratch / "shared"
        # `copytree` would go on after a full disk, and list every file in its error.
        for file in PROBE_SOURCE.rglob("*.py"):
            copy = self._shared / PROBE_PACKAGE / file.relative_to(PROBE_SOURCE)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        (self._shared / "bytecode").mkdir()

        self._workers: dict[int, Worker] = {}  # each is made when it is first needed
        # By slot, the test file that it last ran. The latest to be freed comes last.
        self._free = dict.fromkeys(reversed(range(width)), "")
        self._freed = threading.Condition()
        self._watchdog = start_watchdog(scratch)

    def use(
        self, work: Callable[[Executor], T], cancel: threading.Event, path: str = ""
    ) -> T:
        with self._freed:
            self._freed.wait_for(lambda: self._free)
            warm = [slot for slot, last in self._free.items() if path and last == path]
            slot = (warm or list(self._free))[-1]
            earlier = self._free.pop(slot)
        try:
            if slot not in self._workers:
                self._workers[slot] = self._make_worker(slot)
            worker = self._workers[slot]
            worker.stop_on(cancel)
            return work(worker)
        finally:
            with self._freed:
                self._free[slot] = path or earlier
                self._freed.notify()

    def close(self) -> None:
        """Let the warm processes of free workers clean up, then kill what is left."""
        free = filter(None, map(self._workers.get, self._free.copy()))
        threads = ThreadPoolExecutor(self.width)
        try:
            list(threads.map(Worker.close, free))
        finally:
            MarkedProcesses(self._scratch.name).kill()
            threads.shutdown()
            self._watchdog.kill()
            self._watchdog.communicate()

    def _make_worker(self, slot: int) -> Worker:
        name = f"{self._scratch.name}-{slot}"
        self._make_folder(self._scratch / name)
        tree = Tree(self._snapshot, self._scratch / name, self._scratch / f"t{slot}")
        gpu = self._gpus[slot % len(self._gpus)] if len(self._gpus) > 1 else None
        machine = Machine(
            python=self._python,
            shared=self._shared,
            slot=slot,
            mark=f"{name}.",  # the dot keeps slot 1 from matching slot 10
            gpu=gpu,
            host=self._host,
            memory=self._memory,
            workers=self.width,
        )
        return Worker(machine, self._layout, tree)
