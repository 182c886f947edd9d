"""Every test that uses the changed numbers is known, and can be run here."""

from flakyfix.core.findings import Finding, lacks_evidence, passes
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import remark
from flakyfix.core.trials import ObservedReach
from flakyfix.lab import originals
from flakyfix.proof.change import Change, Findings, Guard


def _runnable(change: Change) -> Findings:
    problem = change.suite.reached(list(change.values)).problem
    if problem:
        yield change.reached[0], lacks_evidence(Reason.TESTS_UNSEEN, problem)
    for case in set(change.reached).difference(change.cases):
        refusal = originals.why_it_cannot_pass(change.baseline(case))
        assert refusal
        detail = remark(
            "reach.cannot-run", reason=refusal.reason, detail=refusal.detail
        )
        yield case, lacks_evidence(Reason.TESTS_UNSEEN, detail)


def _observed(change: Change) -> Findings:
    """Which tests use the numbers is observed, and not only read from the source."""
    known = {case.id for case in change.reached}
    observed = change.suite.observe(list(change.values), known)
    yield change.reached[0], finding_of(observed)


def finding_of(observed: ObservedReach) -> Finding:
    if not observed.finished:
        return lacks_evidence(Reason.TESTS_UNSEEN, remark("reach.unfinished"))
    return passes(remark("reach.observed", count=len(observed.cases)))


def with_missed(change: Change) -> Change:
    """The change itself, unless tests were observed that the source did not show."""
    reached = change.suite.reached(list(change.values)).cases
    missed = [case for case in reached if case not in change.reached]
    return change.only([*change.reached, *missed]) if missed else change


RUNNABLE = Guard("reach", 1, _runnable)
OBSERVED = Guard("reach", 1, _observed)
