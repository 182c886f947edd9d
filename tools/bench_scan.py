"""Time and memory of `scan` on scikit-learn, how it scales, and the time of `check`.

python tools/bench_scan.py [--repeats 3] [--only speed|scaling|check]
"""

import argparse
import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil
from projects import Project
from real_projects import checkout

# Often enough to catch the peak of memory, without taking a core from the scan.
MEMORY_POLL_SECONDS = 0.03
# The scaling benchmark compares a tenth of the files with ten copies of that tenth.
SCALE = 10
# `check` is over so soon that its median needs more runs.
CHECK_RUNS_PER_REPEAT = 3
CHANGED_MODULES = ("autocorr", "backends", "ensemble", "sampler", "state")

# Prints the seconds that ast.parse takes, without start-up or reading.
PARSE = """
import ast, sys, time
sources = [open(path, "rb").read() for path in sys.argv[1:]]
start = time.perf_counter()
for source in sources:
    ast.parse(source)
print(time.perf_counter() - start)
"""


class Cost(NamedTuple):
    """Of one command, with all its processes together."""

    wall: float
    cpu: float
    megabytes: float  # at the peak; 0 if not measured


def children_cpu() -> float:
    times = os.times()
    return times.children_user + times.children_system


def peak_bytes(process: psutil.Popen) -> int:
    """Watch the memory of a process and its children until it ends."""
    peak = 0
    while process.poll() is None:
        time.sleep(MEMORY_POLL_SECONDS)
        with contextlib.suppress(psutil.Error):
            processes = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in processes))
    return peak


def run(
    project: Project, name: str, *arguments: str, cached: bool = False, status: int = 0
) -> Cost:
    if not cached:
        shutil.rmtree(project.root / ".flakyfix" / "scan", ignore_errors=True)
    command = project.command(name, *arguments)
    cpu_before = children_cpu()
    start = time.perf_counter()
    peak = 0
    if name == "scan":
        process = psutil.Popen(command, cwd=project.root, stdout=subprocess.DEVNULL)
        peak = peak_bytes(process)
        exited = process.returncode
    else:  # polling would blur so short a time
        exited = subprocess.call(command, cwd=project.root, stdout=subprocess.DEVNULL)
    wall = time.perf_counter() - start
    if exited != status:
        raise RuntimeError(f"flakyfix {name} exited with {exited}")
    return Cost(wall, children_cpu() - cpu_before, peak / 1e6)


def median(costs: list[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def show(title: str, costs: list[Cost]) -> None:
    cost = median(costs)
    line = f"{title}: {cost.wall:.2f} s wall, {cost.cpu:.2f} s CPU"
    if cost.megabytes:
        line += f", {cost.megabytes:.0f} MB"
    print(line)


def modules_of(project: Project) -> list[Path]:
    paths = sorted(project.root.rglob("*.py"))
    return [path for path in paths if "tests" in path.relative_to(project.root).parts]


def speed(repeats: int) -> None:
    project = checkout("scikit-learn", "1.9.1", "wheel")
    files = modules_of(project)
    parses, colds, warms, singles = [], [], [], []
    for _ in range(repeats):
        seconds = subprocess.check_output([sys.executable, "-c", PARSE, *files])
        parses.append(float(seconds))
        one_file = "sklearn/manifold/tests/test_t_sne.py"
        singles.append(run(project, "scan", "--json", one_file))
        colds.append(run(project, "scan", "--json"))
        warms.append(run(project, "scan", "--json", cached=True))
    parse = statistics.median(parses)
    cold = median(colds)
    lines = sum(path.read_bytes().count(b"\n") for path in files)
    print(f"ast.parse of {len(files)} files, {lines:,} lines: {parse:.2f} s")
    show("first scan", colds)
    print(
        f"  {cold.wall / parse:.1f} times ast.parse by the wall, "
        f"{cold.cpu / parse:.1f} times by CPU"
    )
    show("nothing changed", warms)
    show("one file, no cache", singles)


def scaling(repeats: int) -> None:
    files = modules_of(checkout("scikit-learn", "1.9.1", "wheel"))[::SCALE]
    cpu = {}
    for copies in (1, SCALE):
        contents: dict[str, str | bytes] = {}
        for copy in range(copies):
            # Each copy differs, or equal contents would be parsed once.
            mark = b"\n# %d\n" % copy
            for index, path in enumerate(files):
                contents[f"copy{copy}/tests/test_{index}.py"] = path.read_bytes() + mark
        with tempfile.TemporaryDirectory() as folder:
            project = Project.create(Path(folder)).commit(contents)
            costs = [run(project, "scan", "--json") for _ in range(repeats)]
        show(f"{len(contents)} files", costs)
        cpu[copies] = median(costs).cpu
    print(f"  {SCALE} times the input: {cpu[SCALE] / cpu[1]:.1f} times the CPU")


def check(repeats: int) -> None:
    runs = range(repeats * CHECK_RUNS_PER_REPEAT)
    names = [f"src/emcee/tests/unit/test_{name}.py" for name in CHANGED_MODULES]
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder, "emcee").resolve())
        shutil.copytree(checkout("emcee", "3.1.6").root, project.root)
        project.git("status")  # refreshes the index, to which every copy looks changed
        sources = {name: (project.root / name).read_bytes() for name in names}

        new_test = b"\n\ndef test_new():\n    assert 2 + 2 == 4\n"
        project.write({name: source + new_test for name, source in sources.items()})
        show("check, five changed files", [run(project, "check", *names) for _ in runs])

        project.write({names[0]: sources[names[0]].replace(b"N=150000", b"N=900000")})
        for title, cached in (("with a raised knob", False), ("the same again", True)):
            costs = [
                run(project, "check", *names, cached=cached, status=1) for _ in runs
            ]
            show(f"check, {title}", costs)


def main() -> None:
    parts = {"speed": speed, "scaling": scaling, "check": check}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    # With this variable, every start would compile flakyfix again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for name, part in parts.items():
        if options.only in (None, name):
            part(options.repeats)


if __name__ == "__main__":
    main()
