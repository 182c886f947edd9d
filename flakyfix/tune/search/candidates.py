"""Finds the few candidates that govern a test's work, among many that do not."""

import statistics
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from math import inf

from flakyfix.core import ranges
from flakyfix.core.knobs import Knob, Number, Values
from flakyfix.core.margins import tightness
from flakyfix.core.profiles import Profile
from flakyfix.core.stages import Baseline
from flakyfix.core.subject import Request, Subject
from flakyfix.core.trials import Outcome
from flakyfix.tune.search.screen import MAX_COUNTS, moved, time_limit

# Of the time. A candidate has no name in its favour, so it has to stand out more than
# a knob does.
_CLEAR_SAVING = 0.25
# Each candidate that breaks the test takes a few runs to single out.
_MOST_TRIES = 40
_RUNS_OF_CHEAP_TEST = 2  # the better of two is far less noisy than one
_LIMIT_EXTRA = 0.2  # seconds, so that a pause of the machine ends no run
# Once the time is down to this share of the original's, no further edit is worth it.
_ENOUGH_LEFT = 0.3

# A number is work if the time rises at one of these multiples. The first are small,
# because memory may grow with its square.
_MULTIPLES = (4, 32, 256, 2048, 16384)
_CLEAR_RISE = 2.0
_LEAST_RISE_SECONDS = 0.005
_MOST_TO_RAISE = 8  # candidates that are tried for a cure
_KEPT_FOR_CURE = 2
_MULTIPLE_TO_RANK = 8
_RUNS_TO_RANK = 8


class _Result(Enum):
    SAVES = auto()
    SAVES_NOTHING = auto()
    BREAKS = auto()  # the run ended early, so its time tells nothing


def in_order(candidates: Sequence[Knob], profile: Profile) -> list[Knob]:
    """Those on lines that take the time first, then counts, then large numbers."""

    def rank(knob: Knob) -> tuple[float, bool, Number]:
        share = round(profile.lines.get(knob.where, 0.0), 1)
        return -share, knob.is_size, -knob.value

    return sorted(candidates, key=rank)


def worth_cutting(
    subject: Subject,
    candidates: Sequence[Knob],
    baseline: Baseline,
    most: int = MAX_COUNTS,
) -> list[Knob]:
    """Cut them all at once, and halve the group that saves time."""
    trying = _Trying(subject, baseline)
    waiting = [knob for knob in candidates if ranges.least(knob) < knob.value]
    found: list[Knob] = []
    while waiting and len(found) < most:
        knob = trying.one_that_saves(waiting)
        if knob is None:
            break
        found.append(knob)
        waiting = [k for k in waiting if k != knob and k not in trying.breaking]
        if trying.keep_cut(knob) < _ENOUGH_LEFT * baseline.seconds:
            break
    return found or trying.failing[:1]


