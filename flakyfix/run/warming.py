"""Finds the warmest start whose runs behave as fresh ones do.

`first_runs` learns what to import ahead, and assumes the best. `check_warm_start` tests
that assumption, on a trial that may be much cheaper than the original test.
"""

import os
import statistics
import threading
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from enum import Enum, auto
from functools import partial

from pydantic import TypeAdapter

from flakyfix.core.ids import path_of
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
# Where no run gives cause for doubt: this share of the tests' time, and these seconds.
_SHARE_FOR_HASH_SEEDS = 0.05
_LEAST_HASH_SEED_SECONDS = 1.0
# With the first three runs, this misses an even chance about once in 4,000 times.
_MAX_EXTRA_HASH_SEEDS = 10
# Tests this slow still run when a fresh pytest has started, so one pair shows both.
_SECONDS_TO_OVERLAP = 10.0
# Imports of under these seconds are not worth a warm process of their own.
_SLIGHT_IMPORTS = 0.03
# These read the bytecode of functions, and may reject the hooks of an observed run.
_COMPILERS = frozenset({"numba", "torch._dynamo"})
_ADOPTING = threading.Lock()


class _Difference(Enum):
    """Why a warm run ended differently from a fresh one with the same seed."""

    HASH_SEED = auto()
    WARMTH = auto()
    CHANCE = auto()  # no run repeats, as with os.urandom


def first_runs(runner: Runner, trials: Sequence[Trial], fork: bool) -> list[Outcome]:
    """Run one trial of each of some functions, and learn how their runs can start warm.

    They use what the collection of their file has imported. Where that is not known,
    the first of a file has the packages that other files needed, or starts afresh.
    """
    fork = fork and hasattr(os, "fork")
    leading = {trial.case.path: trial for trial in reversed(trials)}.values()
    ordered = list(dict.fromkeys([*reversed(leading), *trials]))

    def first_run(trial: Trial) -> Outcome:
        stored = _recalled(runner, trial, fork)
        if stored:
            return stored
        job = _first_job(runner, trial, fork)
        return _learn(runner, job, _run(runner, job)[0], fork)

    outcomes = dict(zip(ordered, runner.side_by_side(first_run, ordered), strict=True))
    return [outcomes[trial] for trial in trials]


def _first_job(runner: Runner, trial: Trial, fork: bool) -> Job:
    prefix = f"{trial.case.path}::"
    known = [w for name, w in runner.warmings.copy().items() if name.startswith(prefix)]
    collected = runner.collected_warmings.get(trial.case.path) if fork else None
    usable = (warming for warming in known if not warming.draws_hash_seed)
    warming = next(usable, None) or collected or _usual_packages(runner)
    # The test's module has to be imported anew, for what it calls to be seen.
    warming = replace(warming, warmth=min(warming.warmth, Warmth.LIBRARY))
    # Under edits, the lines and columns that are seen would not be the source's.
    return Job(trial, warming, learn=True, observe=not trial.edits)


def _usual_packages(runner: Runner) -> Warming:
    """The commonest, so that one file's heavy package does not burden all others."""
    lists = [w.packages for w in runner.warmings.copy().values() if w.warmth]
    return Warming(Warmth.PACKAGES, statistics.mode(lists)) if lists else Warming()


def _recalled(runner: Runner, trial: Trial, fork: bool) -> Outcome | None:
    remembered = runner.store.recall(_preloads_key(runner, trial))
    outcome = runner.stored_runs.find(trial, Warmth.FRESH)
    if remembered is None or outcome is None:
        return None
    runner.stored_runs.count_reuse(trial)
    _adopt(runner, trial, TypeAdapter(Warming).validate_python(remembered), fork)
    return outcome


