"""Tunes simulated tests with the real pipeline. Only its ports are simulated."""

import heapq
import math
import random
from collections import Counter
from dataclasses import dataclass, field

from simulated_tests import Model

from flakyfix.config.settings import Settings
from flakyfix.core.budget import Budget
from flakyfix.core.errors import BudgetSpent
from flakyfix.core.records import Tuning
from flakyfix.core.trials import Case, Check, FilesOutcome, ObservedReach, Outcome
from flakyfix.lab.discovery import Discovery
from flakyfix.lab.ports import Reached
from flakyfix.lab.subjects import Subjects
from flakyfix.proof.guards.files import WholeFiles
from flakyfix.report.progress import Progress
from flakyfix.tune.tuning import Task, Tuner

FUNCTION = "test_simulated.py::test"
LIBRARY = "simulated.py"
_TIMING_NOISE = 0.1  # in logs


class Cluster:
    """`ports.Runs`, with a clock of its own. Each model is one case of one function."""

    def __init__(self, *models: Model, width: int = 2):
        self.models = {
            Case(f"{FUNCTION}[{position}]", FUNCTION, position): model
            for position, model in enumerate(models)
        }
        self.width = width
        self.now = 0.0
        self.deadline = math.inf
        self.runs = Counter()  # by stage
        self.seconds = Counter()  # by stage
        self.runs_of_original = 0
        self.failing_seeds = {}  # by case and edits
        self._stored = {}
        self._notes = {}
        self._free = [0.0] * width  # when each worker is
        self._waiting = []

    def submit(self, trials):
        job = _Job(self, trials, self.now)
        if all(self._key(trial) in self._stored for trial in trials):
            job.outcomes = [self._stored[self._key(trial)] for trial in trials]
        else:
            self._waiting.append(job)
        return job

    submit_together = submit

    def first_run(self, trial):
        return self.submit([trial]).result()[0]

    def check_warm_start(self, trial, is_final=True):
        """As the real one: a fresh run, then two warm ones at once."""
        key = ("warm start", *self._key(trial))
        if key not in self._notes:
            self._notes[key] = self.first_run(trial)
            repeats = [_Job(self, [trial], self.now, anew=True) for _ in range(2)]
            self._waiting += repeats
            for job in repeats:
                job.result()

    def recall(self, *key):
        return self._notes.get(key)

    def remember(self, value, *key):
        self._notes[key] = value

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
                if job.anew or self._key(trial) not in self._stored:
                    job.end += self._run(trial)
                job.outcomes.append(self._stored[self._key(trial)])
            heapq.heappush(self._free, job.end)

    def _key(self, trial):
        return trial.case, trial.edits, trial.seed, trial.mode

    def _run(self, trial) -> float:
        model = self.models[trial.case]
        numbers = [edit for edit in trial.edits if edit.path != LIBRARY]
        by_offset = {edit.offset: float(edit.new) for edit in numbers}
        values = {k: by_offset[k.offset] for k in model.knobs if k.offset in by_offset}
        setting = model.setting(values)
        generator = random.Random(repr((trial.case.id, trial.seed, setting)))
        error = model.error(setting, generator.uniform(1e-12, 1 - 1e-12))
        error += 10 * (len(numbers) < len(trial.edits))  # any fault is a gross one
        seconds = model.seconds(values) * generator.lognormvariate(0, _TIMING_NOISE)
        status = "passed" if error < 1 else "failed"
        if seconds > trial.limit:
            status, seconds = "timed out", trial.limit
        checks = ()
        if model.has_margin and status != "timed out":
            checks = (Check("error", error, 1.0, text="error < 1", role="distance"),)
        self._stored[self._key(trial)] = Outcome(
            status,
            seconds,
            "error < 1",
            checks,
            fingerprint=hash(error),
            drawn=True,
            arcs=((LIBRARY, 0, 2, 1),),
        )
        if error >= 1:
            self.failing_seeds.setdefault((trial.case, trial.edits), []).append(
                trial.seed
            )
        self.runs[trial.stage] += 1
        self.seconds[trial.stage] += seconds
        self.runs_of_original += not trial.edits
        return seconds


@dataclass(eq=False)
class _Job:
    cluster: Cluster
    trials: list
    submitted: float
    anew: bool = False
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

    def narrowed(self, values, case):
        return None

    def per_case(self, knob, kept):
        return None

    def discover(self, case):
        return Discovery()

    def comments_quoting(self, knob):
        return []

    def whole_files(self, knobs, edits, reached):
        passing = FilesOutcome({case.id: "passed" for case in self._cases}, {}, True, 0)
        return WholeFiles(lambda _: passing, lambda _: passing, len(self._cases), ())

    def cases_in_affected_files(self, knobs):
        return len(self._cases)

    def named_bug(self, case):
        return None

    def read(self, path):
        return b"def half(x):\n    return 0.5 * x\n"


class Silence(Progress):
    def say(self, text):
        pass


def tune(
    cluster: Cluster,
    ledger: Ledger | None = None,
    progress: Progress | None = None,
    left: float = math.inf,
    **options,
) -> Tuning:
    """Tune the first case. The options are `Settings`; the budget is ample if unset.

    `left` is what a total budget has left for this test.
    """
    settings = Settings(**{"budget": 1e6, "goal": "fast", **options})
    budget = Budget(min(settings.budget, left), lambda: cluster.now)
    cluster.deadline = budget.deadline
    case, model = next(iter(cluster.models.items()))
    subjects = Subjects(cluster, ledger or Ledger(cluster), settings)
    task, suite = Task(case, model.knobs, {}), Suite(cluster.models)
    progress = progress or Silence()
    return Tuner(task, subjects, cluster, suite, settings, budget, progress).run()


def patch_of(tuning: Tuning):
    """The confirmed values, or None for no change."""
    return tuning.confirmed.values if tuning.confirmed else None
