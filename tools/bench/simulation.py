"""Tunes simulated tests with the real schedule, loop and guards.

Only the ports of flakyfix/lab/ports.py are simulated.
"""

import heapq
import math
import random
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from types import SimpleNamespace

from simulated_tests import FUNCTION, Model

from flakyfix.config.settings import Settings
from flakyfix.core.budget import Budget
from flakyfix.core.errors import BudgetSpent
from flakyfix.core.file_runs import WholeFiles
from flakyfix.core.records import Tuning
from flakyfix.core.trials import (
    Case,
    Check,
    FilesOutcome,
    ObservedReach,
    OldFailures,
    Outcome,
)
from flakyfix.lab.discovery import Discovery
from flakyfix.lab.lab import Lab
from flakyfix.lab.ports import Reached
from flakyfix.report.progress import Progress
from flakyfix.tune.schedule import Schedule
from flakyfix.tune.units import units_of

TEST_FILE = FUNCTION.partition("::")[0]
LIBRARY = "simulated.py"
_SOURCES = {
    LIBRARY: b"def estimate(total):\n    return 0.5 * total\n",
    TEST_FILE: b"def test():\n    assert error < 1\n",
}
_ARCS = ((LIBRARY, 0, 2, 1), (LIBRARY, 2, 0, 1))
_WHERE = f"{TEST_FILE}:2"
_TRUE_RESULT = 10  # of `estimate`, so that the tests allow an error of a tenth
_TIMING_NOISE = 0.1  # in logs


@cache
def _bias(faults) -> float:
    """What these faults add to a test's error. The faulty library is really run."""
    source = _SOURCES[LIBRARY]
    for edit in sorted(faults, reverse=True):
        end = edit.offset + len(edit.old)
        source = source[: edit.offset] + edit.new + source[end:]
    names = {"_flakyfix_faults_": SimpleNamespace(shortened=lambda result: 0)}
    exec(source, names)
    return abs(names["estimate"](2 * _TRUE_RESULT) - _TRUE_RESULT)


class Cluster:
    """`ports.Runs`, with a clock of its own. Each model is one case of one function."""

    def __init__(self, *models: Model, width: int = 2):
        self.models = {
            Case(f"{FUNCTION}[{position}]", FUNCTION, position): model
            for position, model in enumerate(models)
        }
        self.width = self.queue_length = width
        self.now = 0.0
        self.deadline = math.inf
        self.runs = Counter()  # by the stage of their seeds
        self.seconds = Counter()
        self.searched = []  # the seconds of each run that the loop made to choose
        self._progress = Silence()
        self.runs_of_original = 0
        self.failing_seeds = {}  # by case and edits
        self._stored = {}
        self._free = [0.0] * width  # when each worker is
        self._waiting = []

    @contextmanager
    def within(self, budget, progress):
        self.deadline, self._progress = self.now + budget.left, progress
        yield

    def submit(self, trials):
        job = _Job(self, trials, self.now)
        if all(self._key(trial) in self._stored for trial in trials):
            job.outcomes = [self._stored[self._key(trial)] for trial in trials]
        else:
            self._waiting.append(job)
        return job

    def side_by_side(self, work, items):
        yield from map(work, items)

    def first_runs(self, trials):
        return self.submit(trials).result()

    def check_warm_starts(self, trials, seconds):
        """Simulated runs all start alike."""

    def wait_for(self, job):
        self._start_jobs(lambda: job in self._waiting)
        if job.end > max(self.deadline, self.now):
            self.now = max(self.deadline, self.now)
            raise BudgetSpent
        self.now = max(self.now, job.end)
        self._start_jobs(lambda: self._free[0] <= self.now)

    def withdraw(self, job):
        """A job that has started runs to its end, which is the dearer case."""
        if job in self._waiting:
            self._waiting.remove(job)

    def _start_jobs(self, goes_on):
        while self._waiting and goes_on():
            job = self._waiting.pop(0)
            job.end = max(heapq.heappop(self._free), job.submitted)
            for trial in job.trials:
                if self._key(trial) not in self._stored:
                    job.end += self._run(trial)
                job.outcomes.append(self._stored[self._key(trial)])
            heapq.heappush(self._free, job.end)

    def _key(self, trial):
        return trial.case, trial.edits, trial.faults, trial.seed, trial.mode

    def _run(self, trial) -> float:
        model = self.models[trial.case]
        by_offset = {edit.offset: float(edit.new) for edit in trial.edits}
        values = {k: by_offset[k.offset] for k in model.knobs if k.offset in by_offset}
        setting = model.setting(values)
        generator = random.Random(repr((trial.case.id, trial.seed, setting)))
        error = model.error(setting, generator.uniform(1e-12, 1 - 1e-12))
        error += _bias(trial.faults)
        seconds = model.seconds(values) * generator.lognormvariate(0, _TIMING_NOISE)
        status = "passed" if error < 1 else "failed"
        if seconds > trial.limit:
            status, seconds = "timed out", trial.limit
        checks = ()
        if model.has_margin and status != "timed out":
            checks = (
                Check("error", error, 1.0, True, _WHERE, "error < 1", "distance"),
            )
        self._stored[self._key(trial)] = Outcome(
            status,
            seconds,
            "error < 1",
            checks,
            reached={"error": f"{_WHERE}: error < 1"},
            failed_at="error" if status == "failed" else "",
            fingerprint=hash(error),
            drawn=True,
            arcs=_ARCS,
        )
        if error >= 1 and not trial.faults:
            self.failing_seeds.setdefault((trial.case, trial.edits), []).append(
                trial.seed
            )
        self.runs[trial.stage] += 1
        self.seconds[trial.stage] += seconds
        self.runs_of_original += not trial.edits
        if self._progress.is_searching:
            self.searched.append(seconds)
        return seconds


