"""Enough runs for a draft to state a bound. They are the confirmation's first ones.

So they are not made twice. No other guard reads them, since a candidate that is
rejected without spending its share of the 5% must be rejected for other reasons.
"""

from flakyfix.core.findings import Finding, Support
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import remark
from flakyfix.core.trials import failed
from flakyfix.proof.binomial import count_of, error_share
from flakyfix.proof.cost import DRAFT_RUNS
from flakyfix.proof.evidence import Evidence, Guard
from flakyfix.proof.guards import confirmation


def check(evidence: Evidence) -> Finding | None:
    """Passing is not reported: it is the confirmation that supports a bound."""
    if not evidence.random:
        return None
    missing = max(0, DRAFT_RUNS - len(evidence.changed.runs))
    runs = evidence.draft_runs.first(missing, failed)
    if not any(map(failed, runs)):
        return None
    confirmation.spend_if_begun(evidence, evidence.attempts.failing_indices())
    share = error_share(evidence.attempts.peek())
    count = count_of(len(runs), 1, True, tuple(enumerate(runs)), share)
    facts = {"failures": 1, "runs": len(runs), "error": runs[-1].error}
    detail = remark("confirmation.failed", **facts)
    return Finding(Support.FAILED, detail, Reason.NOT_RELIABLE, count=count)


GUARD = Guard("confirmation", 1, check)
