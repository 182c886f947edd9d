"""Throwaway git repositories for the tests, the demo and the benchmarks."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
FIXTURES = REPOSITORY / "fixtures"
RUN_TESTS = ("survey", "tune", "measure", "verify")


@dataclass
class Project:
    root: Path
    python: str = sys.executable

    @classmethod
    def create(cls, root: Path, fixture: str | None = None) -> "Project":
        root.mkdir(parents=True, exist_ok=True)
        project = cls(root.resolve())
        project.git("init", "-q", "-b", "main")
        if fixture:
            shutil.copytree(
                FIXTURES / fixture,
                root,
                dirs_exist_ok=True,
                ignore=shutil.ignore_patterns("__pycache__"),
            )
            project.commit()
        return project

    def write(self, files: dict[str, str | bytes]) -> "Project":
        """Text is dedented; bytes are written as they are."""
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(
                content
                if isinstance(content, bytes)
                else textwrap.dedent(content).lstrip("\n").encode()
            )
        return self

    def git(self, *arguments: str) -> str:
        identity = [
            "-c",
            "user.name=flakyfix",
            "-c",
            "user.email=flakyfix@example.invalid",
        ]
        done = subprocess.run(
            ["git", *identity, *arguments],
            cwd=self.root,
            capture_output=True,
            errors="replace",
        )
        if done.returncode:
            raise RuntimeError(f"git {' '.join(arguments)}: {done.stderr}")
        return done.stdout

    def commit(self, files: dict[str, str | bytes] | None = None) -> "Project":
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "--no-gpg-sign", "-m", "Change")
        return self

    @contextmanager
    def patched(self, patch: Path) -> Iterator[None]:
        self.git("apply", str(patch))
        try:
            yield
        finally:
            self.git("apply", "--reverse", str(patch))

    def command(self, name: str, *arguments: str) -> list[str]:
        python = ["--python", self.python] if name in RUN_TESTS else []
        return [sys.executable, "-m", "flakyfix", name, *python, *arguments]

    def flakyfix(
        self, *arguments: str, cwd: str = ".", env: dict | None = None
    ) -> subprocess.CompletedProcess:
        return subprocess.run(
            self.command(*arguments),
            cwd=self.root / cwd,
            env={**os.environ, **(env or {})},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )

    def pytest(self, *arguments: str) -> subprocess.CompletedProcess:
        """Plain pytest on one thread."""
        path = [self.root / "src", self.root]
        threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        env = {**os.environ, **threads, "PYTHONPATH": os.pathsep.join(map(str, path))}
        quiet = ["-q", "--tb=no", "-p", "no:cacheprovider", "--rootdir=."]
        return subprocess.run(
            [self.python, "-B", "-m", "pytest", *quiet, *arguments],
            cwd=self.root,
            env=env,
            capture_output=True,
            text=True,
        )

    def json(
        self, name: str, *arguments: str, status: int | None = 0, **options
    ) -> dict:
        """A `status` of None takes success and a rejection alike."""
        done = self.flakyfix(name, "--json", *arguments, **options)
        if done.returncode not in ((0, 1) if status is None else (status,)):
            raise RuntimeError(
                f"flakyfix {name} exited with {done.returncode}:\n"
                f"{done.stderr}\n{done.stdout[:3000]}"
            )
        return json.loads(done.stdout)
