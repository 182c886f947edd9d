"""Estimates the wall time that a proof needs."""

from dataclasses import dataclass

from flakyfix.core.binomial import runs_needed

# A proof may be this much cheaper or dearer than its estimate.
ERROR_OF_ESTIMATE = 1.4
# What the guards before the confirmation take, in runs of all the tests.
_RUNS_OF_ORIGINAL = 3
_RUNS_OF_CHANGE = 45
_RUNS_OF_CHANGE_IF_QUICK = 15
_OVERHEAD_SECONDS = 0.03  # of a warm run


@dataclass(frozen=True)
class ProofCost:
    before: float  # seconds of one run of all the tests
    after: float
    cases: int
    functions: int
    width: int

    def of_guards(self, quick: bool) -> float:
        per_function = self._run() * self.functions / self.cases
        runs = _RUNS_OF_CHANGE_IF_QUICK if quick else _RUNS_OF_CHANGE
        of_change = runs * (per_function + self._run()) / 2
        return (_RUNS_OF_ORIGINAL * self.before + of_change) / self.width

    def of_confirmation(self, max_flake: float, quick: bool) -> float:
        # A pool makes its runs on the tightest case, and once more on all together.
        share = min(1, 2 * self.functions / self.cases) if quick else 1
        return runs_needed(max_flake) * share * self._run() / self.width

    def _run(self) -> float:
        return self.after + self.cases * _OVERHEAD_SECONDS
