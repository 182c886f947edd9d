"""Kills `tune` at random moments, and checks that no kill leaves anything behind."""

import argparse
import contextlib
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil
from projects import Project

TEST = "tests/test_integrate.py::test_seeded"
KILL_AFTER_SECONDS = (0.3, 5.0)  # from start-up to about the end of a tuning
GRACE_SECONDS = 5  # for the watchdog to end the workers
POLL_SECONDS = 0.05
MARK = "SOAK"  # a variable that every process of a call inherits


class Soak:
    """A project with staged and unstaged changes, and the calls made in it."""

    def __init__(self, folder: Path, python: str) -> None:
        self.folder = folder
        self.project = Project.create(folder / "project", "monte_carlo")
        self.project.python = python
        source = self.project.root / TEST.partition("::")[0]
        source.write_text(source.read_text().replace("2_000_000", "400_000"))
        self.project.write({"staged.txt": "staged"}).git("add", "staged.txt")
        self.project.write({"staged.txt": "unstaged"})
        self.env = {MARK: str(folder)}
        self.seed = 0
        self.scratch_folders: set[Path] = set()

    def arguments(self) -> list[str]:
        limits = ["--max-flake", "0.05", "--min-saving", "0.01"]
        output = ["-o", str(self.folder / "out.patch")]
        return ["tune", TEST, *limits, *output, "--seed", str(self.seed)]

    def kill_after(self, seconds: float) -> str | None:
        """Returns the stage that the call was killed in; None if it ended first."""
        log = self.folder / "log"
        with log.open("w") as output:
            call = subprocess.Popen(
                self.project.command(*self.arguments()),
                cwd=self.project.root,
                env=os.environ | self.env,
                stdout=output,
                stderr=output,
            )
        with contextlib.suppress(subprocess.TimeoutExpired):
            call.wait(seconds)
        call.kill()
        status = call.wait()
        said = log.read_text()
        if status == 0:
            self.seed += 1  # or every later call would only read the store
            return None
        if status != -signal.SIGKILL:
            sys.exit(f"A call after a kill exited with {status}:\n{said}")
        self._note_scratch_folders()
        last_line = (said.splitlines() or ["start"])[-1]
        # With several workers, a line starts with the name of its test.
        stage = last_line.strip().removeprefix(TEST.partition("::")[2] + "; ")
        return re.split("[;:]", stage)[0]

    def checkout_state(self) -> object:
        """The user's files, index, refs and stash."""
        root = self.project.root
        files = {}
        for path in root.rglob("*"):
            top = path.relative_to(root).parts[0]
            if path.is_file() and top not in (".git", ".flakyfix"):
                files[path] = path.read_bytes()
        index = (root / ".git/index").read_bytes()
        refs = self.project.git("for-each-ref")
        return files, index, refs, self.project.git("stash", "list")

    def survivors(self) -> list[psutil.Process]:
        """The processes of our calls that still run once the watchdog had its time."""
        deadline = time.monotonic() + GRACE_SECONDS
        while self._processes() and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        return self._processes()

    def leftovers(self) -> list[str]:
        """Worktrees and temporary folders of killed calls."""
        _, *worktrees = self.project.git("worktree", "list").splitlines()
        return worktrees + [str(path) for path in self.scratch_folders if path.exists()]

    def _note_scratch_folders(self) -> None:
        for record in (self.project.root / ".flakyfix/calls").glob("*"):
            if not record.suffix:
                self.scratch_folders.add(Path(record.read_text(), record.name))

    def _processes(self) -> list[psutil.Process]:
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                is_ours = process.environ().get(MARK) == self.env[MARK]
                if is_ours and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found


def kill_repeatedly(soak: Soak, kills: int) -> Counter[str]:
    """Returns the kills by stage. Exits at the first that does any harm."""
    generator = random.Random(0)
    before = soak.checkout_state()
    stages: Counter[str] = Counter()
    while stages.total() < kills:
        stage = soak.kill_after(generator.uniform(*KILL_AFTER_SECONDS))
        if stage is not None:
            stages[stage] += 1
        survivors = soak.survivors()
        if survivors:
            sys.exit(f"Processes outlived kill {stages.total()}: {survivors}")
        if soak.checkout_state() != before:
            sys.exit(f"The checkout changed at kill {stages.total()}.")
    return stages


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--python", default=sys.executable)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        soak = Soak(Path(folder), options.python)
        stages = kill_repeatedly(soak, options.kills)
        (result,) = soak.project.json(*soak.arguments(), env=soak.env)["tests"]
        if soak.leftovers():
            sys.exit(f"Left after the next call: {soak.leftovers()}")
    print(f"{options.kills} kills left nothing of ours.")
    print(f"The next call ended as {result['verdict']}. Kills by stage: {dict(stages)}")


if __name__ == "__main__":
    main()
