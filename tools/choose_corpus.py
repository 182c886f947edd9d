"""Applies the rule that fixes the slow corpus, and prints the tests that it gives.

From each project's paths below, the three slowest test functions that take 5 to 90 s
with all their cases. The paths are those with stochastic tests, as far as they can be
timed in minutes.
"""

import argparse
import json

import bench_real
import real_projects

PATHS = {
    "gpytorch": ["test/examples"],
    "emcee": ["src/emcee/tests"],
    "blackjax": ["tests/vi", "tests/sgmcmc", "tests/smc/test_tempered_smc.py"],
    "scikit-learn": ["sklearn/neural_network", "sklearn/manifold/tests/test_t_sne.py"],
    "dynesty": [
        f"tests/test_{name}.py" for name in ("ellipsoid", "periodic", "reflect")
    ],
    "stable-baselines3": [f"tests/test_{name}.py" for name in ("identity", "sde")],
}
LEAST_SECONDS, MOST_SECONDS = 5, 90
PER_PROJECT = 3


def function_times(package: str, python: str) -> dict[str, float]:
    saved = real_projects.BENCH / f"times-{package}.json"
    if not saved.exists():
        options = ["--times-to", str(saved), "--times-up-to", str(MOST_SECONDS)]
        project = bench_real.project_of(real_projects.packages()[package], python)
        project.pytest("-p", "function_times", *options, *PATHS[package])
    return json.loads(saved.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", help="an interpreter that has all the packages")
    options = parser.parse_args()
    python = options.python or bench_real.interpreter(real_projects.packages().values())
    for package in PATHS:
        times = function_times(package, python)
        fitting = [n for n in times if LEAST_SECONDS <= times[n] <= MOST_SECONDS]
        for name in sorted(fitting, key=times.get, reverse=True)[:PER_PROJECT]:
            print(f"{package} {name} {times[name]:.1f} s", flush=True)


if __name__ == "__main__":
    main()
