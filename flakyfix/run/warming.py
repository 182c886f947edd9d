"""Learns from one fresh run what to import ahead, and takes the warmest start whose runs agree with that one."""

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial

from flakyfix.core.trials import Outcome, Trial
from flakyfix.run.jobs import Done, Job, Warming, Warmth
from flakyfix.run.runner import Runner
from flakyfix.run.worker import UNCOLLECTED

Company = Callable[[Outcome], Sequence[Trial]]


def warm_up(runner: Runner, trial: Trial, fork: bool, company: Company) -> None:
    """Settle how the cases of the trial's test function are run from now on.

    `company` gives, from the first outcome, trials for the workers that would stand idle meanwhile.
    """
    function = trial.case.function
    if function in runner.warmings:
        return
    fork = fork and hasattr(os, "fork")
    key = runner.identity.key("warming", function, fork, runner.width > 1)
    known = runner.store.recall(key)
    if known is None:
        warming, collides, fresh = _find(runner, trial, fork, company)
        known = {**asdict(warming), "collides": collides}
        if fresh.status != "timed out" and not fresh.error.startswith(UNCOLLECTED):
            runner.store.remember(key, known)
    if known["collides"]:
        runner.colliding.add(function)
        runner.say(
            f"{function} fails beside another run of itself, so its runs go one at a time."
        )
    runner.warmings[function] = Warming(
        Warmth(known["warmth"]), tuple(known["packages"]), tuple(known["library"])
    )


def _run(runner: Runner, *jobs: Job) -> list[Done]:
    tickets = [runner.start(partial(runner.execute, [job])) for job in jobs]
    return [ticket.result()[0] for ticket in tickets]


def _agree(one: Outcome, other: Outcome) -> bool:
    return (one.status, one.fingerprint, one.reached) == (
        other.status,
        other.fingerprint,
        other.reached,
    )


def _find(
    runner: Runner, trial: Trial, fork: bool, company: Company
) -> tuple[Warming, bool, Outcome]:
    (first,) = _run(runner, Job(trial, learn=True))
    fresh = first.outcome
    if fresh.status in ("timed out", "skipped") or not first.warming.packages:
        runner.record(trial, fresh)
        return Warming(), False, fresh
    warming = _sharing_packages(runner, first.warming) if fork else Warming()
    patient = replace(trial, limit=min(trial.limit, 4 * fresh.seconds + 5))
    beside = company(fresh)
    while True:
        # Two at once: they show both whether a seed repeats and whether runs get in each other's way.
        done = _run(
            runner, *(Job(each, warming) for each in (patient, patient, *beside))
        )
        warming, (one, other, *early) = done[0].warming, (each.outcome for each in done)
        collides = False
        if (
            fresh.passed
            and runner.width > 1
            and not (one.passed and other.passed)
            and not done[0].stuck
        ):
            one, other = (
                _run(runner, Job(patient, warming, alone=True))[0].outcome
                for _ in range(2)
            )
            collides = one.passed and other.passed
        # Where a seed does not repeat, as with os.urandom, only the way in which the runs ended can be compared.
        unrepeatable = not _agree(one, other) and {one.status, other.status} <= {
            "passed",
            "failed",
            fresh.status,
        }
        if (
            warming.warmth == Warmth.FRESH
            or unrepeatable
            or (_agree(fresh, one) and _agree(fresh, other))
        ):
            runner.record(trial, one if _agree(fresh, one) else fresh)
            for each, outcome in (
                zip(beside, early, strict=True) if not collides else ()
            ):
                runner.record(each, outcome)
            if fork and warming.warmth == Warmth.FRESH:
                runner.say(
                    "Forked runs differ from fresh ones here, so every run starts afresh, which is slower."
                )
            return warming, collides, fresh
        warming, beside = replace(warming, warmth=Warmth(warming.warmth - 1)), []


def _sharing_packages(runner: Runner, warming: Warming) -> Warming:
    """Use another test's preloaded modules where they cover ours, so that its warm processes can stay."""
    for other in runner.warmings.values():
        if set(warming.packages) <= set(other.packages):
            library = (
                other.library
                if set(warming.library) <= set(other.library)
                else warming.library
            )
            return replace(warming, packages=other.packages, library=library)
    return warming
