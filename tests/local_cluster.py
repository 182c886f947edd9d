"""A real Dask cluster on 127.0.0.1, started as a user would start it."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from distributed import Client

_LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
_START_SECONDS = 60  # importing Dask takes seconds, and much longer under load

Process = subprocess.Popen[bytes]


@contextmanager
def cluster(folder: Path, workers: int) -> Iterator[tuple[str, list[Process]]]:
    """Yields the scheduler's address and the workers' processes."""
    file = folder / "scheduler.json"
    scheduler = ["scheduler", "--scheduler-file", str(file), "--port", "0"]
    worker = ["worker", "--scheduler-file", str(file), "--nthreads", "1", "--no-nanny"]
    with ExitStack() as stack:
        stack.enter_context(_dask(folder / "scheduler", scheduler))
        processes = [
            stack.enter_context(_dask(folder / f"worker{number}", worker))
            for number in range(workers)
        ]
        with Client(scheduler_file=str(file), timeout=_START_SECONDS) as client:
            client.wait_for_workers(workers, timeout=_START_SECONDS)
        yield json.loads(file.read_text())["address"], processes


@contextmanager
def _dask(folder: Path, arguments: list[str]) -> Iterator[Process]:
    """Each process has a temporary folder of its own, as on separate machines."""
    folder.mkdir(parents=True)
    with subprocess.Popen(
        [sys.executable, "-m", "dask", *arguments, *_LOCAL],
        cwd=folder,
        env={**os.environ, "TMPDIR": str(folder)},
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            yield process
        finally:
            process.kill()
