"""The numbers and tests of one turn, and what a setting of them costs."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
from flakyfix.core.trials import Case, Mode, Outcome, failed, suite_seconds
from flakyfix.lab import originals
from flakyfix.lab.lab import Lab
from flakyfix.lab.ports import Suite
from flakyfix.proof.change import Change, Guard, Purpose
from flakyfix.proof.cost import ProofCost
from flakyfix.proof.guards import regime
from flakyfix.proof.prove import STRENGTH_PART, first_failure
from flakyfix.report.progress import Progress
from flakyfix.tune import samples

# A run is too slow to matter at this many times what the best change takes, plus 1 s.
_PATIENCE = 2.0
# A sample of the tests may overstate a cost by this factor. If it keeps this share of
# the original's time, though, the rest are not run.
_ERROR_OF_SAMPLE = 1.3
_SHARE_OF_NO_GAIN = 0.9
MOSTLY_FIXED = 0.5  # of a test's time, if no count governs that share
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
    is_judged: bool = True  # False if it was only timed
    dearer_than: float = 0.0  # its runs were given up for costing more than this
    # None if it keeps the numbers' regime. Else the share of the old value that would.
    crossed_at: float | None = None
    is_rejected: bool = False  # by `against` or by a later witness
    margin: float | None = None  # the largest share of an allowance that a run used
    seconds: float = 0.0  # that its runs took
    runs: int = 0
    failures: int = 0

    def is_open(self, most: float, guards: Sequence[Guard]) -> bool:
        """Whether further runs could still show a gain, or judge one."""
        if self.is_judged or self.dearer_than >= most:
            return False
        return self.cost == math.inf or (self.cost < most and bool(guards))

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
    is_hurried: bool = False  # other units lack the time that this one takes
    _blamed: dict[Case, None] = field(default_factory=dict)  # for a rejection, in order
    _runs_before: dict[Case, Outcome] = field(default_factory=dict)

    @property
    def settings(self) -> Settings:
        return self.lab.settings

    @cached_property
    def seconds(self) -> float:
        """Of the asked tests that the knobs reach, before any of them changes."""
        before = self._before(self._sample)
        return suite_seconds(self._looks) * samples.share_left(self._looks, before)

    @cached_property
    def _looks(self) -> dict[Case, Outcome]:
        cases = [case for case in self._reached(self.knobs) if case in self.asked]
        return {c: self.baseline(c).look for c in self.change({}, cases).cases}

    @cached_property
    def _sample(self) -> list[Case]:
        return next(samples.in_stages(self._looks, list(self._looks), ()), [])

    @cached_property
    def _mode(self) -> Mode:
        """Of the runs that time proposals. A tracer can slow them several times."""
        if self.purpose != "cut":
            return "traced"
        originals.untraced(self.lab, self._sample)
        is_light = originals.are_looks_fair(self.lab, self._sample)
        return "traced" if is_light else "probed"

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

    def try_out(
        self, values: Values, guards: Sequence[Guard], best: Tried, most: float
    ) -> Tried:
        """A cut is given up once it costs over `most`. With no guards, it is timed."""
        change = self.change(values)
        if self.purpose == "cure":
            return self._try_cure(change, guards)
        return self._try_cut(change, guards, best, most)

    def _try_cut(
        self, change: Change, guards: Sequence[Guard], best: Tried, most: float
    ) -> Tried:
        """Each stage is timed first, since only a gain is worth the guards' runs."""
        looks = {c: self._looks[c] for c in change.reached if c in self._looks}
        at_stake = self.seconds * samples.share_of(looks, self._looks)
        before: dict[Case, Outcome] = {}
        after: dict[Case, Outcome] = {}
        tried = Tried(change.values, math.inf)
        shares: list[float] = []  # at which it crosses into another regime
        for cases in self._stages(change):
            part = change.only(cases)
            before |= self._before(part.cases)
            timed = part
            if not looks.keys().isdisjoint(cases):
                limit = self._limit(part.cases, best)
                timed = replace(part, mode=self._mode, limit=limit)
            after |= timed.committed
            if any(run.status == "timed out" for run in after.values()):
                ended = Tried(
                    change.values, math.inf, is_judged=False, dearer_than=most
                )
                return replace(ended, seconds=suite_seconds(after))
            left = samples.share_left(
                {c: before[c] for c in before if c in looks}, after
            )
            cost = self.seconds - at_stake * (1 - left)
            tried = Tried(change.values, cost, self._savings(looks, after, left))
            passes = all(run.passed for run in timed.committed.values())
            is_sample = not looks.keys() <= after.keys()
            allowed = min(_ERROR_OF_SAMPLE * most, _SHARE_OF_NO_GAIN * self.seconds)
            # The blamed tests alone may be those that gain least.
            is_telling = not (
                passes and is_sample and after.keys() <= self._blamed.keys()
            )
            if is_telling and cost > (max(most, allowed) if is_sample else most):
                tried = replace(tried, is_judged=False, dearer_than=most)
                break
            if is_telling and not guards:
                tried = replace(tried, is_judged=False)
                break
            if not (passes and guards):
                part = timed  # which needs no further run
            against = first_failure(part, guards)
            shares += (crossing.share for crossing in regime.crossings(part))
            if against:
                self._blamed.pop(self.case_of(against), None)
                self._blamed[self.case_of(against)] = None
                tried = replace(tried, against=against)
                break
        tried = replace(tried, crossed_at=max(shares, default=None))
        tried = _with_runs(tried, list(after.values()))
        asked = (run for case, run in after.items() if case in looks)
        return replace(tried, seconds=sum(run.total_seconds for run in asked))

    def runs_if_all_pass(self, values: Values) -> dict[Case, Outcome] | None:
        """As committed. The tests that are likeliest to fail go first."""
        change = replace(self.change(values), mode=self._mode)
        runs: dict[Case, Outcome] = {}
        for cases in self._stages(change):
            runs |= change.only(cases).committed
            if any(map(failed, runs.values())):
                return None
        return runs

    def _stages(self, change: Change) -> Iterator[list[Case]]:
        looks = {c: self._looks[c] for c in change.reached if c in self._looks}
        return samples.in_stages(looks, change.reached, self._blamed)

    def _limit(self, cases: Sequence[Case], best: Tried) -> float:
        def seconds(case: Case) -> float:
            run = self._runs_before[case]
            unclocked = run.waited_seconds + run.lazy_import_seconds
            return run.total_seconds - best.savings.get(case, 0) + unclocked

        return _PATIENCE * (max(map(seconds, cases), default=0) + 1)

    def _savings(
        self, asked: Iterable[Case], after: Mapping[Case, Outcome], left: float
    ) -> dict[Case, float]:
        """A test that has not run is taken to keep the same share as the others."""
        savings = {case: self.baseline(case).seconds * (1 - left) for case in asked}
        for case, run in after.items():
            before = self._runs_before[case].total_seconds
            usual = min(before, self.baseline(case).seconds)
            savings[case] = usual * (1 - run.total_seconds / before) if before else 0
        return savings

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

    def make_way_if_fixed(self) -> None:
        """A test that mostly starts workers or compiles stays dear under any cut."""
        share = self.profile.fixed_share
        if self.may_wait and share > MOSTLY_FIXED:
            looks = self._looks.items()
            savings = {case: (1 - share) * run.total_seconds for case, run in looks}
            self.make_way_if_dear(Tried({}, math.inf, savings))

    def _reached(self, knobs: Sequence[Knob]) -> list[Case]:
        reached = self.suite.reached(knobs).cases
        return list(
            dict.fromkeys([*filter(set(reached).__contains__, self.asked), *reached])
        )

    def _before(self, cases: Sequence[Case]) -> dict[Case, Outcome]:
        """With the changes of earlier turns, and timed as proposals are."""
        mode, known = self._mode, self._runs_before
        new = [case for case in cases if case not in known]
        changed = [case for case in new if self.knobs_reaching(case, self.accepted)]
        asked = [case for case in new if case in self.asked and case not in changed]
        known |= {case: self.baseline(case).look for case in new}
        if mode == "probed":
            known |= originals.untraced(self.lab, asked)
        if changed:
            known |= replace(self.change({}, changed), mode=mode).committed
        return {case: known[case] for case in cases}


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
