"""Estimates the wall time that a proof still needs."""

from dataclasses import dataclass

from flakyfix.core.stages import Assessment
from flakyfix.proof.binomial import runs_needed

DRAFT_RUNS = 29  # the fewest that put a failure rate under 10%
_SEARCH_RUNS = (
    50  # as long as runs of the changed test; it makes more, but cheaper ones
)
# What the guards take for one test, in runs. The original's include its traced run,
# which is several times slower.
_GUARD_RUNS_OF_ORIGINAL = 12
_GUARD_RUNS_OF_CANDIDATE = 100
_OVERHEAD_SECONDS = 0.03  # of a warm run
_RUNS_OF_WHOLE_FILES = 2  # one to observe the reach, and one as committed
# A quote has to be enough: times vary, and a later call has to start up again.
_SAFETY_FACTOR = 1.5
_START_UP_SECONDS = 30
_LAST_GUARDS = {"reach", "files", "confirmation"}


@dataclass(frozen=True)
class Proof:
    """The size of a proof. Other tests are taken to be as slow as the tuned one."""

    tests: int  # that the change reaches
    bounds: int  # failure bounds to show; fewer than `tests` where cases are pooled
    cases_in_files: int
    before: float  # seconds of one run
    after: float
    max_flake: float
    attempt: int
    width: int

    def seconds_of_search(self) -> float:
        """With the first run, which goes alone."""
        return (
            self.before + _SEARCH_RUNS * (self.after + _OVERHEAD_SECONDS) / self.width
        )

    def seconds_to_draft(self) -> float:
        sample = DRAFT_RUNS * (self.after + _OVERHEAD_SECONDS) / self.width
        return self.seconds_of_search() + sample

    def seconds(self, so_far: Assessment | None = None) -> float:
        """Without the work that `so_far` has finished."""
        unfinished = set(so_far.unfinished) if so_far else {"all", *_LAST_GUARDS}
        run = self.after + _OVERHEAD_SECONDS
        runs = self.bounds * runs_needed(self.max_flake, self.attempt)
        for result in so_far.results if so_far else ():
            count = result.finding.count
            runs -= (count.own_runs or count.runs) if count else 0
        parallel = max(0, runs) * run
        if unfinished - _LAST_GUARDS:
            guards = _GUARD_RUNS_OF_ORIGINAL * self.before
            parallel += self.tests * guards
            parallel += self.bounds * _GUARD_RUNS_OF_CANDIDATE * run
        alone = 0.0
        if "files" in unfinished:
            others = max(0, self.cases_in_files - self.tests)
            alone = _RUNS_OF_WHOLE_FILES * others * self.before + self.tests * run
        return parallel / self.width + alone


def budget_for(seconds: float) -> float:
    """The budget to ask for, if `seconds` is the estimate."""
    return _SAFETY_FACTOR * seconds + _START_UP_SECONDS
