"""Time and memory of `scan` on scikit-learn's tests, how it scales, and the time of `check`.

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

# Prints the seconds that ast.parse alone takes, in a fresh process, without start-up or reading.
PARSE = """
import ast, sys, time
sources = [open(path, "rb").read() for path in sys.argv[1:]]
start = time.perf_counter()
for source in sources:
    ast.parse(source)
print(time.perf_counter() - start)
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float  # the peak of all its processes together


def run(
    project: Project, *arguments: str, cached: bool = False, status: int = 0
) -> Cost:
    if not cached:
        shutil.rmtree(project.root / ".flakyfix" / "scan", ignore_errors=True)
    before, start, peak = psutil.Process().cpu_times(), time.perf_counter(), 0
    process = psutil.Popen(
        project.command(*arguments), cwd=project.root, stdout=subprocess.DEVNULL
    )
    while process.poll() is None:
        time.sleep(0.002 if arguments[0] == "check" else 0.03)
        with contextlib.suppress(psutil.Error):
            family = (
                []
                if arguments[0] == "check"
                else [process, *process.children(recursive=True)]
            )
            peak = max(peak, sum(each.memory_info().rss for each in family))
    wall, after = time.perf_counter() - start, psutil.Process().cpu_times()
    if process.returncode != status:
        raise RuntimeError(f"flakyfix {arguments[0]} exited with {process.returncode}")
    cpu = (
        after.children_user
        + after.children_system
        - before.children_user
        - before.children_system
    )
    return Cost(wall, cpu, peak / 1e6)


def median(costs: list[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def show(title: str, cost: Cost) -> None:
    memory = f", {cost.megabytes:.0f} MB" if cost.megabytes else ""
    print(f"{title}: {cost.wall:.2f} s wall, {cost.cpu:.2f} s CPU{memory}")


def modules_of(project: Project) -> list[Path]:
    return sorted(
        path
        for path in project.root.rglob("*.py")
        if "tests" in path.relative_to(project.root).parts
    )


def speed(repeats: int) -> None:
    project = checkout("scikit-learn", "1.9.1", "wheel")
    files = modules_of(project)
    parses, colds, warms, singles = [], [], [], []
    for _ in range(repeats):
        parses.append(
            float(subprocess.check_output([sys.executable, "-c", PARSE, *files]))
        )
        singles.append(
            run(project, "scan", "--json", "sklearn/manifold/tests/test_t_sne.py")
        )
        colds.append(run(project, "scan", "--json"))
        warms.append(run(project, "scan", "--json", cached=True))
    parse, cold = statistics.median(parses), median(colds)
    lines = sum(path.read_bytes().count(b"\n") for path in files)
    print(f"ast.parse of {len(files)} files, {lines:,} lines: {parse:.2f} s")
    show("first scan", cold)
    print(
        f"  {cold.wall / parse:.1f} times ast.parse by the wall, {cold.cpu / parse:.1f} times by CPU"
    )
    show("nothing changed", median(warms))
    show("one file, no cache", median(singles))


def scaling(repeats: int) -> None:
    files = modules_of(checkout("scikit-learn", "1.9.1", "wheel"))[::10]
    costs = []
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            # Each copy differs, or equal contents would be parsed once.
            contents = {
                f"copy{copy}/tests/test_{index}.py": path.read_bytes()
                + b"\n# %d\n" % copy
                for copy in range(copies)
                for index, path in enumerate(files)
            }
            project = Project.create(Path(folder)).commit(contents)
            costs.append(
                median([run(project, "scan", "--json") for _ in range(repeats)])
            )
            show(f"{len(contents)} files", costs[-1])
    print(f"  ten times the input: {costs[1].cpu / costs[0].cpu:.1f} times the CPU")


def check(repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        project = Project(
            Path(
                shutil.copytree(checkout("emcee", "3.1.6").root, Path(folder, "emcee"))
            ).resolve()
        )
        project.git(
            "status"
        )  # refreshes the index, to which every copied file looks changed
        names = [
            f"src/emcee/tests/unit/test_{n}.py"
            for n in ("autocorr", "backends", "ensemble", "sampler", "state")
        ]
        sources = {name: (project.root / name).read_bytes() for name in names}
        project.write(
            {
                name: source + b"\n\ndef test_new():\n    assert 2 + 2 == 4\n"
                for name, source in sources.items()
            }
        )
        show(
            "check, five changed files",
            median([run(project, "check", *names) for _ in range(repeats * 3)]),
        )
        project.write({names[0]: sources[names[0]].replace(b"N=150000", b"N=900000")})
        for title, cached in (("with a raised knob", False), ("the same again", True)):
            costs = [
                run(project, "check", *names, cached=cached, status=1)
                for _ in range(repeats * 3)
            ]
            show(f"check, {title}", median(costs))


if __name__ == "__main__":
    parts = {"speed": speed, "scaling": scaling, "check": check}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    os.environ.pop(
        "PYTHONDONTWRITEBYTECODE", None
    )  # or every start compiles flakyfix again
    for name in [options.only] if options.only else parts:
        parts[name](options.repeats)
