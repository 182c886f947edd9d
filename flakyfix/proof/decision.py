"""The one table that turns the guards' findings into a decision."""

from collections.abc import Sequence

from flakyfix.core.findings import GuardResult, Support
from flakyfix.core.stages import Decision

# What we could not observe did not pass.
_DECISIONS = {
    Support.PASSED: Decision.CONFIRMED,
    Support.FAILED: Decision.REJECTED,
    Support.NO_EVIDENCE: Decision.UNCONFIRMED,
}


def decision_of(result: GuardResult) -> Decision:
    return _DECISIONS[result.finding.support]


def decide(
    results: Sequence[GuardResult], is_finished: bool
) -> tuple[Decision, GuardResult | None]:
    """The decision, and the first result that forces it."""
    for decision in (Decision.REJECTED, Decision.UNCONFIRMED):
        for result in results:
            if decision_of(result) is decision:
                return decision, result
    if not is_finished:
        return Decision.UNCONFIRMED, None
    return Decision.CONFIRMED, None
