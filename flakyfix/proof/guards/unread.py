"""An assertion whose bound cannot be read is as strict as before, as a fault shows."""

from flakyfix.core.findings import Finding, fails, lacks_evidence, passes
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import remark
from flakyfix.proof.evidence import Evidence, Guard
from flakyfix.proof.thresholds import first_loss, thresholds


def check(evidence: Evidence) -> Finding | None:
    unread = _unread(evidence)
    if evidence.tightest:  # the cases of a function share their assertions
        for name in _unread(evidence.tightest):
            unread.pop(name, None)
    if not unread:
        return None
    loss = first_loss(evidence)
    if loss:
        return fails(Reason.LOOSER_TOLERANCE, loss)
    unshown = dict(unread)
    for threshold in thresholds(evidence):
        if threshold.loss:
            return fails(Reason.LOOSER_TOLERANCE, threshold.loss)
        unshown.pop(threshold.assertion, None)
        if not unshown:
            return passes(remark("unread.shown", count=len(unread)))
    assertion = next(iter(unshown.values()))
    detail = remark("unread.unshown", assertion=assertion)
    return lacks_evidence(Reason.UNREAD_ASSERTION, detail)


def _unread(evidence: Evidence) -> dict[str, str]:
    """By id, the place and text."""
    runs = [*evidence.original.runs, *evidence.sample()]
    return {name: run.reached.get(name, name) for run in runs for name in run.unread}


GUARD = Guard("unread", 3, check)
