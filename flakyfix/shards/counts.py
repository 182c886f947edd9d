"""Adds up the runs, attempts and failures of several exports."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from flakyfix.core.binomial import count_of
from flakyfix.core.findings import FailureCount
from flakyfix.core.reasons import Reason
from flakyfix.core.trials import Outcome, Seeding
from flakyfix.proof.bound import Bound, distinct_runs, seeds_of
from flakyfix.store.exports import Attempt, Export, Failure, Proposal, Run, Tally

# Each attempt's share of the 5% is half the last one's, and must not round to zero.
_LAST_NUMBER = 1000


@dataclass(frozen=True)
class Standing:
    """How far the confirmation of one test has got."""

    tally: Tally
    counted: int  # runs that differ
    needed: int
    count: FailureCount  # as a report states it
    is_displaced: bool = False  # an attempt of another store took its share first

    @property
    def lacking(self) -> int:
        return max(0, self.needed - self.counted)


class Counts:
    def __init__(self, exports: Sequence[Export]) -> None:
        self._terms = exports[0].origin.terms
        self._charged = _charged(each for e in exports for each in e.attempts)
        self._failures = {f.setting: f for e in exports for f in e.failures}
        # By the index of the seed, so that no run counts twice.
        self._runs: dict[tuple[Attempt, str, Seeding], dict[int, Run]] = defaultdict(
            dict
        )
        for tally in (t for e in exports for p in e.proposals for t in p.tallies):
            if tally.attempt:
                seeds = seeds_of(tally.attempt.number)
                own = {run[0]: run for run in tally.runs if run[0] in seeds}
                self._runs_of(tally).update(own)

    def failure_of(self, proposal: Proposal) -> Failure | None:
        for guard in proposal.results[0].guards:
            if guard.outcome == "failed":
                facts = {"test": guard.test, "detail": guard.detail}
                return Failure(
                    setting=proposal.setting, reason=Reason.NOT_RELIABLE, **facts
                )
        failure = self._failures.get(proposal.setting)
        return failure or self._failures.get(proposal.tested_setting)

    def standings(self, proposal: Proposal) -> list[Standing]:
        return [self._standing(tally, proposal.tallies) for tally in proposal.tallies]

    def seeds_to_run(self, standing: Standing) -> list[int]:
        """The indices that would complete it. Every shard finds the same."""
        attempt = standing.tally.attempt
        if attempt is None:
            return []
        made = self._runs_of(standing.tally)
        unused = (index for index in seeds_of(attempt.number) if index not in made)
        return list(islice(unused, standing.lacking))

    def _runs_of(self, tally: Tally) -> dict[int, Run]:
        assert tally.attempt
        return self._runs[tally.attempt, tally.case.id, tally.seeding]

    def _standing(self, tally: Tally, tallies: Sequence[Tally]) -> Standing:
        if tally.attempt is None:
            count = count_of(tally.sample_runs, tally.sample_failures, False)
            return Standing(tally, 0, 0, count)
        number = min(self._charged[tally.attempt], _LAST_NUMBER)
        cases = sum(each.attempt == tally.attempt for each in tallies)
        bound = Bound(self._terms.max_flake, number, cases if self._terms.quick else 1)
        counted = distinct_runs(
            Outcome("passed", 0, fingerprint=fingerprint, drawn=drawn, hidden=hidden)
            for _, fingerprint, drawn, hidden in sorted(self._runs_of(tally).values())
        )
        needed = bound.needed(tally.is_tightest)
        count = bound.count(counted, counted >= needed)
        return Standing(tally, counted, needed, count, number != tally.attempt.number)


def _charged(attempts: Iterable[tuple[float, Attempt]]) -> dict[Attempt, int]:
    """The number whose share of the 5% each attempt gets.

    Independent stores all begin at 0. The earliest attempt keeps its number, and a
    later one goes behind it, as it would have in one store. The same setting under
    the same number is one attempt, since it has the same seeds.
    """
    charged: dict[Attempt, int] = {}
    highest: dict[str, int] = {}  # by test
    in_order = sorted(attempts, key=lambda row: (row[0], row[1].number, row[1].setting))
    for _, attempt in in_order:
        if attempt not in charged:
            number = max(attempt.number, highest.get(attempt.test, -1) + 1)
            charged[attempt] = highest[attempt.test] = number
    return charged
