"""Cures real tests that fail on some seeds, and rechecks them with plain pytest.

Each result is saved as it comes, and a later call goes on from there.
"""

import argparse
import json
import os
import re
import shutil

import bench_real
import real_projects

RESULTS = real_projects.BENCH / "flaky"
KERNELS = "sklearn/tests/test_kernel_approximation.py"
MASS_MATRIX = "tests/adaptation/test_mass_matrix.py::MassMatrixAdaptationTest"
MUTUAL_INFO = "sklearn/feature_selection/tests/test_mutual_info.py"
LOCAL_BEST = "tests/optimizers/test_local_best.py::TestLocalBestOptimizer"
TESTS = [
    ("scikit-learn", f"{KERNELS}::test_skewed_chi2_sampler"),
    ("scikit-learn", "sklearn/mixture/tests/test_gaussian_mixture.py::test_sample"),
    ("pyswarms", f"{LOCAL_BEST}::test_obj_with_kwargs"),
    ("blackjax", f"{MASS_MATRIX}::test_welford_adaptation_(3, False)__with_jit"),
    ("scikit-learn", f"{KERNELS}::test_rbf_sampler"),
    ("scikit-learn", f"{KERNELS}::test_polynomial_count_sketch[2.5-3-5000-2.5]"),
    ("scikit-learn", f"{MUTUAL_INFO}::test_compute_mi_cd[float64]"),
]
SEEDS = 200


def cure(package: str, test: str, python: str, budget: str) -> dict:
    saved = RESULTS / (re.sub(r"\W+", "-", test) + ".json")
    if saved.exists():
        return json.loads(saved.read_text())
    entry = real_projects.packages()[package]
    project, patch = bench_real.project_of(entry, python), saved.with_suffix(".patch")
    shutil.rmtree(project.root / ".flakyfix", ignore_errors=True)
    options = ["--goal", "stable", "--budget", budget, "-o", str(patch)]
    report = project.json("tune", test, *options)
    report["before"] = bench_real.plain_pytest(project, [test], SEEDS)
    if report["patch"]:
        with project.patched(patch):
            report["after"] = bench_real.plain_pytest(project, [test], SEEDS)
    saved.write_text(json.dumps(report, indent=1))
    return report


def row(package: str, test: str, report: dict) -> str:
    result = report["tests"][0]
    changes = ["{name} {old} to {new}".format(**each) for each in result["changes"]]
    cells = [
        f"{package} `{test.partition('::')[2]}`",
        "{} of {}".format(*report["before"]),
        ", ".join(changes) or f"`{result['reason']}`",
        f"{result['seconds_after'] - result['seconds']:.2f} s" if changes else "",
        "{} of {}".format(*report["after"]) if changes else "",
    ]
    return "| " + " | ".join(cells) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="parts of node ids")
    parser.add_argument("--python", help="an interpreter that has all the packages")
    parser.add_argument("--budget", default="10m")
    options = parser.parse_args()
    python = options.python or bench_real.interpreter(real_projects.packages().values())
    # A skipped case cannot be confirmed, so it would block the cure of its function.
    os.environ["SKLEARN_RUN_FLOAT32_TESTS"] = "1"
    RESULTS.mkdir(parents=True, exist_ok=True)
    print("| Test | Failed before | Cure | Added | Failed after |\n" + "|---" * 5 + "|")
    for package, test in TESTS:
        if any(part in test for part in options.only or [""]):
            print(row(package, test, cure(package, test, python, options.budget)))


if __name__ == "__main__":
    main()
