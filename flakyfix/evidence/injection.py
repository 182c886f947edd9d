"""Runs the original and the changed test with faults in the project's code."""

from collections.abc import Sequence

from flakyfix.core.edits import Edit
from flakyfix.core.subject import Request
from flakyfix.core.trials import Outcome
from flakyfix.evidence.evidence import ALWAYS, FAULT_SEEDS, Evidence

# With this many seeds, a test that catches a fault nine times in ten is taken for one
# that catches it under half the time only once in 20,000.
THOROUGH_SEEDS = 12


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


def run_changed(evidence: Evidence, edits: Sequence[Edit], seeds: int) -> list[Outcome]:
    indices = range(seeds if evidence.random else 1)
    return evidence.subject.run(changed_request(evidence, edits, at) for at in indices)


def sound_seeds(evidence: Evidence) -> Sequence[int]:
    """Where a flaky original fails without a fault, failing with one is no catch."""
    runs = evidence.baseline.runs
    if evidence.baseline.failures:
        return [index for index, run in enumerate(runs) if run.passed][:ALWAYS]
    return range(ALWAYS if evidence.random else 1)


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
