"""Finds which case of a test function is nearest to failing.

The cases share their knobs, so that one decides how far the knobs can go.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from flakyfix.core.margins import tightness
from flakyfix.core.subject import Request, Subject
from flakyfix.core.trials import Case, Outcome

# One run of each case is a noisy ranking, so the leaders get a few more.
_LEADERS = 3
_FURTHER_RUNS = 3
# Another case has to be this much tighter to be worth a search of its own.
_CLEARLY_TIGHTER = 1.3


def tightest(subjects: Mapping[Case, Subject], request: Request, present: Case) -> Case:
    """Run every case as `request` says. `present` stays unless it is clearly looser."""
    runs = {case: [outcome] for case, outcome in _run_all(subjects, [request])}
    ranked = sorted(runs, key=lambda case: -tightness(runs[case]))
    leaders = {case: subjects[case] for case in (present, *ranked[:_LEADERS])}
    indices = range(request.index + 1, request.index + 1 + _FURTHER_RUNS)
    further = [replace(request, index=index) for index in indices]
    for case, outcome in _run_all(leaders, further):
        runs[case].append(outcome)
    first = max(leaders, key=lambda case: tightness(runs[case]))
    if tightness(runs[first]) > _CLEARLY_TIGHTER * tightness(runs[present]):
        return first
    return present


def failing(subjects: Mapping[Case, Subject], request: Request) -> list[Case]:
    return [case for case, run in _run_all(subjects, [request]) if not run.passed]


def _run_all(
    subjects: Mapping[Case, Subject], requests: Sequence[Request]
) -> list[tuple[Case, Outcome]]:
    started = [
        (case, subject.submit([request]))
        for case, subject in subjects.items()
        for request in requests
    ]
    try:
        return [(case, pending.result()[0]) for case, pending in started]
    finally:
        for _, pending in reversed(started):
            pending.cancel()
