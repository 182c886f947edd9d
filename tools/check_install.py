"""Installs flakyfix outside the checkout, as a user would, and tunes a fixture.

The fixture's interpreter lacks flakyfix.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from environments import create
from projects import REPOSITORY, Project

GIT_URL = f"git+{REPOSITORY.as_uri()}"


def from_git(folder: Path, python: str) -> Path:
    """Like the other installers, it returns the folder of the installed programs."""
    return create(folder / "tool", GIT_URL, python=python)


def from_wheel(folder: Path, python: str) -> Path:
    build = [python, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir"]
    subprocess.run([*build, folder, GIT_URL], check=True)
    wheel = next(folder.glob("flakyfix-*.whl"))
    return create(folder / "tool", str(wheel), python=python)


def as_the_action(folder: Path, python: str) -> Path:
    """Run the install step of action.yml, in a checkout that shadows pip and venv."""
    action = folder / "action"
    subprocess.run(["git", "clone", "--quiet", REPOSITORY, action], check=True)
    for module in ("pip.py", "venv.py"):
        (folder / module).write_text("raise SystemExit('The checkout was imported.')")
    variables = {"PYTHON": python, "RUNNER_TEMP": folder, "GITHUB_ACTION_PATH": action}
    script = install_step((action / "action.yml").read_text())
    subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script],
        cwd=folder,
        env={**os.environ, **variables},
        check=True,
    )
    programs = folder / "flakyfix-venv/bin"
    needs_the_extra = "import flakyfix.github.pull_request"
    subprocess.run([programs / "python", "-I", "-c", needs_the_extra], check=True)
    return programs


def install_step(action: str) -> str:
    """Read as text, since this runs before any package, such as PyYAML, is there."""
    step = action.partition("- name: Install flakyfix\n")[2].partition("\n\n")[0]
    return textwrap.dedent(step.partition("run: |\n")[2])


INSTALLERS = {"wheel": from_wheel, "git": from_git, "action": as_the_action}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", choices=INSTALLERS, help="all take what is committed")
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
        folder = Path(name)
        flakyfix = INSTALLERS[options.source](folder, options.python) / "flakyfix"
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
