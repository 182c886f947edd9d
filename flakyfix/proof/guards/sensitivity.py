"""A check that less work does not make harder may catch less after a cut.

Examples are a p-value, and an error that is scaled to the work, as a z-score is. Such a
suspicion only chooses the faults to try. A bias that only the original catches
refuses.
"""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice

from flakyfix.core.check_forms import takes_extreme
from flakyfix.core.findings import Finding, lacks_evidence, passes
from flakyfix.core.margins import (
    asks_for_misfit,
    by_check,
    by_nearer_side,
    is_range_check,
)
from flakyfix.core.ranges import with_less_work
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Remark, remark
from flakyfix.core.trials import Case, Check, Outcome
from flakyfix.probe.protocol import IN_A_CHILD
from flakyfix.proof import sources
from flakyfix.proof.change import SAMPLE_SEEDS, Change, Findings, Guard
from flakyfix.proof.faults.thresholds import Threshold, thresholds
from flakyfix.proof.guards import bounds

# A check whose spread is this share of its allowance measures something random.
_NOISY = 0.02
# With these times less work, a sampling error is six and three times as large.
_STARVINGS = (36, 9)
_STARVED_RUNS = 10
_CLEARLY_HARDER = 2.2
_CLEARLY_GROWN = 1.25  # of a tolerance that the code computes, such as a standard error
_CLEARLY_RISEN = 1.5  # more than an accuracy or a reward does by chance
_TERMS_TO_COMPARE = 3  # a bias in the noise is scaled along with a z-score
_TERMS_FOR_EXACT_TEST = 2
# After a lesser cut, an error that is scaled to the work catches nearly the same bias.
_TELLING_CUT = 4
_DEEPER_CUT = 9  # triples a tolerance that goes with the root of the work
_MEASURABLE_CUT = 2  # below it, the difference is lost in the noise of the bisection
_LITERAL = re.compile(r"""'[^']*'|"[^"]*"|\b\d[\d.e_-]*""")


@dataclass(frozen=True)
class _Doubt:
    check: Check
    question: Remark | None  # to ask if no bias settles it
    reason: Reason = Reason.EASIER_WITH_LESS
    # A bias on a p-value or a distance is caught as finely by a test that has lost all
    # its power. So it can refuse such a cut, but never clear it.
    can_be_cleared: bool = True

    @property
    def is_looser(self) -> bool:
        return self.reason is Reason.LOOSER_TOLERANCE


def _sensitivity(change: Change) -> Findings:
    def judge(case: Case) -> Finding:
        return _of_case(change, case) or passes(remark("sensitivity.kept"))

    if change.cuts:
        yield from change.judge_each(_with_own_assertions(change), judge)


def _with_own_assertions(change: Change) -> Iterator[Case]:
    """The form of a check matters, and the cases of a function share that.

    So do the classes that inherit one method.
    """
    seen: dict[object, set[str]] = defaultdict(set)
    for case in chain.from_iterable(change.families):
        knobs = [knob for knob in change.values if change.suite.reaches(knob, case)]
        known = seen[case.function.rpartition("::")[2], *knobs]
        reached = change.committed[case].reached.keys()
        if reached - known:
            yield case
        known |= reached


def _of_case(change: Change, case: Case) -> Finding | None:
    run = change.committed[case]
    depth = math.prod(knob.value / change.values[knob] for knob in change.cuts)
    is_measurable = depth >= _MEASURABLE_CUT
    if is_measurable and not run.checks and not run.unread and change.is_random(case):
        # Exact assertions can hide a scaled error, as in `round(z) == 0`.
        found = thresholds(change, case, Reason.EASIER_WITH_LESS, _TERMS_FOR_EXACT_TEST)
        return next((each.loss for each in found if each.loss), None)
    doubts = list(_doubts(change, case))
    if not doubts:
        return None
    reached: set[str] = set()
    is_measurable |= any(doubt.is_looser for doubt in doubts)
    terms = _TERMS_TO_COMPARE if is_measurable else 0
    for threshold in islice(thresholds(change, case, doubts[0].reason), terms):
        if threshold.loss:
            return threshold.loss
        reached |= threshold.checks
    if not sources.open_cuts(change, case):
        return None
    is_telling = any(k.value >= _TELLING_CUT * change.values[k] for k in change.cuts)
    for doubt in doubts:
        is_cleared = doubt.can_be_cleared and is_telling and doubt.check.id in reached
        if doubt.question and not is_cleared:
            return lacks_evidence(Reason.NEEDS_ANSWER, doubt.question)
    return None