class _Trying:
    """Runs groups of cuts, on top of those that were found to save time."""

    def __init__(self, subject: Subject, baseline: Baseline) -> None:
        self.breaking: list[Knob] = []
        self.failing: list[Knob] = []  # so deep a cut fails early; a milder one may not
        self._subject = subject
        self._baseline = baseline
        self._cut: dict[Knob, Number] = {}
        self._seconds = baseline.seconds  # with `_cut` made
        self._runs: dict[tuple[Knob, ...], Outcome] = {}

    def keep_cut(self, knob: Knob) -> float:
        """Returns the seconds that are left."""
        self._seconds = self._run([knob], None).total_seconds
        self._cut.update(moved(knob, ()))
        self._runs.clear()
        return self._seconds

    def one_that_saves(self, group: Sequence[Knob]) -> Knob | None:
        if not group or len(self._runs) >= _MOST_TRIES:
            return None
        run = self._run(group, (1 - _CLEAR_SAVING) * self._seconds + _LIMIT_EXTRA)
        result = self._result(run)
        if result is _Result.SAVES_NOTHING:
            return None
        if result is _Result.SAVES:
            return self._narrow(group, run.total_seconds)
        if len(group) == 1:
            self.breaking += group
            self.failing += group if run.status == "failed" else []
            return None
        first, second = _halves(group)
        return self.one_that_saves(first) or self.one_that_saves(second)

    def _narrow(self, group: Sequence[Knob], seconds: float) -> Knob | None:
        """`group` is known to bring the time down to `seconds`."""
        if len(group) == 1:
            return group[0]
        halfway = (seconds + self._seconds) / 2
        for half in _halves(group):
            run = self._run(half, halfway + _LIMIT_EXTRA)
            if self._result(run) is _Result.SAVES and run.total_seconds <= halfway:
                return self._narrow(half, run.total_seconds)
        # Neither half has most of the saving, so each has a part.
        first, second = _halves(group)
        return self.one_that_saves(first) or self.one_that_saves(second)

    def _run(self, group: Sequence[Knob], limit: float | None) -> Outcome:
        """A run that is over its `limit` has told enough, if the test is slow."""
        known = self._runs.get(tuple(group))
        if known and (known.status != "timed out" or known.seconds >= (limit or inf)):
            return known
        values = dict(self._cut)
        for knob in group:
            values.update(moved(knob, ()))
        repeats = 1
        if self._baseline.is_cheap:
            limit, repeats = None, _RUNS_OF_CHEAP_TEST
        limit = limit or time_limit(self._baseline)
        requests = [Request(values, "search", at, limit=limit) for at in range(repeats)]
        runs = self._subject.run(requests)
        self._runs[tuple(group)] = min(runs, key=lambda run: run.total_seconds)
        return self._runs[tuple(group)]

    def _result(self, run: Outcome) -> _Result:
        if run.status == "timed out":
            return _Result.SAVES_NOTHING
        assertions = len(self._baseline.runs[0].reached)
        ran_to_end = run.status == "failed" and len(run.reached) >= assertions
        if not run.passed and not ran_to_end:
            return _Result.BREAKS
        if run.total_seconds <= (1 - _CLEAR_SAVING) * self._seconds:
            return _Result.SAVES
        return _Result.SAVES_NOTHING


def _halves(group: Sequence[Knob]) -> tuple[Sequence[Knob], Sequence[Knob]]:
    return group[: len(group) // 2], group[len(group) // 2 :]


def worth_raising(
    subject: Subject, candidates: Sequence[Knob], baseline: Baseline
) -> list[Knob]:
    """Those that are work, the one that helps most first.

    Raising any other number, such as the strength of a signal, would make the test
    easier, and cure nothing.
    """
    work = [k for k in candidates[:_MOST_TO_RAISE] if _is_work(subject, k, baseline)]
    if len(work) == 1:
        return work

    def tightness_with_more(knob: Knob) -> float:
        values = _times(knob, _MULTIPLE_TO_RANK)
        requests = (Request(values, "search", at) for at in range(_RUNS_TO_RANK))
        return tightness(subject.run(requests))

    return sorted(work, key=tightness_with_more)[:_KEPT_FOR_CURE]


def _is_work(subject: Subject, knob: Knob, baseline: Baseline) -> bool:
    if ranges.most(knob, curing=True) <= knob.value:
        return False
    usual = statistics.median(run.total_seconds for run in baseline.runs)
    risen = max(_CLEAR_RISE * usual, usual + _LEAST_RISE_SECONDS)
    for runs in _ever_more(subject, knob, baseline):
        if any(run.status not in ("passed", "failed", "timed out") for run in runs):
            return False
        if min(run.total_seconds for run in runs) > risen:
            return True
    return False


def _ever_more(
    subject: Subject, knob: Knob, baseline: Baseline
) -> Iterator[list[Outcome]]:
    limit = time_limit(baseline)
    for multiple in _MULTIPLES:
        values = _times(knob, multiple)
        indices = range(_RUNS_OF_CHEAP_TEST if baseline.is_cheap else 1)
        yield subject.run(Request(values, "search", at, limit=limit) for at in indices)


def _times(knob: Knob, multiple: int) -> Values:
    return {knob: knob.value * multiple}
