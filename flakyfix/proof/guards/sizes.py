"""The distinct sizes of a parametrize list stay distinct."""

from flakyfix.core.findings import Finding, fails
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import remark
from flakyfix.proof.evidence import Evidence, Guard


def check(evidence: Evidence) -> Finding | None:
    """The search never proposes this, but someone else's change may do it."""
    for knob, value in evidence.own_values.items():
        if any(peer == value for _, peer in knob.peers) and knob.kind != "rate":
            return fails(Reason.CASE_LOST, remark("cases.alike", setting={knob: value}))
    return None


GUARD = Guard("cases", 3, check)
