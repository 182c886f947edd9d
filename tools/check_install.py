"""Installs flakyfix outside the checkout, as a user would, and tunes a fixture.

The fixture's interpreter lacks flakyfix.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from environments import create
from projects import REPOSITORY, Project


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "source", choices=["wheel", "git"], help="both take what is committed"
    )
    parser.add_argument("--python", default=sys.executable, help="runs flakyfix")
    parser.add_argument(
        "--project-python", default=sys.executable, help="runs the tests"
    )
    parser.add_argument(
        "--pytest",
        default="pytest",
        help="the project's requirement, such as pytest==7.0.1",
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, requirement = Path(name), f"git+{REPOSITORY.as_uri()}"
        if options.source == "wheel":
            pip = [
                options.python,
                "-m",
                "pip",
                "wheel",
                "--quiet",
                "--no-deps",
                "--wheel-dir",
                folder,
                requirement,
            ]
            subprocess.run(pip, check=True)
            requirement = str(next(folder.glob("flakyfix-*.whl")))
        flakyfix = (
            create(folder / "tool", requirement, python=options.python) / "flakyfix"
        )
        project = Project.create(folder / "project", "monte_carlo")
        python = (
            create(
                project.root / ".venv", options.pytest, python=options.project_python
            )
            / "python"
        )
        test = "tests/test_integrate.py::test_seeded"
        command = [
            flakyfix,
            "tune",
            test,
            "--python",
            python,
            "--max-flake",
            "0.05",
            "--json",
            "--html",
            "page.html",
        ]
        (result,) = json.loads(
            subprocess.run(
                command, cwd=project.root, check=True, stdout=subprocess.PIPE
            ).stdout
        )["tests"]
        if result["verdict"] != "faster":
            sys.exit(
                f"Expected a faster test, got {result['verdict']}: {result['message']}"
            )
        project.git("apply", "flakyfix.patch")
        subprocess.run(
            [python, "-m", "pytest", "-q", test], cwd=project.root, check=True
        )


if __name__ == "__main__":
    main()
