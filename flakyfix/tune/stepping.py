"""Tries the finalists in turn, stepping back whenever a guard rejects one."""

from collections.abc import Callable, Iterator, Sequence

from flakyfix.core.knobs import Knob, Values
from flakyfix.core.ranges import cut_counts, is_free_count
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
    assess: Callable[[Values, bool], Assessment],
    narrowed: Callable[[Values], Values | None],
    narrowing: bool,
    test: str,
) -> Iterator[Assessment]:
    """The last assessment is the answer. `narrowing` starts with narrowed edits.

    `assess` is also told whether a guard may propose a cheaper cure.
    """
    waiting = list(finalists)
    confirmations = 0
    seeks_cheaper_cure = True
    while waiting and confirmations < MAX_CONFIRMATIONS:
        values = waiting[0]
        if narrowing:
            values = narrowed(values) or values
        assessment = assess(values, seeks_cheaper_cure)
        yield assessment
        cause = assessment.cause
        if cause is None or cause.finding.reason is Reason.BUDGET:
            return
        confirmations += any(result.finding.count for result in assessment.results)
        finding = cause.finding
        by_other_test = cause.test != test or finding.reason in _ABOUT_OTHER_TESTS
        without_blamed = _without(finding.knob, values, waiting)
        if finding.alternative:
            waiting.insert(0, {k: finding.alternative[k] for k in values})
            seeks_cheaper_cure = False
        elif by_other_test and not narrowing and narrowed(values):
            narrowing = True
        elif without_blamed:
            waiting = without_blamed
        elif assessment.decision is Decision.UNCONFIRMED:
            return
        elif by_other_test and _with_one_cut(waiting) != waiting:
            waiting = _with_one_cut(waiting)
        elif finding.reason in _NO_STEP_HELPS:
            return
        else:
            waiting.pop(0)


def _without(
    blamed: Knob | None, assessed: Values, finalists: Sequence[Values]
) -> list[Values]:
    """Those that still move a count once the blamed knob stays as it is."""
    if blamed is None or blamed not in assessed:
        return []
    # A narrowed edit has another knob, in the same position.
    knob = dict(zip(assessed, finalists[0], strict=True))[blamed]
    rest = [
        {k: v for k, v in values.items() if k != knob and knob.place not in k.below}
        for values in finalists
    ]
    return [values for values in rest if any(map(is_free_count, values))]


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
