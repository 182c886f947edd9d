"""Answers trials from the store, or hands them to workers."""

import math
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any, Generic, NamedTuple, TypeVar

from flakyfix.core.budget import Budget
from flakyfix.core.edits import Edit
from flakyfix.core.errors import BudgetSpent
from flakyfix.core.trials import Outcome, Stage, Trial
from flakyfix.run.gate import Gate
from flakyfix.run.jobs import (
    Backend,
    Cancelled,
    Done,
    Executor,
    Job,
    ProbeTask,
    T,
    Warming,
    Warmth,
)
from flakyfix.run.recovery import Recovery
from flakyfix.run.stored_runs import StoredRuns
from flakyfix.store.database import Store
from flakyfix.store.identity import Identity

A = TypeVar("A")

_WAIT_SECONDS = 0.25  # between looks at the deadline, and redraws of the progress
# Results are read in order. With this many jobs queued for each worker, one slow run at
# the head of the queue does not leave the others without work.
_QUEUED_PER_WORKER = 4


@dataclass(frozen=True)
class Ticket(Generic[T]):
    """Work that has been started. Unlike a future, it can be stopped while it runs."""

    future: Future[T]
    cancelled: threading.Event
    while_waiting: Callable[[], None]

    def result(self) -> T:
        """Raises `BudgetSpent`, and stops the work, when the deadline has passed."""
        while not self.future.done():
            try:
                self.while_waiting()
            except BudgetSpent:
                self.cancel()
                raise
            wait([self.future], timeout=_WAIT_SECONDS)
        return self.future.result()

    def cancel(self) -> None:
        self.future.cancel()
        self.cancelled.set()


class _Waiter(NamedTuple):
    """A thread that waits for runs."""

    budget: Budget
    on_wait: Callable[[], None]
    lane: int  # the thread whose work it does