@dataclass(eq=False)
class _Job:
    cluster: Cluster
    trials: list
    submitted: float
    outcomes: list = field(default_factory=list)
    end: float = 0.0

    def result(self):
        self.cluster.wait_for(self)
        return list(self.outcomes)

    def cancel(self):
        self.cluster.withdraw(self)


class Ledger:
    """`ports.Ledger`, in memory."""

    def __init__(self, cluster: Cluster):
        self._cluster = cluster
        self.attempts = {}  # by test, the candidates in order

    def peek(self, test, trial):
        spent = self.attempts.get(test, [])
        candidate = trial.case.id, trial.edits
        return spent.index(candidate) if candidate in spent else len(spent)

    def spend(self, test, trial, executed):
        number = self.peek(test, trial)
        spent = self.attempts.setdefault(test, [])
        if number == len(spent):
            spent.append((trial.case.id, trial.edits))
        return number

    def failing_seeds(self, trial):
        return self._cluster.failing_seeds.get((trial.case, trial.edits), [])

    def old_failures(self, test, trial):
        return OldFailures()


class Suite:
    """`ports.Suite`: one function with one line of project code, and no other test."""

    def __init__(self, cases):
        self._cases = tuple(cases)

    def reaches(self, knob, case):
        return True

    def reached(self, knobs):
        return Reached(self._cases)

    def observe(self, knobs, known):
        return ObservedReach(self._cases, finished=True)

    def narrowed(self, knobs, case):
        return {}

    def per_case(self, knob, kept):
        return None

    def discover(self, case):
        return Discovery()

    def comments_quoting(self, knob):
        return []

    def affected_files(self, knobs):
        return [TEST_FILE]

    def cases_in(self, paths):
        return list(self._cases) if paths else []

    def whole_files(self, paths, before, after, reached):
        passing = FilesOutcome({case.id: "passed" for case in self._cases}, {}, True, 0)
        return WholeFiles(lambda _: passing, lambda _: passing, self._cases, [FUNCTION])

    def named_bug(self, case):
        return None

    def read(self, path):
        return _SOURCES[path]


class Silence(Progress):
    is_searching = False

    def stage(self, stage, detail=""):
        self.is_searching = stage == "search"
        super().stage(stage, detail)

    def say(self, text):
        pass


def tune(
    cluster: Cluster,
    ledger: Ledger | None = None,
    progress: Progress | None = None,
    left: float = math.inf,
    **options,
) -> Tuning:
    """What became of the function. The options are `Settings`.

    The budget is ample if unset. `left` is the total budget.
    """
    settings = Settings(**{"budget": 1e6, "goal": "fast", **options})
    lab = Lab(cluster, ledger or Ledger(cluster), settings)
    knobs = {case: model.knobs for case, model in cluster.models.items()}
    seconds = {case.id: model.seconds(None) for case, model in cluster.models.items()}
    total, suite = Budget(left, lambda: cluster.now), Suite(cluster.models)
    units = units_of(knobs, seconds)
    schedule = Schedule(units, seconds, lab, suite, total, progress or Silence())
    schedule.run()
    # A cure comes after the attempt at a cut, and has the last word.
    return max(schedule.tunings, key=lambda each: (bool(each.proof), each.is_cure))


def patch_of(tuning: Tuning):
    """The confirmed values, or None for no change."""
    return tuning.confirmed.values if tuning.confirmed else None
