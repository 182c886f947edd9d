"""Rewrites an exported result as `merge` has decided."""

import shlex
from collections.abc import Mapping
from dataclasses import replace

from flakyfix.core.findings import FailureCount
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Refusal, Remark, remark
from flakyfix.core.results import Confirmation, Draft, Guard, TestResult
from flakyfix.report.reasons import refused
from flakyfix.report.remarks import words
from flakyfix.store.exports import Failure

_CONFIRMATION = "confirmation"


def confirmed(result: TestResult, counts: Mapping[str, FailureCount]) -> TestResult:
    """`counts` are by test, and replace all that the export said of them."""
    own = counts[result.id]
    guards = [guard for guard in result.guards if guard.name != _CONFIRMATION]
    at = [*(g.name for g in result.guards), _CONFIRMATION].index(_CONFIRMATION)
    guards[at:at] = [_passed(test, count) for test, count in counts.items()]
    return replace(
        result,
        runs=own.runs,
        failures=own.failures,
        random=own.bound is not None or result.random,
        flake_bound=own.bound,
        flake_interval=own.interval,
        draft=None,
        guards=guards,
        confirmations=[
            Confirmation(test, c.runs, c.failures, c.bound, c.pooled_cases, c.own_runs)
            for test, c in counts.items()
        ],
    )


def draft(
    result: TestResult,
    count: FailureCount,
    missing: list[str],
    why: Remark,
    finish: str,
) -> TestResult:
    proposed = Draft(
        result.speedup, count.runs, count.bound, result.changes, missing, finish
    )
    return replace(
        unconfirmed(result, why),
        draft=proposed,
        seconds_after=result.seconds_after,
        guards=[guard for guard in result.guards if guard.name != _CONFIRMATION],
    )


def unconfirmed(result: TestResult, why: Remark) -> TestResult:
    return _refused(result, Reason.BUDGET, why)


def ruled_out(result: TestResult, failure: Failure) -> TestResult:
    why = remark("merge.ruled-out", test=failure.test, detail=failure.detail)
    return _refused(result, failure.reason, why)


def left_out(result: TestResult, why: Remark) -> TestResult:
    return replace(
        _refused(result, Reason.SHARED_KNOB, why),
        message=words(remark("merge.left-out", test=result.id, why=why)),
        detail="",
        remedy=words(remark("merge.tune-again")),
    )


def with_inert_commands(result: TestResult) -> TestResult:
    replays = [replace(r, command=inert_command(r.command)) for r in result.replays]
    result = replace(result, replays=replays)
    if result.draft is None:
        return result
    finish = inert_command(result.draft.finish)
    return replace(result, draft=replace(result.draft, finish=finish))


def inert_command(command: str) -> str:
    """Quoted so that a shell would call flakyfix and nothing else. Or empty."""
    try:
        parts = shlex.split(command)
    except ValueError:
        return ""
    return shlex.join(parts) if parts[:1] == ["flakyfix"] else ""


def _passed(test: str, count: FailureCount) -> Guard:
    detail = remark("confirmation.no-randomness")
    if count.failures:
        detail = remark(
            "confirmation.as-often", failures=count.failures, runs=count.runs
        )
    if count.bound is not None:
        runs = count.own_runs or count.runs
        detail = remark("confirmation.passed", failures=0, runs=runs)
    return Guard(_CONFIRMATION, 1, test, True, words(detail))


def _refused(result: TestResult, reason: Reason, why: Remark) -> TestResult:
    """Only what was seen of the original stays."""
    original = TestResult(
        result.id,
        "unchanged",
        runs=result.baseline_runs,
        failures=result.baseline_failures,
        random=result.random,
        seconds=result.seconds,
        baseline_runs=result.baseline_runs,
        baseline_failures=result.baseline_failures,
        assertions=[
            replace(each, after=None) for each in result.assertions if each.before
        ],
        candidates=[replace(each, chosen=False) for each in result.candidates],
        tuning_seconds=result.tuning_seconds,
        checks_little=result.checks_little,
        unvaried=result.unvaried,
    )
    return refused(original, Refusal(reason, why))
