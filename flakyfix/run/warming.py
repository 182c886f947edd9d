"""Finds the warmest start whose runs behave as fresh ones do.

`first_run` learns what to import ahead, and assumes the best. `check_warm_start` tests
that assumption, on a trial that may be much cheaper than the original test.
"""

import os
from collections.abc import Iterator
from dataclasses import asdict, replace
from enum import Enum, auto
from functools import partial

from pydantic import TypeAdapter

from flakyfix.core.trials import Outcome, Trial, may_be_random
from flakyfix.run import hash_seeds
from flakyfix.run.jobs import Done, Job, Warming, Warmth
from flakyfix.run.observations import remember_observation
from flakyfix.run.runner import Runner
from flakyfix.run.worker import is_uncollected

# A warm run that takes this much longer than the fresh one has hung.
_HANG_FACTOR = 4
_HANG_EXTRA_SECONDS = 5.0
# Code that makes sets is tried under more hash seeds, as many as fit in this CPU time.
_HASH_SEED_SECONDS = 4.0
# With the first three runs, this misses an even chance about once in 4,000 times.
_MAX_EXTRA_HASH_SEEDS = 10
# These read the bytecode of functions, and may reject the hooks of an observed run.
_COMPILERS = frozenset({"numba", "torch._dynamo"})


class _Difference(Enum):
    """Why a warm run ended differently from a fresh one with the same seed."""

    HASH_SEED = auto()
    WARMTH = auto()
    CHANCE = auto()  # no run repeats, as with os.urandom


def first_run(runner: Runner, trial: Trial, fork: bool) -> Outcome:
    """Run a trial fresh, and let later runs of its function start as warm as can be."""
    function = trial.case.function
    key = runner.identity.key("preloads", function)
    remembered = runner.store.recall(key)
    outcome = runner.stored_runs.find(trial, Warmth.FRESH)
    learnt = None
    if remembered is not None and outcome is not None:
        runner.stored_runs.count_reuse(trial)
        learnt = TypeAdapter(Warming).validate_python(remembered)
    else:
        done = _drawing_hash_seeds_if_blind(_observed_run(runner, trial))
        outcome = done.outcome
        runner.stored_runs.record(trial, Warmth.FRESH, outcome)
        if outcome.status != "skipped":  # it may not have got to its imports
            learnt = done.learnt
            if done.observation is not None:
                remember_observation(runner, trial.case, done.observation)
        is_outdone = learnt is None and remembered is not None  # by another case
        if not (outcome.status == "timed out" or is_uncollected(outcome) or is_outdone):
            runner.store.remember(key, asdict(learnt or Warming()))

    learnt = learnt or Warming()
    if not fork or not hasattr(os, "fork"):
        learnt = Warming(draws_hash_seed=learnt.draws_hash_seed)
    if function not in runner.warmings:
        warmth = min(learnt.warmth, runner.stored_warmth_limit(function))
        warming = replace(_sharing_preloads(runner, learnt), warmth=warmth)
        runner.warmings[function] = warming
    if runner.warmings[function].warmth == Warmth.FRESH:
        return outcome
    # Or every warm run would seem to save that time, whatever its setting.
    seconds = max(0.0, outcome.seconds - outcome.lazy_import_seconds)
    return replace(outcome, seconds=seconds)


