"""Every check that measures something gets harder to pass with less work."""

from flakyfix.core.findings import Finding, fails, passes
from flakyfix.core.margins import by_check
from flakyfix.core.ranges import cut_counts
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import remark
from flakyfix.evidence.evidence import Evidence, Guard
from flakyfix.evidence.starvation import starve
from flakyfix.evidence.thresholds import thresholds


def check(evidence: Evidence) -> Finding | None:
    checks = by_check(evidence.original.runs).keys()
    cuts = cut_counts(evidence.own_values)
    if not cuts or not checks:
        return None
    tightest = evidence.tightest
    if tightest and checks <= by_check(tightest.original.runs).keys():
        return None  # it is the form of a check that matters, and cases share that
    has_unmoved_check = False
    for knob in cuts:
        found = starve(evidence.subject, evidence.original, knob, evidence.knobs)
        if found.refusal and found.refusal.detail:
            return fails(found.refusal.reason, found.refusal.detail)
        has_unmoved_check |= found.has_unmoved_check
    if has_unmoved_check:
        # If its error is scaled to the work, a bias now has to be larger to be caught.
        threshold = next(thresholds(evidence), None)
        if threshold and threshold.loss:
            return fails(Reason.EASIER_WITH_LESS, threshold.loss)
    return passes(remark("sensitivity.kept"))


GUARD = Guard("licence", 3, check)  # the name that was released
