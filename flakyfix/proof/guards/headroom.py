"""With a third less work, or a rate moved either way, nine seeds in ten still pass."""

from collections.abc import Iterator, Sequence
from functools import partial

from flakyfix.core.findings import Finding, fails, passes
from flakyfix.core.knobs import Values
from flakyfix.core.margins import allowances, deviations_for, worst_tail
from flakyfix.core.ranges import headroom_settings
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import remark
from flakyfix.core.subject import Group, Request, RunSeries, after_failures
from flakyfix.core.trials import Outcome, failed
from flakyfix.proof.evidence import HEADROOM_SEEDS, Evidence, Guard

# Enough if none fails and the margins show room. Two failures in these are a cliff.
_FIRST_RUNS = 20
_TOLERATED_AT_FIRST = 1
_FAILURE_RATE = 0.1  # that the promise allows
# Otherwise a setting passes at the first of these pairs of runs and failures that it
# meets. One that fails a tenth of its runs gets through about once in 20 times.
_STAGES = ((32, 0), (60, 1), (90, 3))
_STAGES_IN_REVIEW = ((30, 3),)  # exactly nine in ten


def request(setting: Values, index: int) -> Request:
    return Request(setting, "guard", HEADROOM_SEEDS + index)


def check(evidence: Evidence) -> Finding | None:
    shown = []
    for setting in _settings(evidence):
        series = RunSeries(evidence.subject, partial(request, setting))
        has_headroom = _has_headroom(evidence, series)
        runs = series.runs
        failing = [run for run in runs if failed(run)]
        moved = {k: v for k, v in setting.items() if v != evidence.values.get(k)}
        facts = {"setting": moved or setting, "runs": len(runs)}
        if not has_headroom:
            error = failing[0].error
            detail = remark(
                "headroom.failed", **facts, failures=len(failing), error=error
            )
            return fails(Reason.NO_HEADROOM, detail)
        shown.append(remark("headroom.kept", **facts, passes=len(runs) - len(failing)))
    if not shown:
        return None
    return passes(remark("plain.list", items=shown))


def _settings(evidence: Evidence) -> list[Values]:
    own, headroom = evidence.own_values, evidence.settings.headroom
    settings = headroom_settings(own, evidence.knobs, headroom)
    return [{**evidence.values, **setting} for setting in settings]


def _first_runs(evidence: Evidence) -> int:
    """A pooled case gets more than one only if that one fails."""
    if evidence.tightest or not evidence.random:
        return 1
    return _FIRST_RUNS


def _has_headroom(evidence: Evidence, series: RunSeries) -> bool:
    first_runs = _first_runs(evidence)
    is_clean = _passes(series, first_runs, tolerated=0)
    if is_clean and (first_runs == 1 or evidence.reviewing or _shows_room(series.runs)):
        return True
    if not evidence.random:
        return False
    if evidence.reviewing:
        return any(_passes(series, *stage) for stage in _STAGES_IN_REVIEW)
    if not _passes(series, _FIRST_RUNS, _TOLERATED_AT_FIRST):
        return False
    return any(_passes(series, *stage) for stage in _STAGES)


def _passes(series: RunSeries, count: int, tolerated: int) -> bool:
    """Whether at most `tolerated` of `count` runs fail. It stops once too many have."""
    spare = tolerated - sum(map(failed, series.runs))
    if spare >= 0:
        series.first(count, after_failures(spare + 1))
    return sum(map(failed, series.runs)) <= tolerated


def _shows_room(runs: Sequence[Outcome]) -> bool:
    allowance = allowances(runs)
    tail = worst_tail(runs, allowance, deviations_for(_FAILURE_RATE))
    return bool(allowance) and tail.use < 1


def likely_runs(evidence: Evidence) -> Iterator[Group]:
    for setting in _settings(evidence):
        for index in range(_first_runs(evidence)):
            yield [request(setting, index)]


GUARD = Guard("headroom", 2, check, likely_runs)
