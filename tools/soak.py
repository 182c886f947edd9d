"""Kills `tune` at random moments, and checks each time that the checkout is as it was and that no process lives on."""

import argparse
import contextlib
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from projects import Project

TUNE = ("tune", "tests/test_integrate.py::test_seeded", "--max-flake", "0.05")


def state(project: Project) -> tuple:
    files = {
        path: path.read_bytes()
        for path in project.root.rglob("*")
        if path.is_file()
        and {".git", ".flakyfix"}.isdisjoint(path.relative_to(project.root).parts)
    }
    return (
        files,
        (project.root / ".git/index").read_bytes(),
        project.git("for-each-ref"),
        project.git("stash", "list"),
    )


def survivors(mark: str) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if (
                process.environ().get("SOAK") == mark
                and process.status() != psutil.STATUS_ZOMBIE
            ):
                found.append(process)
    return found


def is_write_probe(path: Path) -> bool:
    """tempfile.gettempdir() writes and removes such a file, and a kill can fall in between."""
    return (
        len(path.name) == 8 and path.is_file() and path.read_bytes() in (b"", b"blat")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--python", default=sys.executable)
    options = parser.parse_args()
    generator, stages = random.Random(0), {}
    with tempfile.TemporaryDirectory() as name:
        project, temporary = (
            Project.create(Path(name, "project"), "monte_carlo"),
            Path(name, "tmp"),
        )
        project.python = options.python
        temporary.mkdir()
        source = project.root / "tests/test_integrate.py"
        source.write_text(source.read_text().replace("2_000_000", "400_000"))
        project.write({"staged.txt": "staged"}).git("add", "staged.txt")
        before, env = (
            state(project.write({"staged.txt": "unstaged"})),
            {"SOAK": name, "TMPDIR": str(temporary)},
        )
        arguments = [*TUNE, "--min-saving", "0.01", "-o", str(Path(name, "out.patch"))]
        seed = kills = 0
        while kills < options.kills:
            command = project.command(*arguments, "--seed", str(seed))
            with Path(name, "log").open("w+") as log:
                call = subprocess.Popen(
                    command,
                    cwd=project.root,
                    env=os.environ | env,
                    stdout=log,
                    stderr=log,
                )
                with contextlib.suppress(subprocess.TimeoutExpired):
                    call.wait(generator.uniform(0.3, 5))
                call.kill()
                status = call.wait()
                log.seek(0)
                said = log.read()
            if status == 0:
                seed += 1  # or every later call would only read the store
            elif status == -9:
                kills += 1
                stage = (
                    (said.splitlines() or ["start"])[-1]
                    .strip()
                    .replace(";", ":")
                    .partition(":")[0]
                )
                stages[stage] = stages.get(stage, 0) + 1
            else:
                sys.exit(f"A call after a kill exited with {status}:\n{said}")
            deadline = time.monotonic() + 5
            while survivors(name) and time.monotonic() < deadline:
                time.sleep(0.05)
            if left := survivors(name):
                sys.exit(f"Processes outlived kill {kills}: {left}")
            if state(project) != before:
                sys.exit(f"The checkout changed at kill {kills}.")
        verdict = project.json(*arguments, "--seed", str(seed), env=env)["tests"][0][
            "verdict"
        ]
        probes = [path for path in temporary.iterdir() if is_write_probe(path)]
        if len(project.git("worktree", "list").splitlines()) > 1 or set(
            temporary.iterdir()
        ) != set(probes):
            sys.exit(
                f"Left after the next call: {project.git('worktree', 'list')}{list(temporary.iterdir())}"
            )
        print(
            f"{kills} kills left nothing of ours, and the next call ended as {verdict}. Kills by stage: {stages}"
        )
        print(f"Python's own write probes left in the temporary folder: {len(probes)}")


if __name__ == "__main__":
    main()
