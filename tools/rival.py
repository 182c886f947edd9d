"""A scripted maintainer, who is given the right number and cuts it by hand."""

import os
import re
import resource
from collections.abc import Iterator
from contextlib import contextmanager

import bench_real
from projects import Project

DIVISORS = (10, 5, 2)
SEEDS_TO_CHOOSE = 10
NEW_SEEDS = 30
STRENGTH_PART = 3
_MOST_SHARE_LEFT = 0.85  # of the time, as for our own patches
_INTEGER = re.compile(r"\b\d[\d_]*\b")


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def divided(text: str, divisor: int) -> str:
    return _INTEGER.sub(lambda match: str(max(1, int(match[0]) // divisor)), text)


@contextmanager
def edited(project: Project, knob: dict, divisor: int) -> Iterator[None]:
    """`knob` has a "path", a "line", and a "text" whose numbers are all divided."""
    original = (project.root / knob["path"]).read_bytes()
    lines = original.splitlines(keepends=True)
    old, line = knob["text"].encode(), lines[knob["line"] - 1]
    assert line.count(old) == 1, line
    lines[knob["line"] - 1] = line.replace(old, divided(knob["text"], divisor).encode())
    try:
        project.write({knob["path"]: b"".join(lines)})
        yield
    finally:
        project.write({knob["path"]: original})


def saves_time(project: Project, test: str, seconds: float) -> bool:
    """Whether one run passes in less time. Less work can be much slower."""
    limit = str(_MOST_SHARE_LEFT * seconds)
    options = ["-p", "function_times", "--times-to", os.devnull, "--times-up-to", limit]
    return project.pytest(*options, "-x", test).returncode == 0


def cut(project: Project, test: str, knob: dict, seconds: float) -> dict:
    """The first cut that saves time and passes ten seeds, or a divisor of None."""
    start, chosen = children_cpu_seconds(), None
    for divisor in DIVISORS:
        with edited(project, knob, divisor):
            before = children_cpu_seconds()
            if not saves_time(project, test, seconds):
                continue
            # A person would see the saving in the runs that follow.
            start += children_cpu_seconds() - before
            failures, _ = bench_real.plain_pytest(
                project, [test, "-x"], SEEDS_TO_CHOOSE
            )
        if not failures:
            chosen = divisor
            break
    return {"divisor": chosen, "cpu_seconds": children_cpu_seconds() - start}


def on_new_seeds(project: Project, test: str, knob: dict, divisor: int) -> dict:
    start = children_cpu_seconds()
    with edited(project, knob, divisor):
        failures, runs = bench_real.plain_pytest(project, [test], NEW_SEEDS)
    seconds = (children_cpu_seconds() - start) / NEW_SEEDS
    return {"failures": failures, "runs": runs, "seconds": seconds}


def weakenings(project: Project, knob: dict, divisor: int) -> list[str]:
    """The guards on strength that the cut fails, by `flakyfix verify`."""
    lenient = ["--max-flake", "0.5", "--headroom", "1", "--budget", "2m"]
    with edited(project, knob, divisor):
        report = project.json("verify", *lenient, status=None)
    return sorted(
        {
            guard["name"]
            for test in report["tests"]
            for guard in test["guards"]
            if guard["part"] == STRENGTH_PART and guard["outcome"] == "failed"
        }
    )
