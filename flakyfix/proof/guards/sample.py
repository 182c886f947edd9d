"""A few runs on new seeds, which reject a bad candidate before anything costly."""

from collections.abc import Iterator

from flakyfix.core.findings import Finding, fails
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import remark
from flakyfix.core.subject import Group, after_failures
from flakyfix.proof.evidence import Evidence, Guard
from flakyfix.proof.guards import confirmation


def check(evidence: Evidence) -> Finding | None:
    """Passing is not reported: it is the confirmation that supports a bound."""
    if not evidence.reviewing:
        recorded = evidence.attempts.failing_indices()
        if recorded:
            confirmation.spend_if_begun(evidence, recorded)
            detail = remark("confirmation.on-record", failures=len(recorded))
            return fails(Reason.NOT_RELIABLE, detail)
    # Someone else's change may still meet the bound after one failure.
    tolerated = int(evidence.reviewing and evidence.baseline.random)
    evidence.changed.first(evidence.sample_size, after_failures(tolerated + 1))
    runs = evidence.changed.runs
    failing = [run for run in runs if not run.passed]
    if len(failing) <= tolerated:
        return None
    detail = remark(
        "confirmation.failed",
        failures=len(failing),
        runs=len(runs),
        error=failing[0].error,
    )
    return fails(Reason.NOT_RELIABLE, detail)


def likely_runs(evidence: Evidence) -> Iterator[Group]:
    for index in range(len(evidence.changed.runs), evidence.sample_size):
        yield [evidence.changed.request_at(index)]


GUARD = Guard("confirmation", 1, check, likely_runs)
