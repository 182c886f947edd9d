"""Runs a project's tests through flakyfix's own workers, in this process, without a whole tuning."""

import contextlib
import io
import os
import subprocess
import sys
from unittest import mock

from projects import Project

from flakyfix.cli import main
from flakyfix.config.settings import Settings
from flakyfix.core.subject import Request
from flakyfix.core.trials import Seeding
from flakyfix.git.checkout import Checkout
from flakyfix.pipeline.catalogue import Catalogue, Target
from flakyfix.pipeline.lab import open_lab
from flakyfix.report.progress import Progress

# Few confirming runs, and any saving will do: these keep end-to-end tests short.
LENIENT = ("--max-flake", "0.3", "--min-saving", "0")


class InProcess(Project):
    """Calls the command line in this process, which spares each test seconds of imports. The runs are real."""

    def flakyfix(self, *arguments, cwd=".", env=None):
        words, out, err = self.command(*arguments)[3:], io.StringIO(), io.StringIO()
        with contextlib.chdir(self.root / cwd), mock.patch.dict(os.environ, env or {}):
            with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
                status = main(words)
            return subprocess.CompletedProcess(
                words, status, out.getvalue(), err.getvalue()
            )


class Recorder(Progress):
    def __init__(self):
        super().__init__()
        self.said = []

    def say(self, text):
        self.said.append(text)


class Bench:
    def __init__(self, lab):
        self.lab = lab
        self.workspace, self.runner = lab.workspace, lab.runner
        self.said = lab.progress.said
        self.catalogue = Catalogue(lab)
        self.cases = {
            case.id.partition("::")[2]: case
            for case in self.catalogue.select([Target(".")])
        }

    def run(
        self, name, seeds=(0,), values=None, mode="probed", limit=None, seeding=None
    ):
        subject = self.lab.subject(self.cases[name], seeding or Seeding())
        return subject.run(
            Request(values, "search", seed, mode, limit=limit) for seed in seeds
        )

    def warm(self, name):
        """Learn how to start runs from one test, and use that for all."""
        self.lab.first_run(self.cases[name])
        warmings = self.lab.runner.warmings
        warmings.update(
            dict.fromkeys(
                (c.function for c in self.cases.values()),
                warmings[self.cases[name].function],
            )
        )
        return warmings[self.cases[name].function]

    def baseline(self, name):
        return self.lab.baseline(self.cases[name])

    def scan(self):
        return self.lab.scan([])

    def knob(self, name, test=""):
        return next(
            k
            for k in self.lab.scan([]).knobs
            if k.name == name and any(t.endswith(test) for t in k.tests)
        )


@contextlib.contextmanager
def bench(project, cwd=".", **settings):
    with contextlib.chdir(project.root / cwd):
        chosen = Settings(
            **{"python": project.python or sys.executable, "jobs": 1, **settings}
        )
        with open_lab(Checkout.find(project.root / cwd), chosen, Recorder(), []) as lab:
            yield Bench(lab)


def state_of(project):
    """All that is the user's: files, index, refs, stash and worktrees."""
    ours = {".git", ".flakyfix", "flakyfix.patch"}
    files = {
        path: path.read_bytes()
        for path in project.root.rglob("*")
        if path.is_file() and ours.isdisjoint(path.relative_to(project.root).parts)
    }
    listings = (
        ["ls-files", "--stage"],
        ["for-each-ref"],
        ["stash", "list"],
        ["worktree", "list"],
    )
    return files, [project.git(*command) for command in listings]


# Each step takes a fixed time without using a core, so the tests that tune it are quick and hardly feel the load.
DESCENT = """
    import time

    def descend(steps):
        time.sleep(steps * 1e-4)
        error = 0.5
        for _ in range(steps):
            error -= error * error
        return error
"""
DESCENT_TEST = """
    from descent import descend

    def test_descent():
        assert descend(steps=1500) < 0.02
"""
NOISY = """
    import random
    import time

    def mean(samples):
        time.sleep(samples * 1e-5)
        return random.gauss(1.0, samples**-0.5)
"""
NOISY_TEST = """
    from noisy import mean

    def test_mean():
        assert abs(mean(samples=12_000) - 1) < 0.2
"""
