"""Sets up .venv, and runs lint, types, import rules and tests.

Arguments go to pytest.
"""

import os
import subprocess
import sys

from environments import for_development
from projects import REPOSITORY


def main() -> int:
    programs = for_development(".venv", "[dev,dask,github]")
    workers = 2 * (os.cpu_count() or 1)  # The slow tests spend much time asleep.
    commands = [
        ["ruff", "check", "."],
        ["ruff", "format", "--check", "."],
        ["mypy"],
        ["lint-imports"],
        ["pytest", "-q", "-n", str(workers), "--dist", "worksteal", *sys.argv[1:]],
    ]
    env = {
        name: value
        for name, value in os.environ.items()
        if name != "PYTHONDONTWRITEBYTECODE"
    }
    for name, *arguments in commands:
        print("$", name, *arguments, flush=True)
        if status := subprocess.run(
            [programs / name, *arguments], cwd=REPOSITORY, env=env
        ).returncode:
            return status
    return 0


if __name__ == "__main__":
    sys.exit(main())
