"""A proposal for many tests meets a few of them first, since most proposals fail."""

from bisect import bisect
from collections.abc import Collection, Iterator, Mapping
from itertools import accumulate

from flakyfix.core.trials import Case, Outcome, suite_seconds

_SAMPLE = 4
_GROWTH = 3  # from one stage to the next
_LEAST_SECONDS = 2.0  # under these, stages would save less than they cost

Runs = Mapping[Case, Outcome]


def in_stages(before: Runs, blamed: Collection[Case]) -> Iterator[list[Case]]:
    """First those that were `blamed` for a rejection, with a sample. Then the rest."""
    cases = list(before)
    if len(cases) <= 2 * _SAMPLE or suite_seconds(before) < _LEAST_SECONDS:
        yield cases
        return
    stage = [*(case for case in blamed if case in before), *_by_time(before)]
    while stage:
        yield list(dict.fromkeys(stage))
        cases = [case for case in cases if case not in stage]
        stage = cases[: _GROWTH * len(stage)]


def _by_time(before: Runs) -> list[Case]:
    """Evenly spaced in the tests' time, so that they stand for where it goes."""
    cases = sorted(before, key=lambda case: (case.function, case.position))
    ends = list(accumulate(before[case].seconds for case in cases))
    middles = ((part + 0.5) / _SAMPLE * ends[-1] for part in range(_SAMPLE))
    return [cases[bisect(ends[:-1], middle)] for middle in middles]


def share_left(before: Runs, after: Runs) -> float:
    """Of the time of those tests that have run with the change."""
    seconds = suite_seconds({case: before[case] for case in after})
    return suite_seconds(after) / seconds if seconds else 1.0
