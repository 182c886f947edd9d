"""Tunes the tests of real_tests.json, and rechecks each patch with plain pytest.

Each result is saved as it comes, and a later call goes on from there.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterable

import real_projects
from projects import Project

RESULTS = real_projects.BENCH / "results"
HARMFUL = [
    ("dynesty", "tests/test_ellipsoid.py", b"nsim = 100000", b"nsim = 10000"),
    (
        "pyswarms",
        "tests/optimizers/abc_test_optimizer.py",
        b"obj_with_args, 1000",
        b"obj_with_args, 300",
    ),
]
FULL_PROMISE = ("test_nd",)  # the rest take --max-flake 0.05, to save time


def interpreter(tests: Iterable[dict]) -> str:
    """One environment with the packages of all the tests."""
    folder = real_projects.BENCH / "env"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    packages = sorted({package for test in tests for package in test["install"]})
    subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
    return str(python)


def project_of(test: dict, python: str) -> Project:
    project = real_projects.checkout(test["package"], test["version"], test["source"])
    return Project(project.root, python)


def plain_pytest(project: Project, tests: list[str], seeds: int) -> tuple[int, int]:
    """Failures and runs."""
    done = project.pytest("-p", "reseed", "--reseed", str(seeds), *tests)
    counts = {
        word: int(n)
        for n, word in re.findall(
            r"(\d+) (passed|failed|error)", done.stdout.splitlines()[-1]
        )
    }
    if not counts:
        raise RuntimeError(done.stdout + done.stderr)
    return counts.get("failed", 0) + counts.get("error", 0), sum(counts.values())


def tune(test: dict, python: str, budget: str, recheck: int) -> dict:
    project, name = (
        project_of(test, python),
        re.sub(r"\W+", "-", test["node_id"].rpartition("::")[2]),
    )
    patch, saved = RESULTS / f"{name}.patch", RESULTS / f"{name}.json"
    if saved.exists():
        return json.loads(saved.read_text())
    shutil.rmtree(project.root / ".flakyfix", ignore_errors=True)
    limit = "0.01" if name in FULL_PROMISE else "0.05"
    report = project.json(
        "tune",
        test["node_id"],
        "--max-flake",
        limit,
        "--budget",
        budget,
        "-o",
        str(patch),
    )
    if report["patch"]:
        report["verify"] = project.flakyfix(
            "verify", str(patch), "--max-flake", limit, "--budget", budget
        ).returncode
        reached = [count["test"] for count in report["tests"][0]["confirmations"]]
        with project.patched(patch):
            report["recheck"] = plain_pytest(
                project, reached, max(3, recheck // len(reached))
            )
    saved.write_text(json.dumps(report, indent=1))
    return report


def harmful_edits(python: str) -> None:
    """Edits that pass as committed, and that `verify` has to reject."""
    for package, path, old, new in HARMFUL:
        project = project_of(
            next(
                test
                for test in real_projects.load_tests()
                if test["package"] == package
            ),
            python,
        )
        original = (project.root / path).read_bytes()
        try:
            project.write({path: original.replace(old, new, 1)})
            report = project.json("verify", "--max-flake", "0.05", status=1)
        finally:
            project.write({path: original})
        for test in report["tests"]:
            print(
                f"{package}, {new.decode()}: {test['id']} "
                f"is {test['verdict']} ({test['reason']})",
                flush=True,
            )


def floor_of(report: dict) -> float:
    """The CPU time of the confirmations that the patch rests on."""
    cost, counts = report["cost"], report["tests"][0]["confirmations"]
    return (
        cost["stage_cpu_seconds"]["confirm"]
        * sum(count["runs"] for count in counts)
        / cost["runs"]["confirm"]
    )


def row(test: dict, report: dict) -> str:
    (result,) = report["tests"]
    proposed = result["draft"] or result
    verdict = result["verdict"]
    if result["reason"]:
        verdict += f" (`{result['reason']}`)"
    if result["draft"]:
        verdict += f", draft on {result['draft']['runs']} runs"
    changes = ["{name} {old} to {new}".format(**each) for each in proposed["changes"]]
    cells = [
        f"{test['package']} `{test['node_id'].rpartition('::')[2]}`",
        verdict,
        ", ".join(changes),
        f"{proposed['speedup']:.1f}" if changes and proposed["speedup"] else "",
        f"{report['cost']['wall_seconds']:.0f} s",
    ]
    if report["patch"]:
        cells.append("{} of {}".format(*report["recheck"]))
        cells.append("accepts" if report["verify"] == 0 else "DOES NOT ACCEPT")
    else:
        cells += ["", ""]
    return "| " + " | ".join(cells) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="parts of node ids")
    parser.add_argument(
        "--python", help="an interpreter that has all the packages (default: make one)"
    )
    parser.add_argument("--budget", default="10m")
    parser.add_argument(
        "--recheck", type=int, default=30, help="runs with plain pytest for each patch"
    )
    parser.add_argument(
        "--harmful", action="store_true", help="give `verify` harmful edits instead"
    )
    options = parser.parse_args()
    tests = [
        t
        for part in options.only or [""]
        for t in real_projects.load_tests()
        if part in t["node_id"]
    ]
    python = options.python or interpreter(tests)
    if options.harmful:
        harmful_edits(python)
        return
    RESULTS.mkdir(parents=True, exist_ok=True)
    print(
        "| Test | Verdict | Change | Speed-up | Tuning | Recheck failures "
        "| `verify` |\n" + "|---" * 7 + "|"
    )
    speedups = []
    for test in tests:
        report = tune(test, python, options.budget, options.recheck)
        speedups += [
            result["speedup"]
            for result in report["tests"]
            if result["verdict"] == "faster"
        ]
        print(row(test, report), flush=True)
    if speedups:
        mean = statistics.geometric_mean(speedups)
        print(f"\n{len(speedups)} got faster, by a geometric mean of {mean:.1f}.")


if __name__ == "__main__":
    main()
