"""With a third less work, or a rate moved either way, nine seeds in ten still pass."""

from collections.abc import Iterator

from flakyfix.core.findings import Finding, fails, passes
from flakyfix.core.knobs import Values
from flakyfix.core.ranges import headroom_settings
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import remark
from flakyfix.core.subject import Group, Request, RunSeries, after_failures
from flakyfix.core.trials import Outcome, failed
from flakyfix.evidence.evidence import HEADROOM_SEEDS, Evidence, Guard

# A setting passes with 20 of 20, or else on 30 runs. One that fails a fifth of its
# runs then gets through once in 60 times.
_CLEAN_RUNS = 20
_ALL_RUNS = 30
_TOLERATED = 1
_TOLERATED_IN_REVIEW = 3  # exactly nine in ten


def request(setting: Values, index: int) -> Request:
    return Request(setting, "guard", HEADROOM_SEEDS + index)


def check(evidence: Evidence) -> Finding | None:
    tolerated = _TOLERATED_IN_REVIEW if evidence.reviewing else _TOLERATED
    if not evidence.random:
        tolerated = 0
    shown = []
    for setting in _settings(evidence):
        runs = _runs(evidence, setting, tolerated)
        failing = [run for run in runs if failed(run)]
        moved = {k: v for k, v in setting.items() if v != evidence.values.get(k)}
        facts = {"setting": moved or setting, "runs": len(runs)}
        if len(failing) > tolerated:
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
    return _CLEAN_RUNS


def _runs(evidence: Evidence, setting: Values, tolerated: int) -> list[Outcome]:
    series = RunSeries(evidence.subject, lambda index: request(setting, index))
    runs = series.first(_first_runs(evidence), after_failures(tolerated + 1))
    failures = sum(map(failed, runs))
    if not 0 < failures <= tolerated:
        return runs
    return series.first(_ALL_RUNS, after_failures(tolerated + 1 - failures))


def likely_runs(evidence: Evidence) -> Iterator[Group]:
    for setting in _settings(evidence):
        for index in range(_first_runs(evidence)):
            yield [request(setting, index)]


GUARD = Guard("headroom", 2, check, likely_runs)
