"""Tries the finalists in turn, stepping back whenever a guard rejects one."""

from collections.abc import Callable, Iterator, Sequence

from flakyfix.core.knobs import Values
from flakyfix.core.ranges import cut_counts
from flakyfix.core.reasons import Reason
from flakyfix.core.stages import Assessment, Decision

# Each further attempt has less of the 5%, and so takes more runs than the last.
MAX_CONFIRMATIONS = 4
# A milder cut would be rejected for these in the same way, or only escape notice.
_NO_STEP_HELPS = {
    Reason.EASIER_WITH_LESS,
    Reason.LOOSER_TOLERANCE,
    Reason.NOT_WORTH_IT,
    Reason.FILE_BROKEN,
    Reason.CASE_LOST,
    Reason.SIBLING,
}
# The guards on the change as a whole are reported under the tuned test.
_ABOUT_OTHER_TESTS = {Reason.SIBLING, Reason.FILE_BROKEN, Reason.CASE_LOST}


def try_finalists(
    finalists: Sequence[Values],
    assess: Callable[[Values], Assessment],
    narrowed: Callable[[Values], Values | None],
    narrowing: bool,
    test: str,
) -> Iterator[Assessment]:
    """The last assessment is the answer. `narrowing` starts with narrowed edits."""
    waiting = list(finalists)
    confirmations = 0
    while waiting and confirmations < MAX_CONFIRMATIONS:
        values = waiting[0]
        if narrowing:
            values = narrowed(values) or values
        assessment = assess(values)
        yield assessment
        cause = assessment.cause
        if cause is None or cause.finding.reason is Reason.BUDGET:
            return
        confirmations += any(result.finding.count for result in assessment.results)
        reason = cause.finding.reason
        by_other_test = cause.test != test or reason in _ABOUT_OTHER_TESTS
        if by_other_test and not narrowing and narrowed(values):
            narrowing = True
        elif assessment.decision is Decision.UNCONFIRMED:
            return
        elif by_other_test and _with_one_cut(waiting) != waiting:
            waiting = _with_one_cut(waiting)
        elif reason in _NO_STEP_HELPS:
            return
        else:
            waiting.pop(0)


def _with_one_cut(finalists: Sequence[Values]) -> list[Values]:
    """Keep only the main cut.

    Steps back raise the main count first, so a test that needs another count would
    cost the whole saving.
    """
    cuts = cut_counts(finalists[0])
    simpler: list[Values] = []
    for values in finalists:
        if cuts and cuts[0] in values:
            values = {k: value for k, value in values.items() if k not in cuts[1:]}
        simpler.append(values)
    return simpler
