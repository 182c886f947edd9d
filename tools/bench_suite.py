"""Runs `tune --slowest 10` unattended on a real suite, then that suite, patched."""

import argparse
import shutil
import subprocess
import time

import bench_real
import real_projects


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--package", default="emcee")
    parser.add_argument(
        "--tests", default="src/emcee/tests/unit", help="the suite's folder"
    )
    parser.add_argument(
        "--python",
        help="an interpreter that has the package's requirements (default: make one)",
    )
    parser.add_argument("--total-budget", default="5m")
    options = parser.parse_args()
    test = next(
        test
        for test in real_projects.load_tests()
        if test["package"] == options.package
    )
    project = bench_real.project_of(
        test, options.python or bench_real.interpreter([test])
    )
    shutil.rmtree(project.root / ".flakyfix", ignore_errors=True)
    limits = ["--total-budget", options.total_budget, "--max-flake", "0.05"]
    subprocess.run(
        project.command("tune", options.tests, "--slowest", "10", *limits),
        cwd=project.root,
        check=True,
    )
    project.git("apply", "flakyfix.patch")
    try:
        start = time.monotonic()
        subprocess.run(
            [project.python, "-m", "pytest", "-q", options.tests],
            cwd=project.root,
            check=True,
        )
        print(f"With the patch the suite passes in {time.monotonic() - start:.0f} s.")
    finally:
        project.git("apply", "--reverse", "flakyfix.patch")


if __name__ == "__main__":
    main()
