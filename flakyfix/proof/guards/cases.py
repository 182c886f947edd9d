"""The distinct sizes of a parametrize list stay distinct."""

from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import remark
from flakyfix.proof.change import Change, Findings, Guard


def check(change: Change) -> Findings:
    """The loop never proposes this, but someone else's change may do it."""
    if change.purpose != "review":
        return
    for knob, value in change.values.items():
        if any(peer == value for _, peer in knob.peers) and knob.kind != "rate":
            case, detail = change.cases[0], remark("cases.alike", setting={knob: value})
            request = change.as_committed()
            yield case, change.refusal(Reason.CASE_LOST, detail, case, request)


GUARD = Guard("cases", 3, check)
