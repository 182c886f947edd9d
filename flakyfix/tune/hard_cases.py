"""Gives the cases of a function their own values, where a few hold the others back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from flakyfix.core.knobs import Knob
from flakyfix.core.ranges import least, scaled
from flakyfix.core.stages import Finalist, SearchResult
from flakyfix.core.subject import Subject
from flakyfix.core.trials import Case
from flakyfix.lab.ports import Suite
from flakyfix.proof.guards import headroom
from flakyfix.tune.search import family

# A new column in `parametrize` is worth its larger diff if the cases then take at most
# this share of the time that one value for all would leave them.
_WORTH_THE_DIFF = 0.6
# The easy cases are those that pass with this share of the work that all could have.
_SHARE_FOR_EASY_CASES = 0.25


@dataclass(frozen=True)
class OwnValues:
    result: SearchResult  # in terms of `knob`
    knob: Knob  # the new column, in which the hard cases keep the old value
    hard: frozenset[Case]
    tightest: Case  # of the others


@dataclass(frozen=True)
class Family:
    """The cases that share a count, and the best that one value can do for all."""

    subjects: Mapping[Case, Subject]
    knob: Knob
    tightest: Case
    seconds: float  # of one run of the original
    shared: Finalist | None


def own_values(
    cases: Family, suite: Suite, search_on: Callable[[Case], SearchResult]
) -> OwnValues | None:
    """Every case is taken to be as slow as the tightest."""
    knob, count = cases.knob, len(cases.subjects)
    shared = cases.shared or Finalist({}, cases.seconds)

    def is_worth_it(hard: int, easy_seconds: float) -> bool:
        seconds = hard * cases.seconds + (count - hard) * easy_seconds
        return seconds <= _WORTH_THE_DIFF * count * shared.seconds

    if not is_worth_it(1, 0) or suite.per_case(knob, [cases.tightest]) is None:
        return None
    value = scaled(knob, shared.values.get(knob, knob.value), _SHARE_FOR_EASY_CASES)
    request = headroom.request({knob: max(least(knob), value)}, 0)
    hard = {cases.tightest, *family.failing(cases.subjects, request)}
    column = suite.per_case(knob, hard) if is_worth_it(len(hard), 0) else None
    if column is None:
        return None
    easy = {c: s for c, s in cases.subjects.items() if suite.reaches(column, c)}
    tightest = family.tightest(easy, request, next(iter(easy)))
    result = search_on(tightest)
    finalists = [
        replace(finalist, values={column: finalist.values[knob]})
        for finalist in result.finalists
        if is_worth_it(count - len(easy), finalist.seconds)
    ]
    if not finalists:
        return None
    kept = frozenset(cases.subjects.keys() - easy.keys())
    return OwnValues(
        replace(result, finalists=tuple(finalists)), column, kept, tightest
    )
