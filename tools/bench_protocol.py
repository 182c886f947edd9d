"""flakyfix beside the known protocol for tuning a test.

That is Optuna's TPE, with 50 candidates of 30 fresh processes each, scored by pass or
fail. Both get the same knobs, ranges and varied seeds. In full the protocol takes
hours. So by default its outcomes come from warm runs that stop at a candidate's first
failure, and its CPU time is that of 30 such runs plus 30 measured fresh starts.
--in-full runs it as written.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import bench_real
import optuna
import real_projects
import workers
from projects import Project

from flakyfix.core.ranges import consistent, least, most
from flakyfix.core.requests import Request
from flakyfix.core.trials import failed
from flakyfix.run.jobs import Warming

CANDIDATES, RUNS, REJECTED = 50, 30, 1e9
FIXTURES = {
    "monte_carlo": "tests/test_integrate.py::test_seeded",
    "sgd": "tests/test_regression.py::test_seeded",
    "mcmc": "tests/test_metropolis.py::test_unseeded",
    "reinforcement": "tests/test_trainer.py::test_policy_learns",
}
REAL = {
    name: ("emcee", f"src/emcee/tests/unit/test_autocorr.py::{name}")
    for name in ("test_nd", "test_1d")
}


def protocol(warm_test, in_full: bool) -> tuple[dict | None, float]:
    """The best values, and the CPU time."""
    case, knobs = warm_test.case, warm_test.knobs
    warm = warm_test.runner.warmings[case.function]

    def cpu_a_run(first, runs, until=lambda outcome: False):
        before, count = warm_test.cpu_seconds, sum(warm_test.runner.runs.values())
        runs = warm_test.lab.series(case, first, runs, until)
        return runs, (warm_test.cpu_seconds - before) / max(
            1, sum(warm_test.runner.runs.values()) - count
        )

    smallest = {knob: least(knob) for knob in knobs if knob.kind == "work"}
    warm_cpu = cpu_a_run(Request(smallest, "guard"), 10)[1]
    warm_test.runner.warmings[case.function] = Warming()
    start_up = cpu_a_run(Request(smallest, "guard", 10), 4)[1] - warm_cpu
    if not in_full:
        warm_test.runner.warmings[case.function] = warm

    study, total, tried = (
        optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0)),
        0.0,
        [],
    )
    for number in range(CANDIDATES):
        trial = study.ask()
        values = {}
        for knob in knobs:
            suggest = (
                trial.suggest_int
                if isinstance(knob.value, int)
                else trial.suggest_float
            )
            values[knob] = suggest(
                f"{knob.where}:{knob.column}", least(knob), most(knob, False), log=True
            )
        first = Request(values, "search", 10_000 + RUNS * number)
        runs, cpu = cpu_a_run(first, RUNS, lambda run: failed(run) and not in_full)
        total += RUNS * (cpu if in_full else cpu + start_up)
        passed = consistent(values, knobs) and not any(map(failed, runs))
        study.tell(
            trial, statistics.fmean(run.seconds for run in runs) if passed else REJECTED
        )
        tried.append(values)
    warm_test.runner.warmings[case.function] = warm
    return tried[
        study.best_trial.number
    ] if study.best_value < REJECTED else None, total


def compare(name: str, project: Project, test: str, options) -> float:
    shutil.rmtree(project.root / ".flakyfix", ignore_errors=True)
    report = project.json("tune", test, "--budget", "30m")
    new = {
        (change["line"], change["name"]): change["new"]
        for change in report["tests"][0]["changes"]
    }
    with workers.opened(project, test, seed=1) as warm_test:
        knobs = warm_test.knobs
        theirs, their_cpu = protocol(warm_test, options.in_full)
        ours = {
            knob: new[knob.line, knob.name]
            for knob in knobs
            if (knob.line, knob.name) in new
        }
        baseline, cells = warm_test.baseline, []
        for values, cpu in ((ours, report["cost"]["cpu_seconds"]), (theirs, their_cpu)):
            runs = warm_test.lab.series(
                warm_test.case, Request(values, "confirm"), options.seeds * bool(values)
            )
            speedup = (
                baseline.seconds / statistics.median(run.seconds for run in runs)
                if runs
                else 1
            )
            cells += [
                f"{cpu:.0f}",
                f"{speedup:.1f}",
                f"{sum(map(failed, runs))} of {len(runs)}",
            ]
    floor = bench_real.floor_of(report) if report["patch"] else float("nan")
    stages = " + ".join(
        f"{seconds / floor:.1f}"
        for seconds in report["cost"]["stage_cpu_seconds"].values()
    )
    ratio = their_cpu / report["cost"]["cpu_seconds"]
    cells += [
        f"{ratio:.0f}",
        f"{report['cost']['cpu_seconds'] / floor:.1f} = {stages}",
        report["cost"]["runs"]["search"],
    ]
    print("|", name, "|", " | ".join(map(str, cells)), "|", flush=True)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "only",
        nargs="*",
        default=[*FIXTURES, *REAL],
        help="fixtures, or names of real tests",
    )
    parser.add_argument(
        "--python",
        help="an interpreter that has the real tests' packages (default: make one)",
    )
    parser.add_argument(
        "--seeds", type=int, default=400, help="new seeds on which each result is tried"
    )
    parser.add_argument("--in-full", action="store_true")
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    print(
        "| Test | Our CPU s | Speed-up | Failures "
        "| Protocol's CPU s | Speed-up | Failures | CPU ratio "
        "| Our CPU / floor | Search runs |\n" + "|---" * 10 + "|"
    )
    ratios = []
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            if name in FIXTURES:
                project, test = Project.create(Path(folder), name), FIXTURES[name]
                project.python = options.python or sys.executable
            else:
                package, test = REAL[name]
                real = next(
                    each
                    for each in real_projects.load_tests()
                    if each["package"] == package
                )
                project = bench_real.project_of(
                    real, options.python or bench_real.interpreter([real])
                )
            ratios.append(compare(name, project, test, options))
    ratio = statistics.geometric_mean(ratios)
    print(f"\nThe protocol takes {ratio:.0f} times our CPU (geometric mean).")


if __name__ == "__main__":
    main()
