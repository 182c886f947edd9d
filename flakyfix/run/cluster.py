"""Sends runs to dask.distributed workers, which share no disk with us."""

import io
import os
import sys
import tarfile
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker, WorkerPlugin, get_worker
from tornado.ioloop import PeriodicCallback

from flakyfix import __version__
from flakyfix.core.errors import UserError
from flakyfix.run.interpreter import Interpreter
from flakyfix.run.jobs import Layout, T
from flakyfix.run.pool import Pool
from flakyfix.run.process import Cancelled
from flakyfix.run.scratch import new_name
from flakyfix.run.snapshot import Snapshot
from flakyfix.run.tree import remove
from flakyfix.run.worker import Worker

CONNECT_SECONDS = 10
NO_WORKER_SECONDS = 60
IDLE_SECONDS = 120  # after which a worker frees its processes and files, in case the client was killed
_TOOLING = {"pip", "setuptools", "wheel", "uv", "flakyfix"}


class Shipment(WorkerPlugin):
    """The snapshot. Dask hands a plugin once to each worker, also to one that joins later."""

    def __init__(
        self, snapshot: Snapshot, layout: Layout, interpreter: Interpreter
    ) -> None:
        self.name = new_name()
        self._snapshot, self._layout, self._wanted, self._version = (
            snapshot,
            layout,
            interpreter,
            __version__,
        )
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
            for path in snapshot.digests:
                archive.add(snapshot.folder / path, path, filter=_no_outside_links)
        self._archive = buffer.getvalue()

    def setup(self, worker: Any) -> None:
        self._worker = worker
        self._lock = threading.Lock()
        self._pool: Pool | None = None
        self._cancels: dict[str, threading.Event] = {}
        self._last_used = time.monotonic()
        self._timer = PeriodicCallback(self._free_if_idle, 10_000)
        self._timer.start()

    def teardown(self, worker: Any) -> None:
        self._timer.stop()
        for cancel in list(self._cancels.values()):
            cancel.set()
        self._free()

    def use(self, task: Callable[[Worker], T], key: str) -> T:
        cancel = self._cancels[key] = threading.Event()
        try:
            return self._open().use(task, cancel)
        finally:
            self._last_used = time.monotonic()
            del self._cancels[key]

    def cancel(self, key: str) -> None:
        self._cancels.get(key, threading.Event()).set()

    def _open(self) -> Pool:
        with self._lock:
            if self._pool is None:
                python = self._matching_python()
                self._scratch = Path(tempfile.gettempdir()).resolve() / new_name()
                self._scratch.mkdir(mode=0o700)
                folder = self._scratch / "snapshot"
                with tarfile.open(fileobj=io.BytesIO(self._archive)) as archive:
                    archive.extractall(folder, filter="data")
                digests = {
                    path: d
                    for path, d in self._snapshot.digests.items()
                    if os.path.lexists(folder / path)
                }
                snapshot = replace(self._snapshot, folder=folder, digests=digests)
                threads, host = self._worker.state.nthreads, self._worker.address
                self._pool = Pool(
                    self._scratch, snapshot, self._layout, python, threads, host=host
                )
            return self._pool

    def _matching_python(self) -> str:
        wanted = self._wanted
        usual = (
            wanted.executable if os.path.exists(wanted.executable) else sys.executable
        )
        found = Interpreter.describe(os.environ.get("FLAKYFIX_PYTHON", usual))
        here, there = (
            {"python": i.version.rpartition(".")[0], **i.packages}
            for i in (wanted, found)
        )
        here["flakyfix"], there["flakyfix"] = self._version, __version__
        compared = sorted((here.keys() | there.keys()) - _TOOLING | {"flakyfix"})
        differing = [
            f"{n} {there.get(n, 'missing')} (here {here.get(n, 'missing')})"
            for n in compared
        ]
        differing = [
            text
            for name, text in zip(compared, differing, strict=True)
            if here.get(name) != there.get(name)
        ]
        if differing:
            raise UserError(
                "cluster-mismatch",
                f"{found.executable} on worker {self._worker.address} differs from ours: {', '.join(differing[:8])}.",
                "Install the same packages there, or start the worker with FLAKYFIX_PYTHON set to such an interpreter.",
            )
        return found.executable

    def _free_if_idle(self) -> None:
        if not self._cancels and time.monotonic() - self._last_used > IDLE_SECONDS:
            self._free()

    def _free(self) -> None:
        with self._lock:
            if self._pool:
                self._pool.close()
                remove(self._scratch)
            self._pool = None


def _no_outside_links(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    return None if member.issym() and os.path.isabs(member.linkname) else member


def _use(plugin: str, task: Callable[[Worker], T], key: str) -> T | None:
    shipment: Any = get_worker().plugins[plugin]
    with suppress(Cancelled):
        result: T = shipment.use(task, key)
        return result
    return None


def _cancel(plugin: str, key: str, dask_worker: Any) -> None:
    dask_worker.plugins[plugin].cancel(key)


class Cluster:
    def __init__(
        self,
        address: str,
        snapshot: Snapshot,
        layout: Layout,
        interpreter: Interpreter,
        jobs: int | None,
    ):
        remedy = "Start `dask scheduler`, and `dask worker ADDRESS` where flakyfix[dask] is installed."
        try:
            self._client: Any = Client(
                address, timeout=CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise UserError(
                "no-cluster", f"Cannot reach a scheduler at {address}: {error}", remedy
            ) from None
        shipment = Shipment(snapshot, layout, interpreter)
        self._plugin = shipment.name
        try:
            self._client.wait_for_workers(1, timeout=NO_WORKER_SECONDS)
            self._client.register_plugin(shipment)
        except (OSError, ImportError) as error:
            self._client.close()
            raise UserError(
                "no-cluster",
                f"The cluster at {address} cannot take runs: {error}",
                remedy,
            ) from None
        threads = sum(self._client.nthreads().values())
        self.width: int = min(threads, jobs or threads)
        self.backlog = self.width if self.width == threads else 0

    def use(self, task: Callable[[Worker], T], cancel: threading.Event) -> T:
        # One future has one result, so a run that Dask repeats after losing a worker is still counted once.
        key, staffed = new_name(), time.monotonic()
        future = self._client.submit(_use, self._plugin, task, key, key=key, pure=False)
        finished = threading.Event()
        future.add_done_callback(lambda _: finished.set())
        try:
            while not finished.wait(0.1):
                if cancel.is_set():
                    future.cancel()
                    self._client.run(_cancel, self._plugin, key, on_error="ignore")
                    raise Cancelled
                if time.monotonic() - staffed > NO_WORKER_SECONDS:
                    self._client.wait_for_workers(1, timeout=1)
                    staffed = time.monotonic()
            result: T | None = future.result()
        except (KilledWorker, OSError, CancelledError) as error:
            message = f"The cluster could not finish a run: {error}"
            raise UserError(
                "cluster-lost",
                message,
                "Restart it, and repeat the command to continue.",
            ) from None
        return (
            self.use(task, cancel) if result is None else result
        )  # None: its worker was shutting down

    def close(self) -> None:
        with suppress(Exception):
            self._client.unregister_worker_plugin(self._plugin)
        self._client.close(timeout=1)