class Runner:
    """Runs trials in parallel, stores their outcomes, and counts what they cost."""

    def __init__(
        self,
        backend: Backend,
        store: Store,
        identity: Identity,
        say: Callable[[str], None],
    ):
        self.store = store
        self.identity = identity
        self.say = say
        self.stored_runs = StoredRuns(store, identity)
        self.runs: Counter[str] = Counter()  # by stage
        self.cpu_seconds: defaultdict[str, float] = defaultdict(float)  # by stage
        self.warmings: dict[str, Warming] = {}  # by test function
        self.collected_warmings: dict[str, Warming] = {}  # by file, for first runs
        self.colliding: set[str] = set()  # functions that cannot run beside themselves

        self._backend = backend
        self._capacity = backend.width + backend.backlog
        self._gate = Gate(self._capacity)
        self._threads = ThreadPoolExecutor(self._capacity, "flakyfix-run")
        self._lock = threading.Lock()
        self._waiters: dict[int, _Waiter] = {}  # by thread
        self._unfinished: set[threading.Event] = set()

    @property
    def width(self) -> int:
        """How many runs go at once."""
        return min(self._gate.limit, self._backend.width)

    @property
    def queue_length(self) -> int:
        """How many jobs a caller should have under way.

        Threads that share the workers keep to their own, which so stay warm for them.
        """
        sharing = len(self._sharers())
        if sharing > 1:
            return math.ceil(self.width / sharing)
        return _QUEUED_PER_WORKER * self.width

    def _sharers(self) -> list[_Waiter]:
        main = threading.main_thread().ident
        return [each for thread, each in self._waiters.copy().items() if thread != main]

    def within(
        self, budget: Budget, on_wait: Callable[[], None]
    ) -> AbstractContextManager[None]:
        """Once `budget` ends, this thread's waits raise `BudgetSpent`."""
        return self._waiting_as(_Waiter(budget, on_wait, threading.get_ident()))

    @contextmanager
    def _waiting_as(self, waiter: _Waiter | None) -> Iterator[None]:
        thread = threading.get_ident()
        outer = self._waiters.pop(thread, None)
        if waiter:
            self._waiters[thread] = waiter
        try:
            yield
        finally:
            self._waiters.pop(thread, None)
            if outer:
                self._waiters[thread] = outer

    @property
    def reused(self) -> int:
        """How many runs were taken from earlier calls."""
        return self.stored_runs.reused

    def submit(
        self, trials: Sequence[Trial], anew: bool = False
    ) -> Ticket[list[Outcome]]:
        """One worker runs the trials in turn, so that their times can be compared.

        Neighbours that differ only in their cases share a process, and its fixtures.
        Each outcome is that of a run alone, with the time of the shared set-up. A
        trial that does not pass is mostly run again alone, and that result counts.

        With `anew`, they are run even if they are stored.
        """
        stored = list(filter(None, map(self._stored, trials)))
        if anew or len(stored) < len(trials):
            return self.start(partial(self._run, trials, anew))
        return self._from_store(trials, stored)

    def run_task(
        self,
        module: str,
        request: dict[str, Any],
        edits: tuple[Edit, ...],
        limit: float,
    ) -> dict[str, Any] | None:
        """Call `run(request, loader)` of a probe module, in a fresh process.

        The request gains "pytest_args". Returns None if the process timed out or died.
        """
        work = partial(_run_task, ProbeTask(module, request, edits, limit))
        result, cpu_seconds = self.start(partial(self.use, work)).result()
        self.charge("guard", cpu_seconds)
        return result

    def start(self, work: Callable[[threading.Event], T]) -> Ticket[T]:
        """Call `work` in a thread, with the event that cancels it."""
        cancel = threading.Event()
        self._unfinished.add(cancel)
        future = self._threads.submit(work, cancel)
        future.add_done_callback(lambda _: self._unfinished.discard(cancel))
        return Ticket(future, cancel, self.while_waiting)

    def side_by_side(
        self, work: Callable[[A], T], items: Sequence[A]
    ) -> Generator[T, None, None]:
        """For work that waits for one run after another, and so leaves workers idle.

        It takes none from other lanes, as they would have to warm up again.
        """
        thread = threading.get_ident()
        outer = self._waiters.get(
            thread, _Waiter(Budget(math.inf), lambda: None, thread)
        )
        lanes = {outer.lane, *(each.lane for each in self._sharers())}
        width = math.ceil(self.width / len(lanes))
        if len(items) < 2 or width == 1:
            yield from map(work, items)
            return
        inner = outer._replace(budget=outer.budget.part(math.inf))

        def in_thread(item: A) -> T:
            with self._waiting_as(inner):
                return work(item)

        with (
            self._waiting_as(None),
            ThreadPoolExecutor(width, "flakyfix-by") as threads,
        ):
            try:
                yield from threads.map(in_thread, items)
            finally:
                inner.budget.interrupt()  # the other threads have to stop too

    def use(
        self,
        work: Callable[[Executor], T],
        cancel: threading.Event,
        alone: bool = False,
        path: str = "",
    ) -> T:
        """Wait for a free worker, and call `work` with it."""
        with self._gate.enter(alone):
            if cancel.is_set():
                raise Cancelled
            return self._backend.use(work, cancel, path)

    def execute(self, jobs: Sequence[Job], cancel: threading.Event) -> list[Done]:
        """Run jobs on one worker, and repeat those that the machine spoilt."""
        if self._gate.limit == 1:
            jobs = [replace(job, alone=True) for job in jobs]
        recovery = Recovery(
            run=lambda job: self._execute_once([job], cancel)[0],
            on_fork_hang=self._stop_forking,
            on_crowding=self._halve_jobs,
        )
        return list(map(recovery.settle, jobs, self._execute_once(jobs, cancel)))

    def job_for(self, trial: Trial) -> Job:
        """How the trial would be run now."""
        function = trial.case.function
        warming = self.warmings.get(function, Warming())
        if trial.mode == "committed":
            warming = Warming()
        return Job(trial, warming, alone=function in self.colliding)

    def limit_warmth(self, function: str, warmth: Warmth) -> None:
        """Start a function's runs no warmer than this, in later calls too."""
        with self._lock:
            warming = self.warmings.get(function)
            if warming is None or warming.warmth <= warmth:
                return
            self.warmings[function] = replace(warming, warmth=warmth)
            self.store.remember(self._warmth_key(function), int(warmth))

    def set_preloads(self, function: str, other: Warming) -> None:
        with self._lock:
            self.warmings[function] = replace(
                self.warmings[function], packages=other.packages, library=other.library
            )

    def stored_warmth_limit(self, function: str) -> Warmth:
        stored = self.store.recall(self._warmth_key(function))
        if stored is None:
            return Warmth.COLLECTED
        return Warmth(stored)

    def charge(self, stage: Stage, cpu_seconds: float, runs: int = 1) -> None:
        with self._lock:
            self.runs[stage] += runs
            self.cpu_seconds[stage] += cpu_seconds

    def restore_jobs(self) -> None:
        """Go back to full width, after faults of the machine have narrowed it."""
        self._gate.resize(self._capacity)

    def cancel_all(self) -> None:
        for cancel in self._unfinished.copy():
            cancel.set()

    def close(self) -> None:
        self.cancel_all()
        self._threads.shutdown(cancel_futures=True)

    def while_waiting(self) -> None:
        waiter = self._waiters.get(threading.get_ident())
        if waiter:
            if not waiter.budget.left:
                raise BudgetSpent
            waiter.on_wait()

    def _warmth_key(self, function: str) -> str:
        return self.identity.key("warmth limit", function)

    def _stored(self, trial: Trial) -> Outcome | None:
        return self.stored_runs.find(trial, self.job_for(trial).warming.warmth)

    def _from_store(
        self, trials: Sequence[Trial], outcomes: list[Outcome]
    ) -> Ticket[list[Outcome]]:
        for trial in trials:
            self.stored_runs.count_reuse(trial)
        future: Future[list[Outcome]] = Future()
        future.set_result(outcomes)
        return Ticket(future, threading.Event(), self.while_waiting)

    def _run(
        self, trials: Sequence[Trial], anew: bool, cancel: threading.Event
    ) -> list[Outcome]:
        groups = [list(group) for _, group in groupby(trials, _process_key)]
        outcomes: dict[Trial, Outcome] = {}
        if len(groups) == 1 and not anew:  # or else all are needed for the comparison
            stored = ((trial, self._stored(trial)) for trial in trials)
            outcomes = {trial: outcome for trial, outcome in stored if outcome}
            groups = [[trial for trial in trials if trial not in outcomes]]
        if any(group[1:] for group in groups):
            outcomes |= self._run_in_groups(groups, cancel)
        outcomes |= self._run_alone([t for t in trials if t not in outcomes], cancel)
        return [outcomes[trial] for trial in trials]

    def _run_alone(
        self, trials: Sequence[Trial], cancel: threading.Event
    ) -> dict[Trial, Outcome]:
        jobs = list(map(self.job_for, trials))
        results = self.execute(jobs, cancel) if jobs else []
        outcomes = {}
        for trial, done in zip(trials, results, strict=True):
            self.stored_runs.record(trial, done.warmth, done.outcome)
            outcomes[trial] = done.outcome
        return outcomes

    def _run_in_groups(
        self, groups: list[list[Trial]], cancel: threading.Event
    ) -> dict[Trial, Outcome]:
        """Each group in one process. Returns the outcomes that need no further run.

        Of the trials that fail on one line, the first shows alone whether the shared
        process is to blame.
        """
        jobs = list(map(self._shared_job, groups))
        settled = {}
        for trials, done in zip(groups, self._execute_once(jobs, cancel), strict=True):
            outcomes = (done.outcome, *done.follower_outcomes)
            is_real: dict[str, bool] = {}  # by where it fails
            for trial, outcome in zip(trials, outcomes, strict=False):
                place = _place_of_failure(outcome)
                if _stands(trial, outcome) or is_real.get(place):
                    settled[trial] = outcome
                    self.stored_runs.record(trial, done.warmth, outcome)
                elif place and place not in is_real:
                    settled |= self._run_alone([trial], cancel)
                    is_real[place] = _place_of_failure(settled[trial]) == place
        return settled

    def _shared_job(self, trials: list[Trial]) -> Job:
        jobs = list(map(self.job_for, trials))
        return Job(
            trials[0],
            min((job.warming for job in jobs), key=lambda warming: warming.warmth),
            alone=any(job.alone for job in jobs),
            followers=tuple(trials[1:]),
        )

    def _execute_once(self, jobs: Sequence[Job], cancel: threading.Event) -> list[Done]:
        alone = any(job.alone for job in jobs)
        results = self.use(
            partial(_run_jobs, jobs), cancel, alone, jobs[0].trial.case.path
        )
        for job, done in zip(jobs, results, strict=True):
            runs = 1 + len(done.follower_outcomes)
            self.charge(job.trial.stage, done.cpu_seconds, runs)
            self.limit_warmth(job.trial.case.function, done.max_warmth)
        return results

    def _stop_forking(self, job: Job) -> None:
        self.limit_warmth(job.trial.case.function, Warmth.FRESH)
        self.say(
            "A forked run hung where a fresh one did not, "
            "so every run now starts afresh."
        )

    def _halve_jobs(self, error: str) -> None:
        if self.width > 1:
            self._gate.resize(self.width // 2)
            self.say(f"Running {self.width} at a time after this error: {error}")


def _stands(trial: Trial, outcome: Outcome) -> bool:
    """Whether an outcome from a shared process needs no run alone.

    Alone, a test might draw other numbers from a shared generator. A second chance
    would hide that it is flaky.
    """
    failed_by_chance = outcome.status == "failed" and outcome.drawn
    is_caught = outcome.status in ("failed", "errored") and trial.has_faults
    return outcome.passed or failed_by_chance or is_caught


def _place_of_failure(outcome: Outcome) -> str:
    is_in_test = outcome.status in ("failed", "errored")
    return outcome.error.partition("\n")[0] if is_in_test else ""


def _process_key(trial: Trial) -> object:
    return (
        trial.case.path,
        trial.edits,
        trial.faults,
        trial.wraps,
        trial.seed,
        trial.mode,
        trial.seeding,
    )


# A cluster pickles these two, so they cannot be lambdas or methods of the runner.


def _run_jobs(jobs: Sequence[Job], worker: Executor) -> list[Done]:
    return [worker.run(job) for job in jobs]


def _run_task(task: ProbeTask, worker: Executor) -> tuple[dict[str, Any] | None, float]:
    return worker.run_task(task)
