"""Sets up .venv-demo, tunes a copy of the SGD fixture, and shows the result."""

import subprocess
import sys
import tempfile
from pathlib import Path

from environments import for_development
from projects import Project


def main() -> int:
    programs = for_development(".venv-demo", "", "pytest")
    with tempfile.TemporaryDirectory() as folder:
        project = Project.create(Path(folder), "sgd")
        command = ["tune", "tests/test_regression.py::test_seeded"]
        print("$ flakyfix", *command, flush=True)
        python = ["--python", str(programs.parent)]
        return subprocess.run(
            [programs / "flakyfix", *command, *python], cwd=project.root
        ).returncode


if __name__ == "__main__":
    sys.exit(main())
