"""The workers of one machine."""

import queue
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path

import psutil

from flakyfix.run import watchdog
from flakyfix.run.environment import visible_gpus
from flakyfix.run.jobs import Layout, T
from flakyfix.run.process import PROBE_PACKAGE
from flakyfix.run.snapshot import Snapshot
from flakyfix.run.tree import Tree
from flakyfix.run.worker import Place, Worker

PROBE_SOURCE = Path(__file__).parent.parent / "probe"


class Pool:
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
        self._scratch, self._snapshot, self._layout, self._python = (
            scratch,
            snapshot,
            layout,
            python,
        )
        self._make_folder, self._host = make_folder, host
        self._memory = 0.8 * psutil.virtual_memory().available
        self._gpus = visible_gpus()
        self._shared = scratch / "shared"
        shutil.copytree(
            PROBE_SOURCE,
            self._shared / PROBE_PACKAGE,
            ignore=shutil.ignore_patterns("__pycache__"),
        )
        (self._shared / "bytecode").mkdir()
        # A slot's worker is made when it is first needed, and the warmest is taken first.
        self._idle: queue.LifoQueue[Worker | int] = queue.LifoQueue()
        for slot in reversed(range(width)):
            self._idle.put(slot)
        self._watchdog = subprocess.Popen(
            [sys.executable, "-P", watchdog.__file__, scratch.name, str(scratch)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=scratch.parent,
            start_new_session=True,
        )

    def use(self, task: Callable[[Worker], T], cancel: threading.Event) -> T:
        worker = self._idle.get()
        try:
            if isinstance(worker, int):
                worker = self._hire(worker)
            worker.cancel = cancel
            return task(worker)
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        watchdog.Family(self._scratch.name).kill()
        self._watchdog.kill()
        self._watchdog.communicate()

    def _hire(self, slot: int) -> Worker:
        name = f"{self._scratch.name}-{slot}"
        self._make_folder(self._scratch / name)
        tree = Tree(self._snapshot, self._scratch / name, self._scratch / f"t{slot}")
        gpu = self._gpus[slot % len(self._gpus)] if len(self._gpus) > 1 else None
        place = Place(
            self._python,
            self._shared,
            f"{name}.",
            gpu,
            self._host,
            self._memory,
            self.width,
        )
        return Worker(place, self._layout, tree)
