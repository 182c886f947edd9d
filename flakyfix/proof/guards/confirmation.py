"""The failure rate is under the limit: an exact bound, on seeds never used before."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from flakyfix.core.binomial import count_of
from flakyfix.core.errors import BudgetSpent
from flakyfix.core.findings import FailureCount, Finding, lacks_evidence, passes
from flakyfix.core.reasons import Reason
from flakyfix.core.records import Attempt
from flakyfix.core.remarks import remark
from flakyfix.core.requests import Request, Run
from flakyfix.core.trials import KEPT_RUNS, Case, Outcome, Seeding, Trial, failed
from flakyfix.lab import originals
from flakyfix.proof.bound import Bound, DistinctRuns, seeds_of
from flakyfix.proof.change import Change, Findings, Guard
from flakyfix.proof.guards import comparison
from flakyfix.proof.guards.other_seeds import judge_failure, unseen_sources

# Someone else's change may fail this often, if further runs bring the bound back.
_TOLERATED_IN_REVIEW = 2
# Runs that repeat earlier ones do not count. Once there are this many more of those
# than of the others, the test has too few different runs to reach the bound.
_MOST_EXCESS_REPEATS = 20


def check(change: Change) -> Findings:
    tallies: list[_Tally] = []
    try:
        refusal = _count(change, tallies)
    except BudgetSpent:
        refusal = None
        if not tallies or not all(tally.is_complete for tally in tallies):
            for tally in tallies:
                yield from tally.findings()
            raise
    if refusal:
        yield refusal
    for tally in tallies:
        yield from tally.findings()
    for case in change.cases:
        runs = change.samples[case]
        if case in change.compared:
            yield case, comparison.of_counts(change, case)
        elif not change.is_random(case):
            count = count_of(len(runs), 0, False, tuple(enumerate(runs)))
            finding = passes(remark("confirmation.no-randomness"))
            yield case, replace(finding, count=count)


def _count(change: Change, tallies: list["_Tally"]) -> tuple[Case, Finding] | None:
    """Fill `tallies`, one seed of all tests at a time. Returns what refuses, if any."""
    tallies[:] = [_Tally(change, pool) for pool in _bounded_pools(change)]
    while run := _until_failure(change, tallies):
        tally = next(each for each in tallies if run.case in each.pool)
        if change.purpose == "review" and tally.tolerates_failure():
            continue
        finding = judge_failure(change, run)
        if finding:
            return run.case, replace(finding, count=tally.count(run.case))
        change.extend_samples({run.case: originals.RUNS_TO_SEE_RANDOMNESS})
        tallies[:] = [_Tally(change, pool) for pool in _bounded_pools(change)]
    return None


def _bounded_pools(change: Change) -> Iterator[list[Case]]:
    for pool in change.pools:
        bounded = [c for c in pool if change.is_random(c) and c not in change.compared]
        if bounded:
            yield bounded


def _until_failure(change: Change, tallies: Sequence["_Tally"]) -> Run | None:
    tally_of = {case: tally for tally in tallies for case in tally.pool}
    while True:
        by_index = defaultdict(list)
        for case, tally in tally_of.items():
            for index in tally.lacking(case):
                by_index[index].append(case)
        if not by_index:
            return None
        batches = [(by_index[at], _request(change, at)) for at in sorted(by_index)]
        needed = sum(map(len, by_index.values()))
        with closing(change.lab.stream(batches)) as runs:
            for done, run in enumerate(runs, 1):
                tally_of[run.case].add(run)
                change.progress.count(done, needed)
                if not run.outcome.passed:
                    return run
                if tally_of[run.case].is_repeating(run.case):
                    break


def _request(change: Change, index: int) -> Request:
    return Request(change.setting, "confirm", index)


def attempt_of(change: Change, case: Case) -> Attempt:
    """The attempt that confirms the case, or would. This spends nothing."""
    pool = next(pool for pool in _bounded_pools(change) if case in pool)
    test, charged = _ledger_entry(change, case)
    number = change.lab.ledger.peek(test, charged)
    own = change.lab.trial(case, _request(change, 0))
    return Attempt(number, test, own, is_tightest=case == pool[0])


def _ledger_entry(change: Change, case: Case) -> tuple[str, Trial]:
    """The cases of a pool share one attempt, which their function pays for."""
    request = _request(change, 0)
    pool = next(pool for pool in change.pools if case in pool)
    if len(pool) == 1:
        return case.id, change.lab.trial(case, request)
    first = min(pool, key=lambda each: each.position)
    return case.function, change.lab.trial(first, replace(request, seeding=Seeding()))


class _Tally:
    """The runs of one attempt, for the cases that share its bound."""

    def __init__(self, change: Change, pool: Sequence[Case]) -> None:
        self.pool = pool
        self._change = change
        self._made = dict.fromkeys(pool, 0)
        self._counted = dict.fromkeys(pool, 0)
        self._kept: dict[Case, list[tuple[int, Outcome]]] = {case: [] for case in pool}
        self._distinct = {case: DistinctRuns() for case in pool}
        self._test, self._charged = _ledger_entry(change, pool[0])
        self._seeds = seeds_of(self._spend(look=0))
        ledger, own = change.lab.ledger, change.lab.trial(pool[0], _request(change, 0))
        # Failures on record count wherever their seeds lie, also in older stores.
        self._failing = {seed - own.seed for seed in ledger.failing_seeds(own)}
        self._inherited = ledger.old_failures(self._test, self._charged).counted
        self._bound = self._next_bound()

    def _spend(self, look: int) -> int:
        charged = self._charged
        if look:  # to the ledger, a further look is a further candidate
            case = replace(charged.case, id=f"{charged.case.id} (look {look})")
            charged = replace(charged, case=case)
        arcs = self._change.baseline(self.pool[0]).look.arcs
        executed = [(path, line) for path, _, line, _ in arcs]
        return self._change.lab.ledger.spend(self._test, charged, executed)

    def _next_bound(self) -> Bound:
        """Going on after a failure is a further chance, which takes a further share."""
        attempt = self._spend(look=min(len(self._failing), _TOLERATED_IN_REVIEW))
        failures = len(self._failing) + self._inherited
        return Bound(self._change.settings.max_flake, attempt, len(self.pool), failures)

    def tolerates_failure(self) -> bool:
        if len(self._failing) > _TOLERATED_IN_REVIEW:
            return False
        self._bound = self._next_bound()
        return True

    def lacking(self, case: Case) -> range:
        if self.is_repeating(case):
            return range(0)
        runs = self._bound.needed(case == self.pool[0]) - self._counted[case]
        return self._seeds[self._made[case] :][: max(0, runs)]

    def is_repeating(self, case: Case) -> bool:
        repeats = self._made[case] - self._counted[case]
        return repeats > self._counted[case] + _MOST_EXCESS_REPEATS

    def add(self, run: Run) -> None:
        case, request, outcome = run
        self._made[case] += 1
        self._counted[case] += self._distinct[case].admits(outcome) or failed(outcome)
        if failed(outcome):
            self._failing.add(request.index)
        if failed(outcome) or len(self._kept[case]) < KEPT_RUNS:
            self._kept[case].append((request.index, outcome))

    def count(self, case: Case, is_complete: bool = False) -> FailureCount:
        bound = replace(self._bound, failures=len(self._failing) + self._inherited)
        count = bound.count(self._counted[case], is_complete)
        return replace(count, kept=tuple(self._kept[case]))

    @property
    def is_complete(self) -> bool:
        """The bound holds, even if time ends in the tightest case's further runs."""
        is_judged = self._bound.failures == len(self._failing) + self._inherited
        needed = self._bound.needed(is_tightest=False)
        return is_judged and min(self._counted.values()) >= needed

    def findings(self) -> Findings:
        needed = {case: self._bound.needed(case == self.pool[0]) for case in self.pool}
        is_complete = self.is_complete
        for case in self.pool:
            runs, count = self._counted[case], self.count(case, is_complete)
            if is_complete:
                facts = {"failures": count.failures, "runs": runs}
                finding = passes(remark("confirmation.passed", **facts))
            elif self.is_repeating(case):
                sources = unseen_sources([run for _, run in count.kept])
                facts = {"distinct": runs, "runs": self._made[case]}
                detail = remark("confirmation.alike", **facts, sources=sources)
                finding = lacks_evidence(Reason.RUNS_ALIKE, detail)
            else:
                facts = {"runs": runs, "needed": needed[case]}
                detail = remark("confirmation.unfinished", **facts)
                finding = lacks_evidence(Reason.BUDGET, detail)
            yield case, replace(finding, count=count)


GUARD = Guard("confirmation", 1, check)
