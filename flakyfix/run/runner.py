"""Answers trials from the store or from a worker, and keeps the machine's faults out of the answers."""

import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic

from flakyfix.core.edits import Edit
from flakyfix.core.errors import BudgetSpent, UserError
from flakyfix.core.trials import Outcome, Stage, Trial
from flakyfix.run import environment
from flakyfix.run.gate import Gate
from flakyfix.run.jobs import Backend, Done, Job, T, Warming, Warmth
from flakyfix.run.process import Cancelled
from flakyfix.run.worker import Worker
from flakyfix.store.database import Store
from flakyfix.store.identity import Identity


def run_jobs(jobs: Sequence[Job], worker: Worker) -> list[Done]:
    return [worker.run(job) for job in jobs]


@dataclass(frozen=True)
class Ticket(Generic[T]):
    runner: "Runner"
    future: Future[T]
    cancelled: threading.Event

    def result(self) -> T:
        while not self.future.done():
            if time.monotonic() > self.runner.deadline:
                self.cancel()
                raise BudgetSpent
            self.runner.on_wait()
            wait([self.future], timeout=0.25)
        return self.future.result()

    def cancel(self) -> None:
        self.future.cancel()
        self.cancelled.set()


class Runner:
    def __init__(
        self,
        backend: Backend,
        store: Store,
        identity: Identity,
        say: Callable[[str], None],
    ):
        self.deadline = math.inf
        self.on_wait: Callable[[], None] = lambda: None
        self.runs: Counter[str] = Counter()
        self.cpu_seconds: defaultdict[str, float] = defaultdict(float)
        self.reused = 0  # runs that earlier calls made
        self._counted: set[int] = set()
        self.warmings: dict[str, Warming] = {}  # by test function
        self.colliding: set[str] = (
            set()
        )  # test functions that cannot run beside themselves
        self.store, self.say = store, say
        self._backend, self.identity = backend, identity
        self._gate = Gate(backend.width + backend.backlog)
        self._threads = ThreadPoolExecutor(
            backend.width + backend.backlog, "flakyfix-run"
        )
        self._lock = threading.Lock()
        self._open: set[threading.Event] = set()

    @property
    def width(self) -> int:
        return min(self._gate.limit, self._backend.width)

    def submit(
        self, trials: Sequence[Trial], anew: bool = False
    ) -> Ticket[list[Outcome]]:
        """One worker runs the trials in turn. `anew` runs them even if they are stored."""
        stored = [outcome for trial in trials if (outcome := self._stored(trial))]
        if anew or len(stored) < len(trials):
            return self.start(partial(self._answer, trials))
        uncounted = set(map(self._mark, trials)) - self._counted
        self._counted |= uncounted
        self.reused += len(uncounted)
        future: Future[list[Outcome]] = Future()
        future.set_result(stored)
        return Ticket(self, future, threading.Event())

    def run_task(
        self,
        module: str,
        request: dict[str, Any],
        edits: tuple[Edit, ...],
        limit: float,
    ) -> dict[str, Any] | None:
        """Call `run(request, loader)` of a probe module in a fresh process.

        Returns None if the process timed out or died.
        """
        task = partial(
            Worker.run_task, module=module, request=request, edits=edits, limit=limit
        )
        result, cpu_seconds = self.start(partial(self.use, task)).result()
        self.charge("guard", cpu_seconds)
        return result

    def start(self, work: Callable[[threading.Event], T]) -> Ticket[T]:
        cancel = threading.Event()
        self._open.add(cancel)
        future = self._threads.submit(work, cancel)
        future.add_done_callback(lambda _: self._open.discard(cancel))
        return Ticket(self, future, cancel)

    def use(
        self, task: Callable[[Worker], T], cancel: threading.Event, alone: bool = False
    ) -> T:
        with self._gate.enter(alone):
            if cancel.is_set():
                raise Cancelled
            return self._backend.use(task, cancel)

    def execute(self, jobs: Sequence[Job], cancel: threading.Event) -> list[Done]:
        """Run jobs, and run again those that the machine spoilt."""
        jobs = [replace(job, alone=job.alone or self._gate.limit == 1) for job in jobs]
        results = zip(jobs, self._once(jobs, cancel), strict=True)
        return [self._unspoilt(job, done, cancel) for job, done in results]

    def record(self, trial: Trial, outcome: Outcome) -> None:
        # The search and the guards stop runs early on purpose; only in confirmation is a time-out a failure.
        failure = not outcome.passed and (
            outcome.status != "timed out" or trial.stage == "confirm"
        )
        self.store.record(
            self.identity.subject(trial), trial.seed, trial.mode, outcome, failure
        )
        self._counted.add(self._mark(trial))

    def charge(self, stage: Stage, cpu_seconds: float, runs: int = 1) -> None:
        with self._lock:
            self.runs[stage] += runs
            self.cpu_seconds[stage] += cpu_seconds

    def restore_jobs(self) -> None:
        self._gate.resize(self._backend.width + self._backend.backlog)

    def _halve_jobs(self, why: str) -> None:
        if self.width > 1:
            self._gate.resize(self.width // 2)
            self.say(f"Running {self.width} at a time after this error: {why}")

    def cancel_all(self) -> None:
        for cancel in list(self._open):
            cancel.set()

    def close(self) -> None:
        self.cancel_all()
        self._threads.shutdown(cancel_futures=True)

    def _mark(self, trial: Trial) -> int:
        return hash((self.identity.subject(trial), trial.seed, trial.mode))

    def _stored(self, trial: Trial) -> Outcome | None:
        outcome = self.store.outcome(
            self.identity.subject(trial), trial.seed, trial.mode
        )
        # Limits follow measured times, so they differ a little from call to call.
        cut_short = (
            outcome
            and outcome.status == "timed out"
            and outcome.seconds < trial.limit / 2
        )
        return None if cut_short else outcome

    def _answer(
        self, trials: Sequence[Trial], cancel: threading.Event
    ) -> list[Outcome]:
        outcomes = [
            done.outcome for done in self.execute(list(map(self._job, trials)), cancel)
        ]
        for trial, outcome in zip(trials, outcomes, strict=True):
            self.record(trial, outcome)
        return outcomes

    def _job(self, trial: Trial) -> Job:
        function = trial.case.function
        warming = (
            Warming()
            if trial.mode == "committed"
            else self.warmings.get(function, Warming())
        )
        return Job(trial, warming, alone=function in self.colliding)

    def _once(self, jobs: Sequence[Job], cancel: threading.Event) -> list[Done]:
        results = self.use(
            partial(run_jobs, jobs), cancel, any(job.alone for job in jobs)
        )
        for job, done in zip(jobs, results, strict=True):
            self.charge(job.trial.stage, done.cpu_seconds)
        return results

    def _unspoilt(self, job: Job, done: Done, cancel: threading.Event) -> Done:
        first, function = done.outcome, job.trial.case.function
        if (
            done.warming.warmth < job.warming.warmth
            and function in self.warmings
            and not job.trial.edits
        ):
            self.warmings[function] = done.warming
        if (
            done.stuck
            and job.warming.warmth != Warmth.FRESH
            and function in self.warmings
        ):
            (done,) = self._once([replace(job, warming=Warming())], cancel)
            if (
                done.outcome.status != "timed out"
                and done.outcome.seconds < job.trial.limit / 2
            ):
                self.warmings[function] = Warming()
                self.say(
                    "A forked run hung where a fresh one did not, so every run now starts afresh."
                )
        if first.status == "faulted" or (
            not job.alone and environment.may_be_collision(first.error)
        ):
            (done,) = self._once([replace(job, alone=True)], cancel)
            if done.outcome.passed:
                self._halve_jobs(first.error.splitlines()[-1])
        if done.outcome.status != "faulted":
            return done
        if job.trial.edits:
            original = replace(
                job,
                trial=replace(job.trial, edits=(), limit=max(job.trial.limit, 600)),
                alone=True,
            )
            if self._once([original], cancel)[0].outcome.status != "faulted":
                (done,) = self._once([replace(job, alone=True)], cancel)
                if done.outcome.status == "faulted":  # the fault follows this candidate
                    return replace(
                        done, outcome=replace(done.outcome, status="errored")
                    )
                return done
        raise UserError(
            "environment-fault",
            f"{job.trial.case.id} cannot run on this machine, even alone:\n{done.outcome.error}",
            "This is not flakiness. Free the memory, device, disk or port, and repeat the command to continue.",
        )
