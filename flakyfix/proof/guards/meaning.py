"""A size can change what a test means, so its cut needs a fault that is caught."""

from flakyfix.core.findings import Finding, Support, passes
from flakyfix.core.ranges import cut_counts
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import remark
from flakyfix.proof.evidence import Evidence, Guard
from flakyfix.proof.guards import faults


def check(evidence: Evidence) -> Finding | None:
    sizes = [knob for knob in cut_counts(evidence.own_values) if knob.is_size]
    if not sizes:
        return None
    found = faults.check(evidence)  # its runs are stored
    if found is None:
        return None
    if found.support is Support.PASSED:
        return passes(remark("meaning.kept"))
    detail = remark("meaning.unseen", name=sizes[0].name, where=sizes[0].where)
    return Finding(Support.NO_EVIDENCE, detail, Reason.SIZE_UNCHECKED, knob=sizes[0])


GUARD = Guard("meaning", 3, check)
