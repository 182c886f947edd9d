"""The numbers and tests of one turn, their time, and the time that a proof needs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from flakyfix.config.settings import Settings
from flakyfix.core.binomial import runs_needed
from flakyfix.core.budget import Budget
from flakyfix.core.errors import BudgetSpent
from flakyfix.core.findings import GuardResult
from flakyfix.core.knobs import Knob, Values
from flakyfix.core.once import once
from flakyfix.core.profiles import Profile
from flakyfix.core.records import CHEAP_SECONDS, Baseline, Proof
from flakyfix.core.trials import Case, Mode, Outcome, suite_seconds
from flakyfix.lab import originals
from flakyfix.lab.lab import Lab, later
from flakyfix.lab.ports import Suite
from flakyfix.proof.change import Change, Purpose
from flakyfix.proof.cost import ProofCost
from flakyfix.report.progress import Progress
from flakyfix.tune import samples
from flakyfix.tune.tried import Tried

MOSTLY_FIXED = 0.5  # of a test's time, if no count governs that share
_SHARE_THAT_MAY_BE_CACHED = 0.1  # as compiled code is, for the runs after the look
_SHARE_FOR_A_PROOF = 0.3  # of the turn; a dearer one has to be granted
_LEAST_SHARE_LEFT = 0.3  # of an unfinished confirmation, as a later attempt needs more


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
    is_resumed: bool = False  # an earlier turn of this call has searched already
    is_survey: bool = False  # which only searches, and makes no proof
    left_out: frozenset[Case] = frozenset()  # of a survey's sample
    blamed: list[Case] = field(default_factory=list)  # for each rejection
    _runs_before: dict[Case, Outcome] = field(default_factory=dict)

    @property
    def settings(self) -> Settings:
        return self.lab.settings

    @property
    def seconds(self) -> float:
        """Of the asked tests that the knobs reach, before any of them changes."""
        before = self.before(self._sample)
        return self._seconds_of_looks * samples.share_left(self._sampled_looks, before)

    @once
    def _seconds_of_looks(self) -> float:
        return suite_seconds(self.looks)

    @once
    def _sampled_looks(self) -> dict[Case, Outcome]:
        return {case: self.looks[case] for case in self._sample}

    def was_look_slow(self) -> bool:
        """Runs those again that were profiled. A clearly quicker run takes over.

        Beside a look that was slow by chance, every setting would seem to gain.
        """
        runs = self.before(self._sample)
        doubted = [
            case
            for case in self.lab.watched.intersection(runs)
            if runs[case] is self.looks[case]
            and not self.baseline(case).untraced_seconds
        ]
        again = self.lab.run(doubted, later(originals.LOOK, 1))
        quicker = {
            case: run
            for case, run in again.items()
            if run.passed
            and run.total_seconds
            < originals.SHARE_OF_FAIR_LOOK * runs[case].total_seconds
        }
        self._runs_before |= quicker
        return bool(quicker)

    @once
    def looks(self) -> dict[Case, Outcome]:
        cases = [case for case in self._reached(self.knobs) if case in self.asked]
        return {c: self.baseline(c).look for c in self.change({}, cases).cases}

    @once
    def _sample(self) -> list[Case]:
        return next(samples.in_stages(self.looks, list(self.looks), ()), [])

    @once
    def mode(self) -> Mode:
        """Of the runs that time proposals, which are compared with the looks.

        Where a look may mislead, a further run of the original is worth its time.
        """
        baselines = [self.baseline(case) for case in self._sample]
        may_mislead = (
            any(baseline.tracing == "stepped" for baseline in baselines)
            or self.profile.fixed_share > _SHARE_THAT_MAY_BE_CACHED
            or sum(baseline.seconds for baseline in baselines) < CHEAP_SECONDS
        )
        if self.purpose != "cut" or not may_mislead:
            return "traced"
        return (
            "traced" if originals.are_looks_fair(self.lab, self._sample) else "probed"
        )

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
            looks = self.looks.items()
            savings = {case: (1 - share) * run.total_seconds for case, run in looks}
            self.make_way_if_dear(Tried({}, math.inf, savings))

    def _reached(self, knobs: Sequence[Knob]) -> list[Case]:
        reached = [c for c in self.suite.reached(knobs).cases if c not in self.left_out]
        return list(
            dict.fromkeys([*filter(set(reached).__contains__, self.asked), *reached])
        )

    def before(self, cases: Sequence[Case]) -> dict[Case, Outcome]:
        """With the changes of earlier turns, and timed as proposals are."""
        mode, known = self.mode, self._runs_before
        new = [case for case in cases if case not in known]
        changed = [case for case in new if self.knobs_reaching(case, self.accepted)]
        asked = [case for case in new if case in self.asked and case not in changed]
        known |= {case: self.baseline(case).look for case in new}
        if mode == "probed":
            known |= originals.untraced(self.lab, asked)
        if changed:
            known |= replace(self.change({}, changed), mode=mode).committed
        return {case: known[case] for case in cases}
