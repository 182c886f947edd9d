"""A proposal for many tests meets a few of them first, since most proposals fail."""

from bisect import bisect
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate

from flakyfix.core.trials import Case, Outcome, suite_seconds

_SAMPLE = 4
_GROWTH = 3  # from one stage to the next
_LEAST_SECONDS = 2.0  # under these, stages would save less than they cost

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
