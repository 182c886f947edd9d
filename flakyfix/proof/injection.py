"""Runs the original and the changed test with faults in the project's code."""

import math
from collections.abc import Sequence
from dataclasses import replace

from flakyfix.core.edits import Edit
from flakyfix.core.knobs import Values
from flakyfix.core.subject import Request
from flakyfix.core.trials import Outcome
from flakyfix.proof.evidence import ALWAYS, FAULT_SEEDS, Evidence

# With this many seeds, a test that catches a fault nine times in ten is taken for one
# that catches it under half the time only once in 20,000.
THOROUGH_SEEDS = 12
# A flaky original has to fail on so many seeds that luck explains it only this often.
_CHANCE_OF_LUCK = 0.001
_MOST_SEEDS = 30  # are enough for one that fails four runs in five


def is_catch(outcome: Outcome) -> bool:
    return outcome.status in ("failed", "errored")


def changed_request(evidence: Evidence, edits: Sequence[Edit], index: int) -> Request:
    return Request(
        evidence.values,
        "guard",
        FAULT_SEEDS + index,
        faults=tuple(edits),
        limit=evidence.fault_limit,
    )


def run_changed(
    evidence: Evidence, edits: Sequence[Edit], seeds: int, values: Values | None = None
) -> list[Outcome]:
    """`values` stand in for the change."""
    indices = range(seeds if evidence.random else 1)
    requests = [changed_request(evidence, edits, index) for index in indices]
    if values is not None:
        requests = [replace(request, values=values) for request in requests]
    return evidence.subject.run(requests)


def sound_seeds(evidence: Evidence) -> Sequence[int]:
    """The seeds on which failing shows that a fault raises the original's failure rate.

    There are none if it fails nearly always without one.
    """
    runs = evidence.baseline.runs
    rate = evidence.baseline.failures / len(runs)
    if not rate:
        return range(ALWAYS if evidence.random else 1)
    if rate**_MOST_SEEDS > _CHANCE_OF_LUCK:
        return ()
    needed = max(ALWAYS, math.ceil(math.log(_CHANCE_OF_LUCK) / math.log(rate)))
    passing = [index for index, run in enumerate(runs) if run.passed]
    return [*passing, *range(len(runs), len(runs) + needed)][:needed]


def original_request(evidence: Evidence, edits: Sequence[Edit], index: int) -> Request:
    limit = evidence.fault_limit
    return Request(
        None, "guard", index, faults=tuple(edits), limit=limit, shared_seed=True
    )


def original_always_catches(evidence: Evidence, edits: Sequence[Edit]) -> bool:
    seeds = sound_seeds(evidence)
    requests = (original_request(evidence, edits, index) for index in seeds)
    runs = evidence.subject.run(requests, until=lambda run: not is_catch(run))
    return bool(runs) and is_catch(runs[-1])


def failures(runs: Sequence[Outcome]) -> int:
    return sum(not run.passed for run in runs)


def mostly_fail(runs: Sequence[Outcome]) -> bool:
    return 2 * failures(runs) >= len(runs)
