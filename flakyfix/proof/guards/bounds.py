"""No tolerance that can be read gets looser, as one computed from the knob does."""

from flakyfix.core.findings import Finding, fails, passes
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import remark
from flakyfix.proof.evidence import Evidence, Guard
from flakyfix.proof.tolerances import loosened


def check(evidence: Evidence) -> Finding | None:
    runs = evidence.sample()
    if not any(run.checks for run in runs):
        return None
    loosening = loosened(evidence.original, runs)
    if loosening:
        return fails(Reason.LOOSER_TOLERANCE, loosening)
    return passes(remark("bounds.kept"))


GUARD = Guard("bounds", 3, check)
