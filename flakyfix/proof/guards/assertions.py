"""The assertions that always ran still run."""

from collections.abc import Sequence

from flakyfix.core.findings import Finding, fails, lacks_evidence, passes
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import remark
from flakyfix.core.trials import Outcome
from flakyfix.proof.evidence import ALWAYS, Evidence, Guard

_RUNS_TO_MISS = 6  # of the changed test, before an assertion counts as lost


def check(evidence: Evidence) -> Finding:
    if not evidence.baseline.seeding.instrumented:
        return lacks_evidence(Reason.UNREAD_ASSERTION, remark("assertions.unreadable"))
    always = _always_reached(evidence.original.runs)
    lost = _lost(always, evidence.sample())
    if lost and evidence.random:
        # It may be one that only some seeds reach.
        always = _always_reached(evidence.original.at_least(ALWAYS))
        lost = _lost(always, evidence.changed.at_least(_RUNS_TO_MISS))
    if lost:
        detail = remark("assertions.lost", assertion=always[lost[0]])
        return fails(Reason.ASSERTION_LOST, detail)
    if not always:
        return passes(remark("assertions.none"))
    return passes(remark("assertions.kept", count=len(always)))


def _always_reached(runs: Sequence[Outcome]) -> dict[str, str]:
    passing = [run.reached for run in runs if run.passed]
    passing = passing or [run.reached for run in runs]  # a test that is to be cured
    return {
        name: text
        for name, text in passing[0].items()
        if all(name in reached for reached in passing)
    }


def _lost(always: dict[str, str], after: Sequence[Outcome]) -> list[str]:
    """Those that now run on fewer than half the seeds."""
    return [
        name
        for name in always
        if 2 * sum(name in run.reached for run in after) < len(after)
    ]


GUARD = Guard("assertions", 3, check)
