"""What a run costs beyond the test: start-up, scaling, and the coordinator's memory."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import workers
from projects import Project

from flakyfix.core.requests import Request

ONE_THREAD = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
EMPTY = {
    "numpy": "import numpy\ndef test_it(): assert numpy.random.rand() < 2",
    "torch": "import torch\ndef test_it():\n    x = torch.rand(1, requires_grad=True)\n"
    "    torch.optim.SGD([x], lr=0.1).step()\n    assert x.item() < 2",
}
BUSY = (
    "import random\n"
    "def test_it(): assert sum(random.random() for _ in range(2_000_000)) > 1"
)
WARM_RUNS = 300  # as many as a confirmation, so that its restarts count


def project_with(folder: Path, source: str, python: str) -> Project:
    project = Project.create(Path(tempfile.mkdtemp(dir=folder))).commit(
        {"test_it.py": source}
    )
    return Project(project.root, python)


def overhead(folder: Path, python: str) -> None:
    for name, source in EMPTY.items():
        if subprocess.run(
            [python, "-c", f"import {name}"], capture_output=True
        ).returncode:
            print(f"{name}: not installed in {python}")
            continue
        project, fresh = project_with(folder, source, python), []
        for _ in range(3):
            before = sum(os.times()[2:4])
            subprocess.run(
                [python, "-m", "pytest"],
                cwd=project.root,
                env=ONE_THREAD,
                check=True,
                capture_output=True,
            )
            fresh.append(sum(os.times()[2:4]) - before)
        with workers.opened(project, "test_it.py", jobs=1) as test:
            before = test.cpu_seconds + time.process_time()
            test.lab.series(test.case, Request(None, "confirm"), WARM_RUNS)
            warm = (test.cpu_seconds + time.process_time() - before) / WARM_RUNS
        cold = statistics.median(fresh)
        print(
            f"{name}: fresh {cold * 1000:.0f} ms, warm {warm * 1000:.0f} ms "
            f"with our own share: 1/{cold / warm:.0f}"
        )


def wall_of_runs(folder: Path, python: str, **settings) -> float:
    project = project_with(folder, BUSY, python)
    with workers.opened(project, "test_it.py", **settings) as test:
        start = time.monotonic()
        test.lab.series(test.case, Request(None, "confirm"), 40)
        return time.monotonic() - start


def scaling(folder: Path, python: str) -> None:
    from local_cluster import cluster

    def bare(processes: int) -> float:
        start, code = (
            time.monotonic(),
            f"{BUSY}\nfor _ in range({20 // processes}): test_it()",
        )
        for process in [
            subprocess.Popen([python, "-c", code]) for _ in range(processes)
        ]:
            process.wait()
        return time.monotonic() - start

    def local(jobs: int) -> float:
        return wall_of_runs(folder, python, jobs=jobs)

    def dask(count: int) -> float:
        with cluster(Path(tempfile.mkdtemp(dir=folder)) / "cluster", count) as (
            address,
            _,
        ):
            return wall_of_runs(folder, python, scheduler=address)

    for name, wall in (
        ("bare processes", bare),
        ("jobs", local),
        ("Dask workers", dask),
    ):
        ratios = sorted(
            wall(1) / wall(2) for _ in range(5)
        )  # a shared machine's speed drifts
        print(
            f"two {name}: {ratios[2]:.2f} times one "
            f"(median of 5, from {ratios[0]:.2f} to {ratios[-1]:.2f})"
        )


def memory(folder: Path, python: str) -> None:
    project = project_with(
        folder, "import random\ndef test_it(): assert random.random() < 2", python
    )
    for runs in (1000, 10_000):
        command = project.command("measure", "test_it.py", "--runs", str(runs))
        call, peak = (
            psutil.Popen(
                command,
                cwd=project.root,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            ),
            0,
        )
        while call.poll() is None:
            peak = max(peak, call.memory_info().rss)
            time.sleep(0.2)
        if call.returncode:
            sys.exit(f"measure exited with {call.returncode}")
        print(f"coordinator after {runs} runs: {peak / 2**20:.0f} MB")


def start(folder: Path, python: str) -> None:
    def wall(*arguments: str) -> float:
        begin = time.monotonic()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        return time.monotonic() - begin

    ours, bare = (
        statistics.median(wall(*words) for _ in range(7))
        for words in (["-m", "flakyfix", "--help"], ["-c", ""])
    )
    print(f"--help: {ours:.2f} s, {ours / bare:.1f} times a bare interpreter")


def main() -> None:
    parts = {part.__name__: part for part in (start, overhead, scaling, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument(
        "--python",
        default=sys.executable,
        help="runs the tests; it should have numpy and torch",
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only:
            parts[name](Path(folder), options.python)


if __name__ == "__main__":
    main()
