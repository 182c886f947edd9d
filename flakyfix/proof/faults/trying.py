"""Runs the original and the changed test with faults switched on."""

import math
from collections.abc import Sequence
from dataclasses import replace

from flakyfix.core.findings import Finding
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import remark
from flakyfix.core.requests import Fault, Request
from flakyfix.core.trials import Case, Outcome, failed
from flakyfix.lab.originals import SPREAD_RUNS
from flakyfix.proof.change import FAULT_SEEDS, Change

Faults = tuple[Fault, ...]  # they are on at the same time

# With this many seeds, a test that catches a fault nine times in ten is taken for one
# that catches it under half the time only once in 20,000.
THOROUGH_SEEDS = 12
# The original catches a fault "always" if it does so on this many seeds of as many.
ALWAYS = 5
_ALWAYS_IF_SLOW = 3
# A flaky original has to fail on so many seeds that luck explains it only this often.
_CHANCE_OF_LUCK = 0.001
_MOST_SEEDS = 30  # are enough for one that fails four runs in five
# A faulty run that takes several times as long has stopped converging.
_LIMIT_FACTOR = 3
_LIMIT_EXTRA = 1.5  # seconds, so that a pause of the machine ends no quick run


def as_committed(change: Change, case: Case, faults: Faults) -> Request:
    run = change.committed[case]
    limit = _LIMIT_FACTOR * (run.total_seconds + run.waited_seconds) + _LIMIT_EXTRA
    request = change.as_committed()
    return replace(request, mode="probed", faults=faults, limit=limit)


def on_other_seeds(
    change: Change, case: Case, faults: Faults, seeds: int = THOROUGH_SEEDS
) -> list[Outcome]:
    count = seeds if _has_many_seeds(change, case) else 1
    return change.lab.series(case, _varied(change, case, faults), count)


def _has_many_seeds(change: Change, case: Case) -> bool:
    return change.is_random(case) and not change.fits_own_seed_only(case)


def _varied(change: Change, case: Case, faults: Faults) -> Request:
    own = as_committed(change, case, faults)
    if change.fits_own_seed_only(case):
        return own
    return replace(change.on_seed(FAULT_SEEDS), faults=faults, limit=own.limit)


def mostly_fail(runs: Sequence[Outcome], anyway: float = 0.0) -> bool:
    """At least half of those that would pass, if the share `anyway` would not."""
    return 2 * sum(map(failed, runs)) >= (1 + anyway) * len(runs)


def is_caught(
    change: Change, case: Case, faults: Faults, seeds: int = THOROUGH_SEEDS
) -> bool:
    """By the changed test. A failure that needs no fault is no catch."""
    runs = on_other_seeds(change, case, faults, seeds)
    return mostly_fail(runs, change.share_failing_anyway(case))


def original_catches(change: Change, case: Case, faults: Faults) -> bool:
    request = of_original(change, case, as_committed(change, case, faults))
    return _is_catch(change.lab.run_one(case, request))


def original_misses_at_once(change: Change, case: Case, faults: Faults) -> bool:
    """It is asked only if that costs less than the changed test's runs for a `loss`."""
    seeds = THOROUGH_SEEDS if _has_many_seeds(change, case) else 1
    if change.baseline(case).seconds >= seeds * change.seconds_after(case):
        return False
    request = of_original(change, case, _varied(change, case, faults))
    return not _is_catch(change.lab.run_one(case, request))


def loss(change: Change, case: Case, faults: Faults, reason: Reason) -> Finding | None:
    """A witness, if the change mostly misses what the original always catches."""
    after = on_other_seeds(change, case, faults)
    if mostly_fail(after, change.share_failing_anyway(case)):
        return None
    first = _varied(change, case, faults)
    before = _always_caught(change, case, of_original(change, case, first))
    if not before:
        return None
    detail = remark(
        "faults.missed",
        fault=[fault.description for fault in faults],
        before=before,
        caught=sum(map(failed, after)),
        runs=len(after),
    )
    step = next(step for step, run in enumerate(after) if run.passed)
    return change.refusal(
        reason, detail, case, replace(first, index=first.index + step)
    )


def of_original(change: Change, case: Case, request: Request) -> Request:
    look = change.baseline(case).look
    limit = _LIMIT_FACTOR * (look.total_seconds + look.waited_seconds) + _LIMIT_EXTRA
    return replace(request, values=None, limit=limit)


def _is_catch(outcome: Outcome) -> bool:
    return outcome.status in ("failed", "errored")


def _always_caught(change: Change, case: Case, request: Request) -> int:
    """The number of seeds on which the original has caught the faults, or 0.

    Many tests fail on other seeds without any fault, so those seeds are run that way
    too. The more often the original then fails, the more catches it takes.
    """

    def catches(seeds: int) -> bool:
        runs = change.lab.series(case, request, seeds, lambda run: not _is_catch(run))
        return bool(runs) and _is_catch(runs[-1])

    seeds = _seeds_for_always(change, case)
    if not catches(seeds):
        return 0
    if case in change.compared:  # its own seed is the one that it surely passes on
        return seeds if original_catches(change, case, request.faults) else 0
    if not can_show_loss(change, case):
        return 0
    rate = _rate_without_faults(change, case)
    if rate:
        seeds = max(seeds, math.ceil(math.log(_CHANCE_OF_LUCK) / math.log(rate)))
    return seeds if catches(seeds) else 0


def can_show_loss(change: Change, case: Case) -> bool:
    """Not if the original fails nearly always without a fault. Any change upsets it."""
    if case in change.compared:
        return True
    return _rate_without_faults(change, case) ** _MOST_SEEDS <= _CHANCE_OF_LUCK


def _seeds_for_always(change: Change, case: Case) -> int:
    if not _has_many_seeds(change, case):
        return 1
    return ALWAYS if change.baseline(case).is_cheap else _ALWAYS_IF_SLOW


def _rate_without_faults(change: Change, case: Case) -> float:
    """Of the original's failures on other seeds."""
    runs = change.baseline(case).runs
    if len(runs) < SPREAD_RUNS and change.is_random(case):
        request = of_original(change, case, _varied(change, case, ()))
        runs += tuple(change.lab.series(case, request, _seeds_for_always(change, case)))
    return sum(map(failed, runs)) / max(1, len(runs))
