"""Runs a project's tests through flakyfix's own workers, from this process."""

import contextlib
import io
import os
import subprocess
import sys
import threading
from functools import cached_property
from unittest import mock

from projects import Project

from flakyfix.cli import main
from flakyfix.config.settings import Settings
from flakyfix.core.requests import Request
from flakyfix.core.trials import Seeding
from flakyfix.git.checkout import Checkout
from flakyfix.lab import originals
from flakyfix.lab import project as adapters
from flakyfix.lab.catalogue import Target
from flakyfix.proof.change import Change
from flakyfix.report.progress import Progress
from flakyfix.run.warming import check_warm_start

# Few confirming runs, any saving, and one worker to warm: these keep tests short.
LENIENT = ("--max-flake", "0.3", "--min-saving", "0", "--jobs", "1")
# For tests in which the distance from a cliff plays no part. It spares those runs.
BRIEF = (*LENIENT, "--headroom", "1")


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

    def __init__(self, project):
        self.project, self.lab, self.catalogue = project, project.lab, project.catalogue
        self.workspace, self.runner = project.workspace, project.workspace.runner
        self.settings, self.progress = project.settings, project.progress
        self.said = self.progress.said
        self.cases = {
            case.id.partition("::")[2]: case
            for case in self.catalogue.select([Target(".")])
        }

    def trial(self, name, seed=0, values=None, seeding=None, **request):
        """Further keywords are fields of a `Request`."""
        asked = Request(values, "search", seed, seeding=seeding or Seeding(), **request)
        return self.lab.trial(self.cases[name], asked)

    def run(self, name, seeds=(0,), **request):
        trials = [self.trial(name, seed, **request) for seed in seeds]
        started = [self.runner.submit([trial]) for trial in trials]
        return [pending.result()[0] for pending in started]

    def warm(self, name):
        """Learn how to start runs from one test, and use that for all."""
        trial = self.trial(name)
        self.lab.runs.first_runs([trial])
        check_warm_start(self.runner, trial)
        warming = self.runner.warmings[trial.case.function]
        for other in self.cases.values():
            self.runner.warmings[other.function] = warming
        return warming

    def warmth_of_run(self, name, **request):
        job = self.runner.job_for(self.trial(name, **request))
        return self.runner.execute([job], threading.Event())[0].warmth

    def baseline(self, name):
        originals.look_at(self.lab, [self.cases[name]])
        return self.lab.baselines[self.cases[name]]

    def scan(self):
        return self._scan

    def knob(self, name, test=""):
        return next(
            knob
            for knob in (*self.scan().knobs, *self.scan().candidates)
            if knob.name == name and any(each.endswith(test) for each in knob.tests)
        )

    def change(self, test, purpose="cut", **numbers):
        """New values for numbers of `test`, with every case that they reach.

        Give it to `prove`, `apply` or `first_failure`.
        """
        case = self.cases[test]
        values = {self.knob(name, case.function): v for name, v in numbers.items()}
        reached = list(dict.fromkeys([case, *self.suite.reached(values).cases]))
        knobs = [knob for knob in self.scan().knobs if self.suite.reaches(knob, case)]
        return Change(
            values, reached, purpose, self.lab, self.suite, self.progress, knobs
        )

    @cached_property
    def suite(self):
        return adapters.ProjectSuite(self.project, self.scan())

    @cached_property
    def _scan(self):
        return adapters.scan_of(self.workspace, [])


@contextlib.contextmanager
def bench(project, cwd=".", **settings):
    with contextlib.chdir(project.root / cwd):
        chosen = Settings(
            **{"python": project.python or sys.executable, "jobs": 1, **settings}
        )
        checkout = Checkout.find(project.root / cwd)
        with adapters.opened(checkout, chosen, Recorder(), []) as opened:
            yield Bench(opened)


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