def _learn(runner: Runner, job: Job, done: Done, fork: bool) -> Outcome:
    trial = job.trial
    if done.warmth != Warmth.FRESH and done.outcome.status in ("failed", "errored"):
        job = replace(job, warming=Warming())  # the warm start may be to blame
        (done,) = _run(runner, job)
    has_compiler = done.learnt and _COMPILERS.intersection(done.learnt.packages)
    if done.observation and has_compiler and done.outcome.status == "errored":
        (done,) = _run(runner, replace(job, observe=False))
    done = _drawing_hash_seeds_if_blind(done)
    outcome, learnt = done.outcome, done.learnt
    if learnt and learnt.warmth and fork:
        has_library = job.warming.warmth >= Warmth.LIBRARY
        if has_library and outcome.lazy_import_seconds < _SLIGHT_IMPORTS:
            learnt = replace(job.warming, warmth=Warmth.COLLECTED)
        else:  # or every warm run would seem to save that time, whatever its setting
            seconds = max(0.0, outcome.seconds - outcome.lazy_import_seconds)
            outcome = replace(outcome, seconds=seconds)
    runner.stored_runs.record(trial, Warmth.FRESH, outcome)
    # Such a run teaches nothing, so another case or version of the function may.
    if outcome.status in ("skipped", "timed out") or is_uncollected(outcome):
        return outcome
    if done.observation is not None:
        remember_observation(runner, trial.case, done.observation)
    learnt = learnt or Warming()
    runner.store.remember(_preloads_key(runner, trial), asdict(learnt))
    _adopt(runner, trial, learnt, fork)
    return outcome


def _preloads_key(runner: Runner, trial: Trial) -> str:
    return runner.identity.key("preloads", trial.case.function)


def _adopt(runner: Runner, trial: Trial, learnt: Warming, fork: bool) -> None:
    function = trial.case.function
    if not fork:
        learnt = Warming(draws_hash_seed=learnt.draws_hash_seed)
    warmth = min(learnt.warmth, runner.stored_warmth_limit(function))
    with _ADOPTING:
        warming = replace(_sharing_preloads(runner, learnt), warmth=warmth)
        runner.warmings.setdefault(function, warming)
        _unite_preloads(runner, trial.case.path)


def _unite_preloads(runner: Runner, path: str) -> None:
    """The tests of one file take turns on a worker, which so need not import anew."""
    own = {f: w for f, w in runner.warmings.copy().items() if path_of(f) == path}
    packages = dict.fromkeys(name for each in own.values() for name in each.packages)
    library = dict.fromkeys(name for each in own.values() for name in each.library)
    united = Warming(packages=tuple(packages), library=tuple(library))
    for function in own:
        runner.set_preloads(function, united)


def check_warm_starts(runner: Runner, trials: Sequence[Trial], seconds: float) -> None:
    """As `check_warm_start`, for trials that can share a process, at the cost of one.

    Only a trial that gives cause for doubt gets runs of its own. Further hash seeds may
    take a share of the `seconds` of the original tests.
    """
    subjects = [(runner.identity.subject(trial), trial.seed) for trial in trials]
    key = runner.identity.key("warm starts", subjects, runner.width > 1)
    doubtful = runner.store.recall(key)
    if doubtful is None:
        doubtful = _in_doubt(runner, trials, seconds)
        runner.store.remember(key, doubtful)
    for position in doubtful:
        check_warm_start(runner, trials[position])


def _in_doubt(runner: Runner, trials: Sequence[Trial], seconds: float) -> list[int]:
    """The positions of the trials that do not end alike, however they start."""
    job = min(map(runner.job_for, trials), key=lambda each: each.warming.warmth)
    if job.warming.warmth == Warmth.FRESH:
        return list(range(len(trials)))
    job = replace(job, trial=trials[0], followers=tuple(trials[1:]))
    fresh = replace(job, warming=Warming())
    if seconds < _SECONDS_TO_OVERLAP:
        results = [*_run(runner, job, job), *_run(runner, fresh)]
    else:
        results = _run(runner, job, fresh)
    if job.warming.uses_hashes:
        spent = results[-1].cpu_seconds
        results += (
            done
            for _, done in _with_other_hash_seeds(
                runner,
                fresh,
                _SHARE_FOR_HASH_SEEDS * seconds + _LEAST_HASH_SEED_SECONDS - spent,
            )
        )
    doubtful = []
    runs = [(done.outcome, *done.follower_outcomes) for done in results]
    for position in range(len(trials)):
        own = [each[position] for each in runs if position < len(each)]
        are_alike = all(
            _agree(run, own[0]) and _margins(run) == _margins(own[0]) for run in own
        )
        if len(own) < len(runs) or not are_alike:
            doubtful.append(position)
        else:
            runner.stored_runs.record(trials[position], results[0].warmth, own[0])
    return doubtful


