"""Which tests use the changed numbers was observed, not only read from the source."""

from flakyfix.core.findings import Finding, lacks_evidence, passes
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import remark
from flakyfix.core.trials import ObservedReach
from flakyfix.proof.evidence import Guard


def check(reach: ObservedReach) -> Finding:
    if not reach.finished:
        return lacks_evidence(Reason.TESTS_UNSEEN, remark("reach.unfinished"))
    return passes(remark("reach.observed", count=len(reach.cases)))


GUARD = Guard("reach", 1, check)
