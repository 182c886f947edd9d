"""How many runs a failure bound takes, and what it then says.

The confirmation and `merge` both count with this.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from flakyfix.core.binomial import count_of, error_share, runs_needed
from flakyfix.core.findings import FailureCount
from flakyfix.core.trials import Outcome

_SEEDS_PER_ATTEMPT = 200_000  # more than one attempt at the strictest limit takes


def seeds_of(attempt: int) -> range:
    """The indices of the confirmation's seeds that are kept for one attempt."""
    return range(attempt * _SEEDS_PER_ATTEMPT, (attempt + 1) * _SEEDS_PER_ATTEMPT)


@dataclass(frozen=True)
class Bound:
    """For one test, or for the mean failure rate of `cases` cases of a function."""

    max_flake: float
    attempt: int  # its number decides its share of the 5%
    cases: int = 1
    failures: int = 0

    def needed(self, is_tightest: bool) -> int:
        """Further runs of the tightest case only help a failure to show."""
        runs = runs_needed(self.max_flake, self.attempt, self.failures)
        return runs if is_tightest else math.ceil(runs / self.cases)

    def count(self, runs: int, is_complete: bool) -> FailureCount:
        """What the `runs` of one case say. A pool's bound rests on equal parts."""
        share = error_share(self.attempt)
        if self.cases == 1 or not is_complete:
            return count_of(runs, min(runs, self.failures), True, error=share)
        alike = self.cases * self.needed(is_tightest=False)
        pooled = count_of(alike, self.failures, True, error=share)
        return replace(pooled, pooled_cases=self.cases, own_runs=runs)


class DistinctRuns:
    """Tells whether a run really differs from all those before it."""

    def __init__(self) -> None:
        self._fingerprints: set[int] = set()

    def admits(self, run: Outcome) -> bool:
        is_new = run.fingerprint not in self._fingerprints
        self._fingerprints.add(run.fingerprint)
        if is_new or not run.drawn:
            return is_new
        # Beside a source that we cannot see, draws may be beside the point. They
        # count once the asserted values have been seen to vary.
        return len(self._fingerprints) > 1 or not has_unseen_source(run)


def has_unseen_source(run: Outcome) -> bool:
    """A device is seeded along with the generator that was seen to be used."""
    return any(source != "device" for source in run.hidden)


def distinct_runs(runs: Iterable[Outcome]) -> int:
    return sum(map(DistinctRuns().admits, runs))
