"""How the coordinator's time and memory grow from 500 trivial tests to 5,000.

The larger project has 20,000 files. The exit status is 1 if a figure grows more than
tenfold, the coordinator takes over 300 MB, or a command overruns its total budget on
the larger project by more than a tenth. It takes about three minutes.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from projects import Project
from steps import BENCH, parser_of, print_table, step

HEADINGS = ("CPU (s)", "Memory (MB)")
GROWTH = 10
MOST_MEGABYTES = 300
MOST_OVER_BUDGET = 1.1
TESTS, FILES_PER_TEST, TESTS_PER_FILE = 500, 4, 10
LIBRARY = "def total(steps):\n    return sum(range(steps))\n"
TEST = "\n\ndef test_{number}():\n    assert total(steps=100) > 0\n"
# `verify` and the hook come last, when one number of each file has been edited.
COMMANDS = (["scan"], ["survey"], ["tune"], ["measure", "tests", "--runs", "2"])
COMMANDS_ON_EDITS = (["check"], ["verify"])
# The workers and git are children, so their time is not in these figures.
MEASURED = """
import json, resource, sys
from flakyfix.cli import main
status = main(sys.argv[2:])
used = resource.getrusage(resource.RUSAGE_SELF)
megabytes = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
with open(sys.argv[1], "w") as file:
    json.dump([used.ru_utime + used.ru_stime, megabytes], file)
sys.exit(status)
"""


class Usage(NamedTuple):
    seconds: float
    megabytes: float
    wall_seconds: float


def generated(folder: Path, tests: int, total_budget: float) -> Project:
    files: dict[str, str | bytes] = {
        "library.py": LIBRARY,
        "pytest.ini": "[pytest]\npythonpath = .\ntestpaths = tests\n",
        "setup.cfg": f"[flakyfix]\ntotal-budget = {total_budget}\n",
    }
    for first in range(0, tests, TESTS_PER_FILE):
        functions = (TEST.format(number=first + n) for n in range(TESTS_PER_FILE))
        source = "from library import total\n" + "".join(functions)
        files[f"tests/test_{first}.py"] = source
    for number in range(tests * FILES_PER_TEST - len(files)):
        files[f"package/part_{number // 100}/module_{number}.py"] = "N = 0\n"
    return Project.create(folder / "project").commit(files)


def usage_of(project: Project, command: list[str]) -> Usage:
    result = project.root.parent / "usage.json"
    _python, _m, _flakyfix, *words = project.command(*command)
    started = time.monotonic()
    done = subprocess.run(
        [sys.executable, "-P", "-c", MEASURED, result, *words],
        cwd=project.root,
        capture_output=True,
        text=True,
    )
    if done.returncode not in (0, 1):
        raise RuntimeError(f"flakyfix {command[0]} failed:\n{done.stderr}")
    return Usage(*json.loads(result.read_text()), time.monotonic() - started)


def usages(tests: int, total_budget: float) -> dict[str, Usage]:
    with tempfile.TemporaryDirectory(prefix="scale-") as folder:
        project = generated(Path(folder), tests, total_budget)
        found = {command[0]: usage_of(project, command) for command in COMMANDS}
        for file in project.root.glob("tests/test_*.py"):
            file.write_text(file.read_text().replace("steps=100", "steps=90", 1))
        project.git("add", "tests")
        return found | {each[0]: usage_of(project, each) for each in COMMANDS_ON_EDITS}


def main(words: list[str]) -> int:
    parser = parser_of("scale", __doc__)
    parser.add_argument("--scale", type=float, default=1, help="0.1 is a tenth of it")
    parser.add_argument(
        "--seconds-per-test",
        type=float,
        default=0.007,
        help="a command's total budget, which so grows with the project",
    )
    options = parser.parse_args(words)

    def budget_of(size: int) -> float:
        return round(size * options.seconds_per_test, 3)

    def kept(size: int) -> dict[str, Usage]:
        budget = budget_of(size)
        file = BENCH / "scale" / f"{size} tests within {budget:g} s.json"
        found = step(file, lambda: usages(size, budget), options.again)
        return {command: Usage(*usage) for command, usage in found.items()}

    sizes = [round(options.scale * TESTS * factor) for factor in (1, GROWTH)]
    small, large = map(kept, sizes)
    print("From {:,} tests to {:,}:\n".format(*sizes))
    rows, is_met = [], True
    for command in small:
        row = {"Command": command}
        pairs = zip(HEADINGS, small[command], large[command], strict=False)
        for heading, before, after in pairs:
            row[heading] = f"{before:.1f} to {after:.1f} ({after / before:.1f}x)"
            is_met &= after <= GROWTH * before
        is_met &= large[command].megabytes <= MOST_MEGABYTES
        wall_seconds = large[command].wall_seconds
        row[f"Wall time (s), of {budget_of(sizes[1]):g}"] = f"{wall_seconds:.1f}"
        is_met &= wall_seconds <= MOST_OVER_BUDGET * budget_of(sizes[1])
        rows.append(row)
    print_table(rows)
    return int(not is_met)
