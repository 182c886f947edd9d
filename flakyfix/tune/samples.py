"""Which of many tests stand for all. Most proposals fail, so they meet a few first."""

import math
from bisect import bisect
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate

from flakyfix.core.trials import Case, Outcome, suite_seconds

_SAMPLE = 4
_GROWTH = 3  # from one stage to the next
_LEAST_SECONDS = 2.0  # under these, stages would save less than they cost
_LOOKED_AT = 8  # of a family's slowest cases, and as many of its others
_FEWEST_FOR_SURVEY_SAMPLE = 8
_CASES_FOR_ONE_SURVEYED = 3

Runs = Mapping[Case, Outcome]


def in_stages(
    asked: Runs, reached: Sequence[Case], blamed: Collection[Case]
) -> Iterator[list[Case]]:
    """First the test that was last `blamed` for a rejection, and then a sample.

    Those that nobody has asked for come last, as they may not even have run yet.
    """
    is_small = len(asked) <= 2 * _SAMPLE or suite_seconds(asked) < _LEAST_SECONDS
    suspects = [case for case in blamed if case in reached]
    sample = [*suspects, *(asked if is_small else _by_time(asked))]
    waiting = sorted(reached, key=lambda c: (c not in asked, c.path, c.order))
    stage = suspects[-1:] if suspects and not is_small else sample
    while stage:
        yield list(dict.fromkeys(stage))
        waiting = [case for case in waiting if case not in stage]
        sample = [case for case in sample if case in waiting]
        stage = sample or waiting[: _GROWTH * max(len(stage), _SAMPLE)]


def to_find_knobs(slowest_first: Sequence[Case]) -> list[Case]:
    """Empty for a family so small that all its cases may as well have their look."""
    slowest, rest = slowest_first[:_LOOKED_AT], slowest_first[_LOOKED_AT:]
    if len(rest) <= _LOOKED_AT:
        return []
    return [*slowest, *rest[:: math.ceil(len(rest) / _LOOKED_AT)]]


def left_out_of_survey(cases: Sequence[Case], seconds: float) -> frozenset[Case]:
    """A survey only estimates, and so runs a part of many slow cases."""
    if len(cases) < _FEWEST_FOR_SURVEY_SAMPLE or seconds < _LEAST_SECONDS:
        return frozenset()
    return frozenset(cases).difference(cases[1::_CASES_FOR_ONE_SURVEYED])


def _by_time(before: Runs) -> list[Case]:
    """Evenly spaced in the tests' time, so that they stand for where it goes."""
    cases = sorted(before, key=lambda case: (case.function, case.position))
    ends = list(accumulate(before[case].seconds for case in cases))
    middles = ((part + 0.5) / _SAMPLE * ends[-1] for part in range(_SAMPLE))
    return [cases[bisect(ends[:-1], middle)] for middle in middles]


def share_left(before: Runs, after: Runs) -> float:
    """Of the time of those tests that have run with the change."""
    both = [case for case in before if case in after]
    return share_of({c: after[c] for c in both}, {c: before[c] for c in both})


def share_of(some: Runs, whole: Runs) -> float:
    seconds = suite_seconds(whole)
    return suite_seconds(some) / seconds if seconds else 1.0