def check_warm_start(runner: Runner, trial: Trial, is_final: bool = True) -> None:
    """Lower the warmth of the trial's function until its runs agree with fresh ones.

    It also finds out whether they can run side by side. This takes three runs, or two
    if the trial is that of `first_run`, and more only if there is cause for doubt.
    If it is not final, and the trial fails, further hash seeds are left to a later one.
    """
    function = trial.case.function
    if runner.width == 1 and _warmth(runner, trial) == Warmth.FRESH:
        return
    subject = runner.identity.subject(trial)
    is_forked = _warmth(runner, trial) != Warmth.FRESH
    is_parallel = runner.width > 1
    checked = ("warm start", subject, trial.seed, trial.mode, is_parallel, is_final)
    collides = runner.store.recall(runner.identity.key(*checked, is_forked))
    if collides is None:
        fresh = _fresh_outcome(runner, trial)
        if fresh.status in ("timed out", "skipped") or is_uncollected(fresh):
            return  # there is nothing to compare
        collides = _compare(runner, trial, fresh, is_final or fresh.passed)
        # A check of forked runs covers fresh ones too, but not the other way round.
        for forked in {is_forked, False}:
            runner.store.remember(runner.identity.key(*checked, forked), collides)
    if collides and function not in runner.colliding:
        runner.colliding.add(function)
        runner.say(
            f"{function} fails beside another run of itself, "
            "so its runs go one at a time."
        )


def _observed_run(runner: Runner, trial: Trial) -> Done:
    # Under edits, the lines and columns that are seen would not be the source's.
    (done,) = _run(runner, Job(trial, learn=True, observe=not trial.edits))
    has_compiler = done.learnt and _COMPILERS.intersection(done.learnt.packages)
    if done.observation and has_compiler and done.outcome.status == "errored":
        (done,) = _run(runner, Job(trial, learn=True))
    return done


def _drawing_hash_seeds_if_blind(done: Done) -> Done:
    """Runs that show only booleans are no evidence that a test is free of randomness.

    If its code uses hashes, it is counted like a random test, on fresh runs.
    """
    outcome, learnt = done.outcome, done.learnt
    is_blind = bool(outcome.unread) and not outcome.checks
    if not is_blind or may_be_random([outcome]) or not (learnt and learnt.uses_hashes):
        return done
    learnt = replace(learnt, warmth=Warmth.FRESH, draws_hash_seed=True)
    return replace(done, outcome=replace(outcome, drawn=True), learnt=learnt)


def _warmth(runner: Runner, trial: Trial) -> Warmth:
    return runner.job_for(trial).warming.warmth


def _run(runner: Runner, *jobs: Job) -> list[Done]:
    """Run the jobs side by side, as far as there are workers."""
    tickets = [runner.start(partial(runner.execute, [job])) for job in jobs]
    try:
        return [ticket.result()[0] for ticket in tickets]
    finally:
        for ticket in tickets:
            ticket.cancel()


def _agree(one: Outcome, other: Outcome) -> bool:
    return (
        one.status == other.status
        and one.fingerprint == other.fingerprint
        and one.reached == other.reached
    )


def _sharing_preloads(runner: Runner, warming: Warming) -> Warming:
    """Take another test's modules if they cover ours, so that warm processes stay."""
    for other in runner.warmings.values():
        if set(warming.packages) <= set(other.packages):
            if set(warming.library) <= set(other.library):
                warming = replace(warming, library=other.library)
            return replace(warming, packages=other.packages)
    return warming


def _fresh_outcome(runner: Runner, trial: Trial) -> Outcome:
    outcome = runner.stored_runs.find(trial, Warmth.FRESH)
    if outcome is None:
        outcome = _run(runner, Job(trial))[0].outcome
        runner.stored_runs.record(trial, Warmth.FRESH, outcome)
    return outcome