def check_warm_start(runner: Runner, trial: Trial) -> None:
    """Lower the warmth of the trial's function until its runs agree with fresh ones.

    It also finds out whether they can run side by side. This takes three runs, and more
    only if there is cause for doubt.
    """
    function = trial.case.function
    if runner.width == 1 and _warmth(runner, trial) == Warmth.FRESH:
        return
    subject = runner.identity.subject(trial)
    is_forked = _warmth(runner, trial) != Warmth.FRESH
    is_parallel = runner.width > 1
    checked = ("warm start", subject, trial.seed, trial.mode, is_parallel)
    collides = runner.store.recall(runner.identity.key(*checked, is_forked))
    if collides is None:
        fresh = _fresh_outcome(runner, trial)
        if fresh.status in ("timed out", "skipped") or is_uncollected(fresh):
            return  # there is nothing to compare
        collides = _compare(runner, trial, fresh)
        # A check of forked runs covers fresh ones too, but not the other way round.
        for forked in {is_forked, False}:
            runner.store.remember(runner.identity.key(*checked, forked), collides)
    if collides and function not in runner.colliding:
        runner.colliding.add(function)
        runner.say(
            f"{function} fails beside another run of itself, "
            "so its runs go one at a time."
        )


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
    return list(_each_done(runner, jobs))


def _each_done(runner: Runner, jobs: Sequence[Job]) -> Iterator[Done]:
    """Run the jobs side by side, as far as there are workers."""
    tickets = [runner.start(partial(runner.execute, [job])) for job in jobs]
    try:
        for ticket in tickets:
            yield ticket.result()[0]
    finally:
        for ticket in reversed(tickets):
            ticket.cancel()


def _agree(one: Outcome, other: Outcome) -> bool:
    return (
        one.status == other.status
        and one.fingerprint == other.fingerprint
        and one.reached == other.reached
    )


def _sharing_preloads(runner: Runner, warming: Warming) -> Warming:
    """Take another test's modules if they cover ours, so that warm processes stay."""
    for other in runner.warmings.copy().values():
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


def _compare(runner: Runner, trial: Trial, fresh: Outcome) -> bool:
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
        elif _depends_on_hash_seed(runner, limited, fresh, collides):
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
    for job, done in _with_other_hash_seeds(
        runner, Job(trial, alone=alone), _HASH_SEED_SECONDS
    ):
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
    runner: Runner, fresh: Job, seconds: float
) -> Iterator[tuple[Job, Done]]:
    numbers = range(_MAX_EXTRA_HASH_SEEDS)
    seeds = [hash_seeds.derive("extra", fresh.trial.seed, n) for n in numbers]
    waiting = [replace(fresh, hash_seed=seed) for seed in seeds]
    cpu_seconds = 0.0
    while waiting and cpu_seconds <= min(seconds, _HASH_SEED_SECONDS):
        jobs, waiting = waiting[: runner.width], waiting[runner.width :]
        results = _run(runner, *jobs)
        cpu_seconds += sum(done.cpu_seconds for done in results)
        yield from zip(jobs, results, strict=True)


def _margins(outcome: Outcome) -> dict[str, str]:
    """The compared values, without the digits that the order of a sum can change."""
    return {check.id: f"{check.value:.4g}" for check in outcome.checks}
