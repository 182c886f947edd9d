"""The failure rate is under the limit: an exact bound, on seeds never used before."""

import math
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import count as count_from

from flakyfix.core.errors import BudgetSpent
from flakyfix.core.findings import FailureCount, Finding, Support
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Remark, remark
from flakyfix.core.subject import Group, Request
from flakyfix.core.trials import Outcome
from flakyfix.proof.binomial import count_of, error_share, runs_needed
from flakyfix.proof.evidence import Evidence, Guard, seeds_of
from flakyfix.proof.guards.randomness import DistinctRuns, unseen_sources

KEPT_RUNS = 400  # for the report; the rest are only counted, so that memory stays flat
# Someone else's change may fail this often, if further runs bring the bound back.
_TOLERATED_IN_REVIEW = 2
# Runs that repeat earlier ones do not count. Once there are this many more of those
# than of the others, the test has too few different runs to reach the bound.
_MOST_EXCESS_REPEATS = 20


class _Tally:
    """The runs of one attempt."""

    def __init__(self, evidence: Evidence, attempt: int) -> None:
        self.made = 0
        self.counted = 0
        self.kept: list[tuple[int, Outcome]] = []
        # Failures on record count wherever their seeds lie.
        self.failing = set(evidence.attempts.failing_indices())
        self._evidence = evidence
        self._first = seeds_of(attempt).start
        self._distinct = DistinctRuns()

    @property
    def is_repeating(self) -> bool:
        return self.made - self.counted > self.counted + _MOST_EXCESS_REPEATS

    def run_up_to(self, needed: int) -> None:
        """It stops early at a failure, and after the runs that should have sufficed."""
        start = self._first + self.made
        indices = range(start, start + needed - self.counted)
        requests = (request(self._evidence, index) for index in indices)
        with closing(self._evidence.subject.stream(requests)) as outcomes:
            for index, outcome in zip(count_from(start), outcomes):
                self._add(index, outcome)
                self._evidence.on_run(self.counted, needed)
                if not outcome.passed or self.is_repeating:
                    break

    def _add(self, index: int, outcome: Outcome) -> None:
        self.made += 1
        if self._distinct.admits(outcome) or not outcome.passed:
            self.counted += 1
        if not outcome.passed:
            self.failing.add(index)
        if not outcome.passed or len(self.kept) < KEPT_RUNS:
            self.kept.append((index, outcome))

    def count(self, share: float) -> FailureCount:
        own = range(self._first, self._first + self.made)
        runs = self.counted + sum(index not in own for index in self.failing)
        return count_of(runs, len(self.failing), True, tuple(self.kept), share)


def request(evidence: Evidence, index: int) -> Request:
    return Request(evidence.values, "confirm", index)


def seed_indices(evidence: Evidence) -> range:
    """Those that the attempt will use if all goes well. This spends nothing."""
    attempt = evidence.attempts.peek()
    return seeds_of(attempt)[: _own_runs(evidence, attempt, 0)]


def check(evidence: Evidence) -> Finding:
    if not evidence.random:
        runs = evidence.changed.runs
        count = count_of(len(runs), 0, False, tuple(enumerate(runs)))
        return Finding(
            Support.PASSED, remark("confirmation.no-randomness"), count=count
        )
    attempt = _spend(evidence, look=0)
    tally = _Tally(evidence, attempt)
    tolerated = _TOLERATED_IN_REVIEW if evidence.reviewing else 0
    while len(tally.failing) <= tolerated:
        # Going on after a failure is a further chance, which takes a further share.
        attempt = _spend(evidence, look=len(tally.failing))
        needed = _own_runs(evidence, attempt, len(tally.failing))
        if tally.counted >= needed:
            return _passed(evidence, tally.count(error_share(attempt)), attempt)
        if tally.is_repeating:
            return _runs_alike(tally, attempt)
        try:
            tally.run_up_to(needed)
        except BudgetSpent:
            return _unfinished(tally, attempt, needed)
    count = tally.count(error_share(attempt))
    return Finding(Support.FAILED, _failures(count), Reason.NOT_RELIABLE, count=count)


def spend_if_begun(evidence: Evidence, failing: Iterable[int]) -> None:
    """An attempt that was begun early, and is seen to fail, has been made.

    Otherwise the next candidate would get the same share of the 5% again.
    """
    own_seeds = seeds_of(evidence.attempts.peek())
    if any(index in own_seeds for index in failing):
        with suppress(BudgetSpent):  # a later call finds the failure on record
            _spend(evidence, look=0)


def _spend(evidence: Evidence, look: int) -> int:
    executed = [(path, line) for path, _, line, _ in evidence.covered()]
    return evidence.attempts.spend(executed, look)


def _own_runs(evidence: Evidence, attempt: int, failures: int) -> int:
    needed = runs_needed(evidence.settings.max_flake, attempt, failures)
    if evidence.pooling and evidence.tightest:
        return math.ceil(needed / evidence.pooling.cases)
    return needed


def _passed(evidence: Evidence, count: FailureCount, attempt: int) -> Finding:
    if evidence.pooling:
        # The bound on the mean rate rests on the runs that every case has alike.
        # The further runs of the tightest case only make a failure likelier to show.
        cases = evidence.pooling.cases
        each = math.ceil(runs_needed(evidence.settings.max_flake, attempt) / cases)
        pooled = count_of(cases * each, 0, True, count.kept, error_share(attempt))
        count = replace(pooled, pooled_cases=cases, own_runs=count.runs)
    runs = count.own_runs or count.runs
    detail = remark("confirmation.passed", failures=count.failures, runs=runs)
    return Finding(Support.PASSED, detail, count=count)


def _runs_alike(tally: _Tally, attempt: int) -> Finding:
    sources = unseen_sources([run for _, run in tally.kept])
    detail = remark(
        "confirmation.alike", distinct=tally.counted, runs=tally.made, sources=sources
    )
    count = tally.count(error_share(attempt))
    return Finding(Support.NO_EVIDENCE, detail, Reason.RUNS_ALIKE, count=count)


def _unfinished(tally: _Tally, attempt: int, needed: int) -> Finding:
    detail = remark("confirmation.unfinished", runs=tally.counted, needed=needed)
    count = tally.count(error_share(attempt))
    return Finding(Support.NO_EVIDENCE, detail, Reason.BUDGET, count=count)


def _failures(count: FailureCount) -> Remark:
    facts = {"failures": count.failures, "runs": count.runs}
    for _, run in count.kept:
        if not run.passed:
            return remark("confirmation.failed", **facts, error=run.error)
    return remark("confirmation.on-record", failures=count.failures)


def likely_runs(evidence: Evidence) -> Iterator[Group]:
    if evidence.random:
        yield from ([request(evidence, index)] for index in seed_indices(evidence))


GUARD = Guard("confirmation", 1, check, likely_runs)
