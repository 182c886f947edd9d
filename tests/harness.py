"""Runs a project's tests through flakyfix's own workers, from this process."""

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
from flakyfix.lab import project as adapters
from flakyfix.lab.catalogue import Target
from flakyfix.lab.subjects import Subjects
from flakyfix.report.progress import Progress

# Few confirming runs, any saving, and one worker to warm: these keep tests short.
LENIENT = ("--max-flake", "0.3", "--min-saving", "0", "--jobs", "1")


class InProcess(Project):
    """Calls the command line in this process, to spare imports. The runs are real."""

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
    """A project's tests on real workers, by the part of their ids after `::`."""

    def __init__(self, workspace, settings, progress):
        self.workspace, self.runner = workspace, workspace.runner
        self.settings, self.progress, self.said = settings, progress, progress.said
        self.catalogue = adapters.catalogue_of(workspace, progress)
        self.runs = adapters.WorkerRuns(self.runner, settings.fork)
        self.subjects = Subjects(self.runs, workspace.ledger, settings)
        self.cases = {
            case.id.partition("::")[2]: case
            for case in self.catalogue.select([Target(".")])
        }

    def run(
        self, name, seeds=(0,), values=None, mode="probed", limit=None, seeding=None
    ):
        subject = self.subjects.subject(self.cases[name], seeding or Seeding())
        return subject.run(
            Request(values, "search", seed, mode, limit=limit) for seed in seeds
        )

    def warm(self, name):
        """Learn how to start runs from one test, and use that for all."""
        case = self.cases[name]
        trial = self.subjects.trial(case, Seeding(), Request(None, "baseline", 0))
        self.runs.first_run(trial)
        self.runs.check_warm_start(trial)
        warming = self.runner.warmings[case.function]
        for other in self.cases.values():
            self.runner.warmings[other.function] = warming
        return warming

    def baseline(self, name):
        return self.subjects.baseline(self.cases[name])

    def scan(self):
        return adapters.scan_of(self.workspace, self.settings, [])

    def knob(self, name, test=""):
        return next(
            knob
            for knob in self.scan().knobs
            if knob.name == name and any(each.endswith(test) for each in knob.tests)
        )


@contextlib.contextmanager
def bench(project, cwd=".", **settings):
    with contextlib.chdir(project.root / cwd):
        chosen = Settings(
            **{"python": project.python or sys.executable, "jobs": 1, **settings}
        )
        checkout, progress = Checkout.find(project.root / cwd), Recorder()
        with adapters.opened(checkout, chosen, progress, []) as workspace:
            yield Bench(workspace, chosen, progress)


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


# Each step takes a fixed time without using a core, so the tests that tune it are
# quick and hardly feel the load.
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
