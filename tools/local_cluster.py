"""A real Dask cluster on 127.0.0.1, started as a user would start it. Each worker has a temporary folder of its own."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from distributed import Client

_LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def cluster(folder: Path, workers: int) -> Iterator[tuple[str, list[subprocess.Popen]]]:
    """Yields the scheduler's address and the workers' processes."""
    processes: list[subprocess.Popen] = []

    def start(name: str, *arguments: str) -> None:
        (folder / name).mkdir(parents=True)
        env = {**os.environ, "TMPDIR": str(folder / name)}
        command = [sys.executable, "-m", "dask", *arguments, *_LOCAL]
        processes.append(
            subprocess.Popen(
                command, cwd=folder / name, env=env, stderr=subprocess.DEVNULL
            )
        )

    try:
        file = folder / "scheduler.json"
        start("scheduler", "scheduler", "--port", "0", "--scheduler-file", str(file))
        for number in range(workers):
            start(
                f"worker{number}",
                "worker",
                "--scheduler-file",
                str(file),
                "--nthreads",
                "1",
                "--no-nanny",
            )
        with Client(scheduler_file=str(file), timeout=60) as client:
            client.wait_for_workers(workers, timeout=60)
        yield json.loads(file.read_text())["address"], processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()