def _doubts(change: Change, case: Case) -> Iterator[_Doubt]:
    for old, new in bounds.looser_bounds(
        change.baseline(case).look, change.committed[case]
    ):
        if old.upper and 0 < _CLEARLY_GROWN * old.bound < new.bound:
            yield _Doubt(new, None, Reason.LOOSER_TOLERANCE)
    noisy = []
    for checks in _sampled(change, case):
        check = checks[0]
        if question := _about_misfit(change, case, checks):
            yield _Doubt(check, question, can_be_cleared=False)
        elif _measures_noise(checks) and not _bounds_extremes(change, case, check):
            noisy.append(checks)
    for checks in _no_harder(change, case, noisy):
        check = checks[0]
        question = remark("question.numb", check=bounds.named(check))
        yield _Doubt(check, question if check.role else None)


def _sampled(change: Change, case: Case) -> Iterable[list[Check]]:
    return by_check([change.committed[case], *change.samples[case]]).values()


def _about_misfit(change: Change, case: Case, checks: Sequence[Check]) -> Remark | None:
    if asks_for_misfit(checks) or _has_risen(change, case, checks):
        return remark("question.misfit", check=bounds.named(checks[0]))
    return None


def _plain_misfit(change: Change) -> Findings:
    """The question that no bias can clear, where one run already suggests it."""
    for case in _with_own_assertions(change):
        once = by_check([change.committed[case]]).values()
        asked = partial(_about_misfit, change, case)
        if not sources.open_cuts(change, case) or not any(map(asked, once)):
            continue
        if question := next(filter(None, map(asked, _sampled(change, case))), None):
            yield case, lacks_evidence(Reason.NEEDS_ANSWER, question)
            return


def _has_risen(change: Change, case: Case, checks: Sequence[Check]) -> bool:
    """Whether a value that has to be large, as in `loss > 0.5`, has grown."""
    first = checks[0]
    is_fixed = len({check.bound for check in checks}) == 1
    if first.upper or first.bound < 0 or is_range_check(first) or not is_fixed:
        return False
    before = by_check([change.baseline(case).look]).get(first.id, [])
    least = min(check.value for check in checks)
    has_risen = any(0 < _CLEARLY_RISEN * old.value < least for old in before)
    return has_risen and not _bounds_extremes(change, case, first)


def _measures_noise(checks: Sequence[Check]) -> bool:
    slacks = [check.slack for check in checks]
    is_fixed = checks[0].is_relative or len({check.bound for check in checks}) == 1
    is_noisy = statistics.pstdev(slacks) > _NOISY * max(slacks)
    return is_fixed and is_noisy and not is_range_check(checks[0])


def _bounds_extremes(change: Change, case: Case, check: Check) -> bool:
    """The extreme of fewer values always misses some finely chosen bias.

    So a check on each of many values is left to the guard on faults.
    """

    def repeats(run: Outcome) -> int:
        places = {name: text.partition(": ")[0] for name, text in run.reached.items()}
        return sum(n for name, n in run.repeats.items() if places[name] == check.where)

    is_error = check.role == "distance" and " - " in check.text
    if takes_extreme(check.text) and not is_error:
        return True
    return repeats(change.committed[case]) != repeats(change.baseline(case).look)


