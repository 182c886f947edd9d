"""A seeded test that fails on other seeds anyway is compared with its original there.

Only --quick allows this in place of a bound.
"""

import math
import statistics
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from flakyfix.config.settings import QUICK_MAX_FLAKE
from flakyfix.core.binomial import count_of
from flakyfix.core.findings import Finding, lacks_evidence, passes
from flakyfix.core.margins import by_check
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Remark, remark
from flakyfix.core.requests import Request
from flakyfix.core.trials import Case, Check, Outcome, failed
from flakyfix.lab import originals
from flakyfix.proof import sources
from flakyfix.proof.change import SAMPLE_SEEDS, Change, Findings, Guard

# A test that fails over a tenth gets more, as a streak of the original may excuse it.
_SEEDS = (30, 90)
# On some tens of runs, two equal spreads seldom seem to differ by this factor.
_CLEARLY_WIDER = 1.4


@dataclass(frozen=True)
class _Runs:
    """By the index of their seed."""

    after: dict[int, Outcome]
    before: dict[int, Outcome]

    @property
    def failing(self) -> list[int]:
        return [index for index, run in self.after.items() if failed(run)]

    @property
    def failures_before(self) -> int:
        return sum(map(failed, self.before.values()))

    @property
    def fails_more(self) -> bool:
        return len(self.failing) > self.failures_before


def of_counts(change: Change, case: Case) -> Finding:
    """The changed test fails no more often than the original, on the same seeds."""
    runs = _runs(change, case)
    after, failures = list(runs.after.values()), len(runs.failing)
    facts = {"after": failures, "runs": len(after), "before": runs.failures_before}
    detail = remark("confirmation.compared", **facts, made=len(runs.before))
    finding = passes(detail)
    if runs.fails_more:
        index = next(at for at in runs.failing if runs.before[at].passed)
        witness = _request(change, index)
        finding = change.refusal(Reason.NOT_RELIABLE, detail, case, witness)
    count = count_of(len(after), failures, False, tuple(enumerate(after)))
    return replace(finding, count=count, note=detail)


def _request(change: Change, index: int) -> Request:
    changed = replace(originals.ON_OTHER_SEEDS, values=change.setting, stage="search")
    return replace(changed, index=index)


def _runs(change: Change, case: Case) -> _Runs:
    """The original is run only until it has failed as often, on ten seeds at least."""
    for size in _SEEDS:
        after = change.lab.series(case, _request(change, SAMPLE_SEEDS), size)
        if sum(map(failed, after)) <= QUICK_MAX_FLAKE * size:
            break
    runs = _Runs(dict(enumerate(after, SAMPLE_SEEDS)), {})
    seeds = list(runs.after)
    order = dict.fromkeys([*seeds[: originals.COMPARED_RUNS], *runs.failing, *seeds])
    batches = (([case], replace(originals.ON_OTHER_SEEDS, index=at)) for at in order)
    with closing(change.lab.stream(batches)) as coming:
        for run in coming:
            runs.before[run.request.index] = run.outcome
            if len(runs.before) >= originals.COMPARED_RUNS and not runs.fails_more:
                break
    return runs


def _of_spreads(change: Change) -> Findings:
    """Where both fail often, equal counts can be luck, but the values tell more.

    Passing is not reported: it is the counts that the confirmation gives.
    """
    for case in filter(change.compared.__contains__, change.cases):
        if change.fits_own_seed_only(case) or not sources.open_cuts(change, case):
            continue
        runs = _runs(change, case)
        fails_often = len(runs.failing) > QUICK_MAX_FLAKE * len(runs.after)
        question = next(_questions(runs), None)
        if question and fails_often and not runs.fails_more:
            yield case, lacks_evidence(Reason.NEEDS_ANSWER, question)


def _questions(runs: _Runs) -> Iterator[Remark]:
    before = by_check(runs.before.values())
    for name, checks in by_check(runs.after.values()).items():
        old, new = _spread(before.get(name, ())), _spread(checks)
        if any(check.slack < 0 for check in checks) and new > _CLEARLY_WIDER * old > 0:
            counts = {"failures": len(runs.failing), "runs": len(runs.after)}
            facts = {"check": checks[0].text, "times": round(new / old, 1)}
            yield remark("question.spread", **counts, **facts)


def _spread(checks: Sequence[Check]) -> float:
    slacks = [check.slack for check in checks if math.isfinite(check.slack)]
    return statistics.stdev(slacks) if slacks[1:] else 0.0


GUARD = Guard("spread", 1, _of_spreads)
