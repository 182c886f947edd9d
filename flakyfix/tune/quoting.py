"""Works out the budget with which a later call can finish a proof."""

from collections.abc import Collection
from dataclasses import dataclass

from flakyfix.config.settings import Settings
from flakyfix.core.budget import Budget
from flakyfix.core.knobs import Values
from flakyfix.core.remarks import Remark, remark
from flakyfix.core.stages import Assessment, Baseline
from flakyfix.core.trials import Case, Outcome
from flakyfix.lab.ports import Suite
from flakyfix.lab.subjects import Subjects
from flakyfix.proof import cost


@dataclass(frozen=True)
class Quote:
    budget: float  # seconds
    advice: Remark


@dataclass(frozen=True)
class Quoting:
    case: Case
    baseline: Baseline
    subjects: Subjects
    suite: Suite
    settings: Settings

    def proof(self, values: Values, seconds: float) -> cost.Proof:
        """`seconds` is the time of one run with `values`."""
        cases = {self.case, *self.suite.reached(list(values)).cases}
        bounds = len(cases)
        if self.settings.quick:
            bounds = len({each.function for each in cases})
        return cost.Proof(
            tests=len(cases),
            bounds=bounds,
            cases_in_files=self.suite.cases_in_affected_files(list(values)),
            before=self.baseline.seconds,
            after=seconds,
            max_flake=self.settings.max_flake,
            attempt=self.subjects.attempts(self.case, values).peek(),
            width=self.subjects.width,
        )

    def quote(
        self, values: Values, seconds: float, so_far: Assessment | None, spent: Budget
    ) -> Quote:
        runs: Collection[Outcome] = self.baseline.runs
        if so_far and so_far.tests and so_far.tests[0].sample.kept:
            seconds = so_far.tests[0].seconds_after
            runs = [run for _, run in so_far.tests[0].sample.kept]
        proof = self.proof(values, seconds)
        remaining = proof.seconds(so_far) * _slowdown(runs)
        if so_far is None or "files" in so_far.unfinished:
            # The step that was cut off starts anew, and may have taken nearly all.
            remaining = max(remaining, spent.spent)
        needed = cost.budget_for(remaining)
        facts = {"remaining": remaining, "jobs": proof.width, "budget": needed}
        advice = remark("budget.advice", **facts, tests=proof.tests)
        if spent.was_interrupted:
            advice = remark("budget.interrupted", advice=advice)
        elif spent.seconds < self.settings.budget:
            advice = remark("budget.of-total", advice=advice)
        return Quote(needed, advice)


def _slowdown(runs: Collection[Outcome]) -> float:
    """The times of runs leave out their waits for a core, which a budget pays for."""
    own = sum(run.total_seconds for run in runs)
    waited = sum(run.waited_seconds for run in runs)
    return 1 + waited / own if own else 1.0