def _no_harder(
    change: Change, case: Case, noisy: list[list[Check]]
) -> list[list[Check]]:
    """Those that are not seen to come nearer to failing with far less work."""
    before = by_nearer_side([change.committed[case], *change.samples[case]])
    for factor in _STARVINGS:
        if not noisy:
            break
        starved = with_less_work(change.values, change.knobs, factor)
        request = change.on_seed(SAMPLE_SEEDS, starved)
        after = by_nearer_side(change.lab.series(case, request, _STARVED_RUNS))
        harder = {name for name in after if _is_harder(before.get(name), after[name])}
        noisy = [checks for checks in noisy if checks[0].id not in harder]
        if all(checks[0].id in after for checks in noisy):
            break
    return noisy


def _is_harder(checks: Sequence[Check] | None, starved: Sequence[Check]) -> bool:
    if not checks:
        return False
    if 3 * sum(check.slack < 0 for check in starved) >= len(starved):
        return True
    best = max(check.slack for check in (*checks, *starved))

    def usual_loss(some: Sequence[Check]) -> float:
        return math.sqrt(statistics.fmean((best - check.slack) ** 2 for check in some))

    return usual_loss(starved) > _CLEARLY_HARDER * usual_loss(checks)


def _unread(change: Change) -> Findings:
    """A bias shows whether an assertion with an unread bound is as strict as before."""
    cases = [c for c in _with_own_assertions(change) if _unread_in(change, c)]
    yield from change.judge_each(cases, partial(_of_unread, change))


def _unread_in(change: Change, case: Case) -> dict[str, str]:
    runs = [change.baseline(case).look, change.committed[case]]
    return {name: run.reached.get(name, name) for run in runs for name in run.unread}


def _of_unread(change: Change, case: Case) -> Finding:
    unread = _unread_in(change, case)
    unshown = dict(unread)  # `thresholds` seeks only those that are still in it
    found = thresholds(change, case, Reason.LOOSER_TOLERANCE, sought=unshown)
    for compared, threshold in enumerate(found, 1):
        if threshold.loss:
            return threshold.loss
        shown = unshown.pop(_catcher(threshold, unshown), None)
        if shown and not change.cuts:
            for name in [n for n, t in unshown.items() if _form(t) == _form(shown)]:
                del unshown[name]
        if not unshown and compared >= _TERMS_TO_COMPARE:
            break
    if not unshown:
        shown_all = passes(remark("unread.shown", count=len(unread)))
        return _loss_when_deeper(change, case) or shown_all
    detail = remark("unread.unshown", assertion=next(iter(unshown.values())))
    return lacks_evidence(Reason.UNREAD_ASSERTION, detail)


def _loss_when_deeper(change: Change, case: Case) -> Finding | None:
    """Noise hides what a mild cut does to a bound, so a deeper one has to tell."""
    depth = min((k.value / change.values[k] for k in change.cuts), default=math.inf)
    if depth >= _TELLING_CUT or not change.is_random(case):
        return None
    values = with_less_work(change.values, change.knobs, _DEEPER_CUT / depth)
    deeper = replace(change, values=values, reached=[case])
    if not deeper.committed[case].passed:
        return None  # so its bounds have not given way
    found = thresholds(deeper, case, Reason.LOOSER_TOLERANCE)
    if not any(each.loss for each in islice(found, _TERMS_TO_COMPARE)):
        return None
    detail = remark("unread.gives-way", setting=values)
    return lacks_evidence(Reason.UNREAD_ASSERTION, detail)


def _catcher(threshold: Threshold, unshown: Collection[str]) -> str:
    """A child's assertion fails the test through its error or its exit status."""
    if threshold.assertion in unshown or threshold.checks:
        return threshold.assertion
    return next((name for name in unshown if IN_A_CHILD in name), threshold.assertion)


def _form(assertion: str) -> str:
    """Without its place and literals, which no number of the test can move.

    The first of such assertions catches a bias before the others have their turn.
    """
    return _LITERAL.sub("", assertion.partition(": ")[2])


GUARD = Guard("licence", 3, _sensitivity)  # the name that was released
PLAIN_MISFIT = replace(GUARD, check=_plain_misfit)
UNREAD = Guard("unread", 3, _unread)
