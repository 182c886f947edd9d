"""Repeats runs that the machine spoilt, so that its faults count neither way."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from flakyfix.core.errors import UserError
from flakyfix.run import environment
from flakyfix.run.jobs import Done, Job, Warming, Warmth

# A fresh run within this share of the limit shows that the forked one was not slow.
_CLEARLY_IN_TIME = 0.5
# The limit for a run of the unedited test, which may need far longer than a candidate.
_ORIGINAL_SECONDS = 600.0


@dataclass(frozen=True)
class Recovery:
    """Repeats a job with `run`, and tells the runner when to fork less or slow down."""

    run: Callable[[Job], Done]
    on_fork_hang: Callable[[Job], None]
    on_crowding: Callable[[str], None]  # gets the error that running alone cured

    def settle(self, job: Job, done: Done) -> Done:
        """The result that counts. Raises `UserError` if the machine cannot give one."""
        if done.stuck and done.warmth != Warmth.FRESH:
            done = self._repeat_fresh(job)
        error = done.outcome.error
        may_be_collision = not job.alone and environment.may_be_collision(error)
        if done.outcome.status == "faulted" or may_be_collision:
            done = self.run(replace(job, alone=True))
            if done.outcome.passed:
                self.on_crowding(error.splitlines()[-1])
        if done.outcome.status != "faulted":
            return done
        if (job.trial.edits or job.trial.has_faults) and self._original_runs(job):
            return self._blame_edits(job)
        raise UserError(
            "environment-fault",
            f"{job.trial.case.id} cannot run on this machine, even alone:\n"
            f"{done.outcome.error}",
            "This is not flakiness. Free the memory, device, disk or port, "
            "and repeat the command to continue.",
        )

    def _repeat_fresh(self, job: Job) -> Done:
        """A fork hangs if its parent held a lock, or had threads that it needs."""
        done = self.run(replace(job, warming=Warming()))
        if done.outcome.seconds < _CLEARLY_IN_TIME * job.trial.limit:
            self.on_fork_hang(job)
        return done

    def _original_runs(self, job: Job) -> bool:
        limit = max(job.trial.limit, _ORIGINAL_SECONDS)
        original = replace(job.trial, edits=(), faults=(), wraps=(), limit=limit)
        done = self.run(replace(job, trial=original, alone=True))
        return done.outcome.status != "faulted"

    def _blame_edits(self, job: Job) -> Done:
        """The machine is well now, so a fault that comes again is the candidate's."""
        done = self.run(replace(job, alone=True))
        if done.outcome.status == "faulted":
            return replace(done, outcome=replace(done.outcome, status="errored"))
        return done
