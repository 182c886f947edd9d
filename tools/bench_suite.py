"""Takes real suites from `survey` to a patch, unattended, and rechecks the patch.

Each step's result is saved as it comes, and a later call goes on from there.
"""

import argparse
import json
import shutil
import subprocess
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import bench_real
import real_projects
from choose_corpus import PATHS
from projects import Project

RESULTS = real_projects.BENCH / "suites"
PACKAGES = ("gpytorch", "emcee", "blackjax", "dynesty")
STEPS = ("survey", "tune", "times", "seeds")
NEW_SEEDS = 5
TIMED_PAIRS = 2
NO_TIME_LIMIT = "3600"


def function_times(
    project: Project, suite: list[str], folder: Path
) -> dict[str, float]:
    """CPU seconds under plain pytest. A function that fails has none."""
    saved = folder / "times.tmp"
    options = ["--times-to", str(saved), "--times-up-to", NO_TIME_LIMIT]
    project.pytest("-p", "function_times", *options, *suite)
    return json.loads(saved.read_text())


def survey(project: Project, suite: list[str], folder: Path) -> dict:
    shutil.rmtree(project.root / ".flakyfix", ignore_errors=True)
    return logged(project, folder, "survey", *suite)


def logged(project: Project, folder: Path, name: str, *arguments: str) -> dict:
    """The command's report. Its progress and its page stay in `folder`."""
    page = ["--html", str(folder / f"{name}.html")]
    with (folder / f"{name}.log").open("w") as log:
        command = project.command(name, "--json", *page, *arguments)
        output = subprocess.check_output(command, cwd=project.root, stderr=log)
    return json.loads(output)


def paired_times(project: Project, suite: list[str], folder: Path, patch: Path) -> dict:
    """Each function's least time. The runs alternate, as a machine's speed drifts."""
    if not patch.exists():
        times = function_times(project, suite, folder)
        return {"before": times, "after": times}
    before, after = [], []
    for _ in range(TIMED_PAIRS):
        before.append(function_times(project, suite, folder))
        with project.patched(patch):
            after.append(function_times(project, suite, folder))
    return {"before": least(before), "after": least(after)}


def least(runs: list[dict[str, float]]) -> dict[str, float]:
    """For the functions that passed in every run."""
    passed = set.intersection(*map(set, runs))
    return {name: min(run[name] for run in runs) for name in sorted(passed)}


def changed_tests(report: dict) -> set[str]:
    changed = [test for test in report["tests"] if test["changes"]]
    return {count["test"] for test in changed for count in test["confirmations"]}


def on_new_seeds(project: Project, report: dict, patch: Path) -> dict:
    """The other tests are the same code as before, so only these can be worse."""
    reached = sorted(changed_tests(report))
    if not reached:
        return {"failures": 0, "runs": 0, "failures before": None}
    with project.patched(patch):
        failures, runs = bench_real.plain_pytest(project, reached, NEW_SEEDS)
    before = None
    if failures:
        before, _ = bench_real.plain_pytest(project, reached, NEW_SEEDS)
    return {"failures": failures, "runs": runs, "failures before": before}


def run_steps(package: str, project: Project, options: argparse.Namespace) -> dict:
    suite, folder = PATHS[package], RESULTS / package
    folder.mkdir(parents=True, exist_ok=True)
    patch, results = folder / "flakyfix.patch", {}

    def step(name: str, work: Callable[[], Any]) -> None:
        saved = folder / f"{name}.json"
        if not saved.exists() and name in options.steps:
            saved.write_text(json.dumps(work(), indent=1))
        if saved.exists():
            results[name] = json.loads(saved.read_text())

    limits = ["--quick", "--total-budget", options.total_budget, "-o", str(patch)]
    step("survey", lambda: survey(project, suite, folder))
    step("tune", lambda: logged(project, folder, "tune", *limits, *suite))
    step("times", lambda: paired_times(project, suite, folder, patch))
    step("seeds", lambda: on_new_seeds(project, results["tune"], patch))
    return results


def outcome_by_function(report: dict) -> dict[str, str]:
    outcomes: dict[str, str] = {}
    for test in report["tests"]:
        outcome = "draft" if test["draft"] else test["reason"] or test["verdict"]
        outcomes.setdefault(test["id"].partition("[")[0], outcome)
    for test in changed_tests(report):
        outcomes[test.partition("[")[0]] = "faster"
    return outcomes


def show(package: str, results: dict) -> None:
    before, after = results["times"]["before"], results["times"]["after"]
    surveyed, tuned = results["survey"], results["tune"]
    print(
        f"{package}: {sum(before.values()):.0f} s to {sum(after.values()):.0f} s, "
        f"in {tuned['cost']['wall_seconds'] / 60:.0f} min"
    )
    print("  failing only with the patch:", sorted(before.keys() - after.keys()))
    print("  on new seeds:", results["seeds"])
    outcomes = outcome_by_function(tuned)
    # The unchanged functions show how far the machine's speed drifted.
    changed = {name for name in after if outcomes.get(name) == "faster"}
    for kind, names in ("changed", changed), ("unchanged", after.keys() - changed):
        old, new = (sum(times.get(n, 0) for n in names) for times in (before, after))
        print(f"  {len(names)} {kind} functions: {old:.1f} s to {new:.1f} s")
    remaining: Counter[str] = Counter()
    for function, seconds in after.items():
        remaining[outcomes.get(function, "not tried")] += seconds
    for outcome, seconds in remaining.most_common():
        print(f"  {seconds:.0f} s remain in tests that are {outcome}")

    cost = surveyed["cost"]
    print(
        f"  the survey took {cost['wall_seconds'] / surveyed['seconds']:.1f} times the "
        f"suite's time, and {cost['cpu_seconds'] / surveyed['seconds']:.1f} in CPU"
    )
    ratios = [
        (test["expected_saving"] or 0) / (before[name] - after[name])
        for test in surveyed["tests"]
        if outcomes.get(name := test["id"]) == "faster" and name in after
    ]
    close = sum(0.5 <= ratio <= 2 for ratio in ratios)
    print(f"  {close} of {len(ratios)} savings were estimated within a factor of two")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", default=PACKAGES, help="packages")
    parser.add_argument("--python", help="an interpreter that has all the packages")
    parser.add_argument("--total-budget", default="1h")
    parser.add_argument("--steps", nargs="*", choices=STEPS, default=STEPS)
    options = parser.parse_args()
    packages = real_projects.packages()
    python = options.python or bench_real.interpreter(packages.values())
    for package in options.only:
        project = bench_real.project_of(packages[package], python)
        results = run_steps(package, project, options)
        if len(results) == len(STEPS):
            show(package, results)


if __name__ == "__main__":
    main()