def _compare(runner: Runner, trial: Trial, fresh: Outcome, with_hashes: bool) -> bool:
    """Lower the warmth as far as is needed. Returns whether runs collide."""
    function = trial.case.function
    hang_limit = _HANG_FACTOR * fresh.seconds + _HANG_EXTRA_SECONDS
    limited = replace(trial, limit=min(trial.limit, hang_limit))
    collides = False
    while True:
        pair, collides = _run_pair(runner, limited, fresh, collides)
        warmth = min(done.warmth for done in pair)
        if warmth == Warmth.FRESH:
            return collides

        differing = [done for done in pair if not _agree(done.outcome, fresh)]
        difference = None
        if differing:
            difference = _explain(runner, limited, fresh, differing[0])
        elif with_hashes and _depends_on_hash_seed(runner, limited, fresh, collides):
            difference = _Difference.HASH_SEED

        if difference is None:
            # Its time is the better measure, since a fresh run's includes imports.
            runner.stored_runs.record(trial, pair[0].warmth, pair[0].outcome)
            return collides
        if difference is _Difference.CHANCE:
            return collides
        if difference is _Difference.HASH_SEED:
            runner.limit_warmth(function, Warmth.FRESH)
            runner.say(
                f"{function} depends on the hash seed, which forked runs share, "
                "so every run starts afresh."
            )
            return collides
        runner.limit_warmth(function, Warmth(warmth - 1))
        if _warmth(runner, trial) == Warmth.FRESH:
            runner.say(
                "Forked runs differ from fresh ones here, "
                "so every run starts afresh, which is slower."
            )
            return collides


def _run_pair(
    runner: Runner, trial: Trial, fresh: Outcome, collides: bool
) -> tuple[list[Done], bool]:
    """Two runs at once, or one after the other if they get in each other's way."""
    job = runner.job_for(trial)
    alone = replace(job, alone=True)
    if collides or job.alone:
        return _run(runner, alone, alone), True
    pair = _run(runner, job, job)
    if not fresh.passed or runner.width == 1 or _both_pass(pair):
        return pair, False
    pair = _run(runner, alone, alone)
    return pair, _both_pass(pair)


def _both_pass(pair: list[Done]) -> bool:
    return all(done.outcome.passed for done in pair)


def _explain(runner: Runner, trial: Trial, fresh: Outcome, warm: Done) -> _Difference:
    """One more fresh run, with the warm run's hash seed, tells the causes apart."""
    (control,) = _run(runner, Job(trial, alone=True, hash_seed=warm.hash_seed))
    if _agree(control.outcome, warm.outcome):
        return _Difference.HASH_SEED
    if _agree(control.outcome, fresh):
        return _Difference.WARMTH
    # Since no run repeats, only the way in which they ended can be compared.
    if warm.outcome.status in ("passed", "failed", fresh.status):
        return _Difference.CHANCE
    return _Difference.WARMTH


def _depends_on_hash_seed(
    runner: Runner, trial: Trial, fresh: Outcome, alone: bool
) -> bool:
    """Try more hash seeds, if the project's code gives cause. Each takes a start."""
    if not runner.job_for(trial).warming.uses_hashes:
        return False
    margins_repeat = True
    for job, done in _with_other_hash_seeds(runner, trial, alone):
        if done.outcome.status == "timed out":
            return False
        if not _agree(done.outcome, fresh):
            return True
        # The fingerprint leaves out hashes, along with times and addresses. Of these,
        # only a hash is the same again under the same hash seed.
        if margins_repeat and _margins(done.outcome) != _margins(fresh):
            (again,) = _run(runner, job)
            if _margins(again.outcome) == _margins(done.outcome):
                return True
            margins_repeat = False
    return False


def _with_other_hash_seeds(
    runner: Runner, trial: Trial, alone: bool
) -> Iterator[tuple[Job, Done]]:
    numbers = range(_MAX_EXTRA_HASH_SEEDS)
    seeds = [hash_seeds.derive("extra", trial.seed, number) for number in numbers]
    waiting = [Job(trial, alone=alone, hash_seed=seed) for seed in seeds]
    cpu_seconds = 0.0
    while waiting and cpu_seconds <= _HASH_SEED_SECONDS:
        jobs, waiting = waiting[: runner.width], waiting[runner.width :]
        results = _run(runner, *jobs)
        cpu_seconds += sum(done.cpu_seconds for done in results)
        yield from zip(jobs, results, strict=True)


def _margins(outcome: Outcome) -> dict[str, str]:
    """The compared values, without the digits that the order of a sum can change."""
    return {check.id: f"{check.value:.4g}" for check in outcome.checks}
