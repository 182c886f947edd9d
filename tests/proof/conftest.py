from types import SimpleNamespace

import pytest
from harness import Recorder
from simulated_tests import FUNCTION, STEPS
from simulation import Ledger, Suite

from flakyfix.config.settings import Settings
from flakyfix.core.trials import Case
from flakyfix.lab.lab import Lab
from flakyfix.proof.change import Change

CASE = Case(FUNCTION, FUNCTION)


class ScriptedRuns:
    """`ports.Runs`, on which `script(steps, trial)` gives each outcome."""

    width = queue_length = 1

    def __init__(self, script):
        self._script = script
        self.made = []  # the steps and the trial of each run
        self.failing_seeds = {}  # the simulated ledger reads this

    def submit(self, trials):
        return SimpleNamespace(result=lambda: self.first_runs(trials), cancel=list)

    def side_by_side(self, work, items):
        yield from map(work, items)

    def first_runs(self, trials):
        runs = [(int(t.edits[0].new) if t.edits else STEPS.value, t) for t in trials]
        self.made += runs
        return [self._script(*run) for run in runs]

    def check_warm_starts(self, trials, seconds):
        """Scripted runs all start alike."""


@pytest.fixture
def scripted():
    """Makes the change of one simulated test to `steps`, without any process."""

    def change(script, steps, purpose="cut", **settings):
        runs = ScriptedRuns(script)
        lab = Lab(runs, Ledger(runs), Settings(**settings))
        suite = Suite([CASE])
        return Change({STEPS: steps}, [CASE], purpose, lab, suite, Recorder(), [STEPS])

    return change
