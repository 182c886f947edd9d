"""The part of flakyfix that runs inside a dask.distributed worker."""

import io
import os
import sys
import tarfile
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from distributed import WorkerPlugin
from tornado.ioloop import PeriodicCallback

from flakyfix import __version__
from flakyfix.core.errors import UserError
from flakyfix.run.interpreter import Interpreter, relevant_versions
from flakyfix.run.jobs import Executor, Layout, T
from flakyfix.run.pool import Pool
from flakyfix.run.scratch import new_folder_path, new_name
from flakyfix.run.snapshot import Snapshot
from flakyfix.run.watchdog import remove

# After this long without work, the client may have been killed. It is longer than any
# pause of a living client, and a pool that was freed too early is simply made again.
_IDLE_SECONDS = 120
_IDLE_CHECK_MILLISECONDS = 10_000
_MAX_NAMED_PACKAGES = 8  # enough to see the cause of a mismatch


class PoolPlugin(WorkerPlugin):
    """Carries the snapshot to each Dask worker, and keeps a `Pool` there.

    Dask hands a plugin once to each worker, also to one that joins later.
    """

    def __init__(
        self, snapshot: Snapshot, layout: Layout, interpreter: Interpreter
    ) -> None:
        self.name = new_name()
        self._snapshot = snapshot
        self._layout = layout
        self._client_interpreter = interpreter
        self._client_version = __version__
        self._archive = pack(snapshot)

    def setup(self, worker: Any) -> None:
        self._worker = worker
        self._lock = threading.Lock()
        self._pool: Pool | None = None
        self._cancels: dict[str, threading.Event] = {}  # by key, for running work
        self._last_used = time.monotonic()
        self._timer = PeriodicCallback(self._free_if_idle, _IDLE_CHECK_MILLISECONDS)
        self._timer.start()

    def teardown(self, worker: Any) -> None:
        self._timer.stop()
        for cancel in list(self._cancels.values()):
            cancel.set()
        self._free()

    def use(self, work: Callable[[Executor], T], key: str) -> T:
        cancel = self._cancels[key] = threading.Event()
        try:
            with self._lock:
                if self._pool is None:
                    self._pool = self._make_pool()
                pool = self._pool
            return pool.use(work, cancel)
        finally:
            self._last_used = time.monotonic()
            del self._cancels[key]

    def cancel(self, key: str) -> None:
        cancel = self._cancels.get(key)
        if cancel is not None:
            cancel.set()

    def _make_pool(self) -> Pool:
        python = self._matching_python()
        self._scratch = new_folder_path()
        self._scratch.mkdir(mode=0o700)
        snapshot = unpack(self._archive, self._snapshot, self._scratch / "snapshot")
        width, host = self._worker.state.nthreads, self._worker.address
        return Pool(self._scratch, snapshot, self._layout, python, width, host=host)

    def _matching_python(self) -> str:
        default = self._client_interpreter.executable
        if not os.path.exists(default):
            default = sys.executable
        found = Interpreter.describe(os.environ.get("FLAKYFIX_PYTHON", default))
        on_client = _versions(self._client_interpreter, self._client_version)
        on_worker = _versions(found, __version__)
        differences = []
        for name in sorted(on_client.keys() | on_worker.keys()):
            wanted = on_client.get(name, "missing")
            present = on_worker.get(name, "missing")
            if wanted != present:
                differences.append(f"{name} {present} (here {wanted})")
        if differences:
            raise UserError(
                "cluster-mismatch",
                f"{found.executable} on worker {self._worker.address} differs from "
                f"ours: {', '.join(differences[:_MAX_NAMED_PACKAGES])}.",
                "Install the same packages there, or start the worker with "
                "FLAKYFIX_PYTHON set to such an interpreter.",
            )
        return found.executable

    def _free_if_idle(self) -> None:
        if not self._cancels and time.monotonic() - self._last_used > _IDLE_SECONDS:
            self._free()

    def _free(self) -> None:
        with self._lock:
            if self._pool is not None:
                self._pool.close()
                remove(self._scratch)
            self._pool = None


def _versions(interpreter: Interpreter, flakyfix_version: str) -> dict[str, str]:
    own = {"python": interpreter.version, "flakyfix": flakyfix_version}
    return relevant_versions(interpreter.packages | own)


def pack(snapshot: Snapshot) -> bytes:
    """The snapshot's files, without links that lead out of it."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
        for path in snapshot.digests:
            archive.add(snapshot.folder / path, path, filter=_without_outside_links)
    return buffer.getvalue()


def unpack(packed: bytes, snapshot: Snapshot, folder: Path) -> Snapshot:
    """Extract what `pack` made, and return the snapshot as it is on this machine."""
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        # Python 3.11.4 added the filters. `pack` leaves out what they would refuse.
        if hasattr(tarfile, "data_filter"):
            archive.extractall(folder, filter="data")
        else:
            archive.extractall(folder)
    digests = {
        path: digest
        for path, digest in snapshot.digests.items()
        if os.path.lexists(folder / path)
    }
    return replace(snapshot, folder=folder, digests=digests)


def _without_outside_links(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    if member.issym():
        target = Path(os.path.normpath(Path(member.name).parent / member.linkname))
        if target.is_absolute() or target.parts[:1] == ("..",):
            return None
    return member
