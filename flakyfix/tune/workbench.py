"""The numbers and tests of one turn, and what a setting of them costs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from flakyfix.config.settings import Settings
from flakyfix.core.binomial import runs_needed
from flakyfix.core.budget import Budget
from flakyfix.core.errors import BudgetSpent
from flakyfix.core.findings import GuardResult
from flakyfix.core.knobs import Knob, Values
from flakyfix.core.margins import allowances, largest_share_used
from flakyfix.core.profiles import Profile
from flakyfix.core.ranges import growth
from flakyfix.core.records import Baseline, Proof
from flakyfix.core.trials import Case, Outcome, failed, suite_seconds
from flakyfix.lab import originals
from flakyfix.lab.lab import Lab, later
from flakyfix.lab.ports import Suite
from flakyfix.proof.change import Change, Guard, Purpose
from flakyfix.proof.cost import ProofCost
from flakyfix.proof.guards import regime
from flakyfix.proof.prove import STRENGTH_PART, first_failure
from flakyfix.report.progress import Progress
from flakyfix.tune import samples
from flakyfix.tune.units import MOST_UNASKED

# A cut whose run takes this many times the original's time is too slow to matter.
_PATIENCE = 2.0
# Quicker tests are timed a second time, as are those whose false saving would be dear.
_SECONDS_TO_LOOK_AGAIN = 3.0
# If a sample of the tests keeps this share of its time, the rest are not run.
_SHARE_OF_NO_GAIN = 0.9
_SHARE_FOR_A_PROOF = 0.3  # of the turn; a dearer one has to be granted
_LEAST_SHARE_LEFT = 0.3  # of an unfinished confirmation, as a later attempt needs more


@dataclass(frozen=True)
class Tried:
    """One setting, as the loop first saw it."""

    values: Values
    # Lower is better: the asked tests' seconds for a cut, and the work for a cure.
    cost: float
    savings: Mapping[Case, float] = field(default_factory=dict)  # seconds
    against: GuardResult | None = None
    # None if it keeps the numbers' regime. Else the share of the old value that would.
    crossed_at: float | None = None
    is_rejected: bool = False  # by `against` or by a later witness
    margin: float | None = None  # the largest share of an allowance that a run used
    seconds: float = 0.0  # that its runs took
    runs: int = 0
    failures: int = 0

    @property
    def is_near_miss(self) -> bool:
        """Whether it passes as committed, and lacks only reliability or headroom."""
        is_as_strong = self.against is not None and self.against.part < STRENGTH_PART
        return is_as_strong and not self.failures


@dataclass
class Workbench:
    purpose: Purpose
    asked: Sequence[Case]  # the slowest first
    knobs: list[Knob]
    accepted: Values  # for other numbers, earlier in this call
    profile: Profile
    lab: Lab
    suite: Suite
    progress: Progress
    budget: Budget
    may_wait: bool = False  # for a later turn, if the search promises little
    granted: float = math.inf  # the seconds that a proof may take in any case
    _blamed: dict[Case, None] = field(default_factory=dict)  # for a rejection, in order

    @property
    def settings(self) -> Settings:
        return self.lab.settings

    @cached_property
    def seconds(self) -> float:
        """Of the asked tests that the knobs reach, before any of them changes."""
        cases = [case for case in self._reached(self.knobs) if case in self.asked]
        return suite_seconds(self._before(self.change({}, cases).cases))

    def seconds_with(self, tried: Tried) -> float:
        saved = sum(tried.savings.get(case, 0) for case in self.asked)
        return max(0.0, self.seconds - saved)

    def baseline(self, case: Case) -> Baseline:
        return self.lab.baselines[case]

    def case_of(self, result: GuardResult) -> Case:
        return next(
            case for case in self.lab.baselines.copy() if case.id == result.test
        )

    def knobs_reaching(self, case: Case, values: Values) -> list[Knob]:
        return [knob for knob in values if self.suite.reaches(knob, case)]

    def change(self, values: Values, cases: Sequence[Case] = ()) -> Change:
        """For all the tests that `values` reach, unless `cases` are given."""
        reached = self._reached(list(values))
        base = {
            knob: value
            for knob, value in self.accepted.items()
            if any(self.suite.reaches(knob, case) for case in reached or cases)
        }
        return Change(
            values,
            cases or reached,
            self.purpose,
            self.lab,
            self.suite,
            self.progress,
            self.knobs,
            base,
        )

    def try_out(self, values: Values, guards: Sequence[Guard]) -> Tried:
        change = self.change(values)
        if self.purpose == "cure":
            return self._try_cure(change, guards)
        return self._try_cut(replace(change, patience=_PATIENCE), guards)

    def _try_cut(self, change: Change, guards: Sequence[Guard]) -> Tried:
        """It stops at the first stage that rejects it, or shows little gain."""
        asked = [case for case in change.reached if case in self.asked]
        before = self._before(change.only(asked).cases)
        after: dict[Case, Outcome] = {}
        against = None
        shares: list[float] = []  # at which it crosses into another regime
        for cases in samples.in_stages(before, change.reached, self._blamed):
            part = change.only(cases)
            after |= part.committed
            if any(run.status == "timed out" for run in after.values()):
                return Tried(change.values, math.inf, seconds=suite_seconds(after))
            against = first_failure(part, guards)
            shares += (crossing.share for crossing in regime.crossings(part))
            if against or samples.share_left(before, after) > _SHARE_OF_NO_GAIN:
                break
        if not after:
            return Tried(change.values, math.inf)
        if against:
            self._blamed[self.case_of(against)] = None
        left = samples.share_left(before, after)
        cost = self.seconds - suite_seconds(before) * (1 - left)
        savings = {case: run.total_seconds * (1 - left) for case, run in before.items()}
        for case, run in after.items():
            old = before.get(case) or self.baseline(case).look
            savings[case] = old.total_seconds - run.total_seconds
        tried = Tried(change.values, cost, savings, against, max(shares, default=None))
        return _with_runs(tried, list(after.values()))

    def _try_cure(self, change: Change, guards: Sequence[Guard]) -> Tried:
        against = first_failure(change, guards)
        run = [case for case in change.cases if change.samples[case]]
        savings = {c: self.baseline(c).seconds - change.seconds_after(c) for c in run}
        is_too_dear = -min(savings.values(), default=0) > self.settings.max_added
        cost = math.inf if is_too_dear else growth(change.values)
        tried = Tried(change.values, cost, savings, against)
        return _with_runs(tried, [each for c in run for each in change.samples[c]])

    def proof_cost(self, best: Tried) -> ProofCost:
        before = sum(self.baseline(case).seconds for case in best.savings)
        after = before - sum(best.savings.values())
        functions = len({case.function for case in best.savings})
        return ProofCost(
            before, after, len(best.savings), functions, self.lab.runs.width
        )

    def seconds_of_proof(self, best: Tried, so_far: Proof | None = None) -> float:
        cost, settings = self.proof_cost(best), self.settings
        last = cost.of_confirmation(settings.max_flake, settings.quick)
        counts = [r.finding.count for r in so_far.results] if so_far else []
        made = max((count.runs for count in counts if count), default=0)
        if not made:
            return cost.of_guards(settings.quick) + last
        return last * max(_LEAST_SHARE_LEFT, 1 - made / runs_needed(settings.max_flake))

    def has_just_time_to_prove(self, best: Tried) -> bool:
        needed, left = self.seconds_of_proof(best), self.budget.left
        return _SHARE_FOR_A_PROOF * left < needed < left

    def make_way_if_dear(self, best: Tried) -> None:
        """Ends the turn, so that the schedule can weigh the proof against others."""
        allowed = max(_SHARE_FOR_A_PROOF * self.budget.left, self.granted)
        if self.seconds_of_proof(best) > allowed:
            raise BudgetSpent

    def _reached(self, knobs: Sequence[Knob]) -> list[Case]:
        reached = self.suite.reached(knobs).cases
        return list(
            dict.fromkeys([*filter(set(reached).__contains__, self.asked), *reached])
        )

    def _before(self, cases: Sequence[Case]) -> dict[Case, Outcome]:
        runs = {case: self.baseline(case).look for case in cases}
        changed = [case for case in cases if self.knobs_reaching(case, self.accepted)]
        if changed:
            return runs | self.change({}, changed).committed
        is_wide = len(self._reached(self.knobs)) - len(self.asked) > MOST_UNASKED
        is_worth_it = is_wide or suite_seconds(runs) < _SECONDS_TO_LOOK_AGAIN
        if self.purpose == "cut" and is_worth_it:
            # What the look sets up on first use would seem to be saved by any edit.
            for case, run in self.lab.run(cases, later(originals.LOOK, 1)).items():
                if run.passed and run.total_seconds < runs[case].total_seconds:
                    runs[case] = run
        return runs


def _with_runs(tried: Tried, runs: Sequence[Outcome]) -> Tried:
    margin = largest_share_used(runs, allowances(runs))
    seconds = sum(run.total_seconds for run in runs)
    return replace(
        tried,
        margin=margin,
        seconds=seconds,
        runs=len(runs),
        failures=sum(map(failed, runs)),
    )
