"""Sends runs to dask.distributed workers, which share no disk with us."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any, cast

from distributed import Client, KilledWorker, get_worker

from flakyfix.core.errors import UserError
from flakyfix.run.cluster_plugin import PoolPlugin
from flakyfix.run.interpreter import Interpreter
from flakyfix.run.jobs import Cancelled, Executor, Layout, T
from flakyfix.run.scratch import new_name
from flakyfix.run.snapshot import Snapshot

_CONNECT_SECONDS = 10  # a scheduler that is up answers at once
_NO_WORKER_SECONDS = 60  # enough for a worker to start, or to be restarted
_POLL_SECONDS = 0.1  # between looks at the cancel event; a result is seen at once
_HOW_TO_START = (
    "Start `dask scheduler`, and `dask worker ADDRESS`, "
    "each where flakyfix[dask] is installed."
)


class Cluster:
    """A `Backend` that has one worker for each thread of a Dask cluster."""

    def __init__(
        self,
        address: str,
        snapshot: Snapshot,
        layout: Layout,
        interpreter: Interpreter,
        jobs: int | None,
    ):
        self._client = _connect(address)
        plugin = PoolPlugin(snapshot, layout, interpreter)
        self._plugin_name = plugin.name
        try:
            self._client.wait_for_workers(1, timeout=_NO_WORKER_SECONDS)
            self._client.register_plugin(plugin)
        except (OSError, ImportError) as error:
            self._client.close()
            message = f"The cluster at {address} cannot take runs: {error}"
            raise UserError("no-cluster", message, _HOW_TO_START) from None
        threads = sum(self._client.nthreads().values())
        self.width: int = min(threads, jobs or threads)
        # Under a lower --jobs, idle threads would start queued runs, and exceed it.
        self.backlog = threads if self.width == threads else 0

    def use(
        self, work: Callable[[Executor], T], cancel: threading.Event, path: str = ""
    ) -> T:
        result = None
        while result is None:  # None says that its Dask worker was shutting down
            try:
                result = self._submit_and_wait(work, cancel)
            except (KilledWorker, OSError, CancelledError) as error:
                raise UserError(
                    "cluster-lost",
                    f"The cluster could not finish a run: {error}",
                    "Restart it, and repeat the command to continue.",
                ) from None
        return result

    def close(self) -> None:
        with suppress(Exception):  # the scheduler may be gone
            self._client.unregister_worker_plugin(self._plugin_name)
        self._client.close(timeout=1)

    def _submit_and_wait(
        self, work: Callable[[Executor], T], cancel: threading.Event
    ) -> T | None:
        # One future has one result, so a run that Dask repeats after losing a worker
        # is still counted once.
        key = new_name()
        future = self._client.submit(
            _use_on_worker, self._plugin_name, work, key, key=key, pure=False
        )
        finished = threading.Event()
        future.add_done_callback(lambda _: finished.set())
        workers_seen_at = time.monotonic()
        while not finished.wait(_POLL_SECONDS):
            if cancel.is_set():
                future.cancel()  # which does not stop a task that has started
                self._client.run(
                    _cancel_on_worker, self._plugin_name, key, on_error="ignore"
                )
                raise Cancelled
            if time.monotonic() - workers_seen_at > _NO_WORKER_SECONDS:
                self._client.wait_for_workers(1, timeout=1)
                workers_seen_at = time.monotonic()
        return cast(T | None, future.result())


def _connect(address: str) -> Any:
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        message = f"Cannot reach a scheduler at {address}: {error}"
        raise UserError("no-cluster", message, _HOW_TO_START) from None


def _use_on_worker(
    plugin_name: str, work: Callable[[Executor], T], key: str
) -> T | None:
    plugin = cast(PoolPlugin, get_worker().plugins[plugin_name])
    with suppress(Cancelled):
        return plugin.use(work, key)
    return None


def _cancel_on_worker(plugin_name: str, key: str, dask_worker: Any) -> None:
    dask_worker.plugins[plugin_name].cancel(key)
