"""One turn of a unit: gather its numbers, and run the loop for a cut or for a cure."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from flakyfix.core.budget import Budget
from flakyfix.core.errors import BudgetSpent, FileError
from flakyfix.core.knobs import Knob, Values
from flakyfix.core.once import once
from flakyfix.core.profiles import Profile
from flakyfix.core.reasons import Reason
from flakyfix.core.records import Tuning
from flakyfix.core.remarks import Refusal, Remark, remark
from flakyfix.core.trials import Case
from flakyfix.lab import originals
from flakyfix.lab.lab import Lab
from flakyfix.lab.ports import Suite
from flakyfix.proof.change import Purpose
from flakyfix.report.progress import Progress
from flakyfix.tune import flakiness, outcomes, repeats, samples
from flakyfix.tune.loop import CURE, CUT, Goal, Loop
from flakyfix.tune.units import MOST_UNASKED, Unit, still_free
from flakyfix.tune.workbench import Workbench

_MEANS_NO_CURE = (Reason.NO_KNOBS, Reason.NO_EFFECT, Reason.NO_SAFE_SAVING)


@dataclass(frozen=True)
class Turn:
    unit: Unit
    lab: Lab
    suite: Suite
    progress: Progress
    budget: Budget
    accepted: Values  # the changes of earlier turns
    drafted: Values
    blocked: Collection[
        Knob
    ]  # shared numbers that could not change for all their tests
    errors: Sequence[FileError] = ()  # of the scan
    spent: float = 0.0  # seconds, in the unit's earlier turns
    may_wait: bool = False  # other units want time, and this one can have a later turn
    granted: float = math.inf  # the seconds that a proof may take without waiting
    is_hurried: bool = False  # other units lack the time that this one takes
    is_survey: bool = False

    def cut(self) -> list[Tuning]:
        try:
            tunings = self._cut()
        except BudgetSpent:
            refusal = Refusal(Reason.BUDGET, self._out_of_time())
            return [Tuning(self.unit.cases, refusal)]
        seen = {case for tuning in tunings for case in tuning.cases}
        rest = [case for case in self.unit.cases if case not in seen]
        # The cases that were not sampled are taken to fare like most of the others.
        usual = max(tunings, key=lambda each: (bool(each.proof), len(each.cases)))
        return [
            replace(each, cases=(*each.cases, *rest)) if each is usual else each
            for each in tunings
        ]

    def cure(self, has_failed: bool) -> list[Tuning]:
        """Nothing, unless a test is seen to be flaky. A cut `has_failed` on a seed."""
        try:
            return self._cure(has_failed)
        except BudgetSpent:
            refusal = Refusal(Reason.BUDGET, self._out_of_time())
            is_wanted = self.lab.settings.goal == "stable"
            return [Tuning(self.unit.cases, refusal)] if is_wanted else []

    def _cut(self) -> list[Tuning]:
        self.progress.stage("first look")
        if without_knobs := self._if_sample_has_no_knobs():
            return [without_knobs]
        sample = [case for case in self.unit.cases if case not in self._left_out]
        originals.look_at(self.lab, sample)
        refusals = {
            c: originals.why_it_cannot_pass(self.lab.baselines[c]) for c in sample
        }
        unfit = [
            Tuning((case,), refusal) for case, refusal in refusals.items() if refusal
        ]
        cases = [case for case, refusal in refusals.items() if not refusal]
        if not cases:
            return unfit
        knobs = self._knobs_to_cut(cases)
        seconds = sum(self.lab.baselines[case].seconds for case in cases)
        if seconds <= self.lab.settings.min_saving:
            refusal = Refusal(
                Reason.ALREADY_FAST, remark("tune.takes", seconds=seconds)
            )
            has_knobs = self.unit.knobs or self.unit.shared
            return [
                *unfit,
                Tuning(
                    tuple(cases), refusal if has_knobs else Refusal(Reason.NO_KNOBS)
                ),
            ]
        profile = self.suite.discover(cases[0]).profile
        if self.is_hurried and (fixed := outcomes.if_cost_is_fixed(cases, profile)):
            return [*unfit, fixed]
        tunings = self._loop(CUT, cases, knobs)
        if flakiness.turns_out_seed_dependent(self.lab, tunings[0], self.budget):
            spent, (again, *others) = tunings[0].attempts, self._loop(CUT, cases, knobs)
            tunings = [replace(again, attempts=(*spent, *again.attempts)), *others]
        return [*unfit, *tunings]

    def _if_sample_has_no_knobs(self) -> Tuning | None:
        """Looks at all cases of a large family would take longer than it does."""
        unit, lab = self.unit, self.lab
        sample = samples.to_find_knobs(unit.cases)
        if unit.knobs or unit.shared or not sample:
            return None
        originals.look_at(lab, sample)
        sample = [case for case in sample if lab.baselines[case].look.passed]
        watched = originals.watched(lab, sample)
        if not watched or any(self.suite.discover(case).knobs for case in watched):
            return None
        return self._loop(CUT, sample, [])[0]

    @once
    def _left_out(self) -> frozenset[Case]:
        if not self.is_survey:
            return frozenset()
        return samples.left_out_of_survey(self.unit.cases, self.unit.stake)

    def _knobs_to_cut(self, cases: Sequence[Case]) -> list[Knob]:
        unit, suite = self.unit, self.suite
        if unit.is_own:
            apart = {*self.blocked, *unit.wide}
            wanted = [k for k in unit.shared if k in apart or k.kind == "rate"]
            return [*unit.knobs, *suite.narrowed(wanted, cases[0]).values()]
        unasked = len(suite.reached(unit.knobs).cases) - len(unit.cases)
        if unasked <= MOST_UNASKED:
            return list(unit.knobs)
        leading = {case.function: case for case in cases}.values()
        own = [suite.narrowed(unit.knobs, case) for case in leading]
        return [knob for knob in unit.knobs if not all(knob in each for each in own)]

    def _cure(self, has_failed: bool) -> list[Tuning]:
        lab, goal = self.lab, self.lab.settings.goal
        self.progress.stage("baseline", "looking for failures")
        originals.look_at(lab, self.unit.cases)
        obstacles = {
            c: originals.why_it_cannot_run(lab.baselines[c]) for c in self.unit.cases
        }
        unfit = [Tuning((each,), why) for each, why in obstacles.items() if why]
        # More work can hide a regression, so only `stable` cures what never passes.
        cases = [
            each
            for each, why in obstacles.items()
            if not why and (lab.baselines[each].look.passed or goal == "stable")
        ]
        case = flakiness.first_flaky(lab, cases, has_failed, self.budget)
        if case is None:
            reliable = Tuning(tuple(cases), Refusal(Reason.ALREADY_RELIABLE))
            return [*unfit, *[reliable][: len(cases)]] if goal == "stable" else []
        baseline = lab.baselines[case]
        if goal == "fast" or (goal == "auto" and baseline.seeds_itself):
            flaky = flakiness.refusal(baseline, lab.settings.quick)
            return [Tuning((case,), flaky, is_cure=True)]
        # A cure should not slow other tests down.
        own = self.suite.narrowed(self.unit.shared, case)
        knobs = [*self.unit.knobs, *(own.get(k, k) for k in self.unit.shared)]
        knobs = [knob for knob in knobs if self.suite.reaches(knob, case)]
        tuning, *others = self._loop(CURE, list(dict.fromkeys([case, *cases])), knobs)
        if tuning.refusal and tuning.refusal.reason in _MEANS_NO_CURE:
            self.progress.stage("baseline", "looking for the cause")
            bench = self._bench("cure", [case], [], Profile())
            refusal = originals.why_it_cannot_pass(baseline)
            refusal = refusal or flakiness.no_cure(bench, tuning)
            tuning = replace(tuning, cases=(case,), refusal=refusal, rejections=())
        return [*unfit, tuning, *others]

    def _loop(
        self, goal: Goal, cases: Sequence[Case], knobs: Sequence[Knob]
    ) -> list[Tuning]:
        found = list(knobs)
        if self._left_out:
            found = [k for k in knobs if any(self.suite.reaches(k, c) for c in cases)]
        for case in originals.watched(self.lab, cases) if self.unit.is_own else ():
            known = {(knob.name, knob.place) for knob in found}
            seen = self.suite.discover(case).knobs
            found += (knob for knob in seen if (knob.name, knob.place) not in known)
        free = still_free(found, {**self.accepted, **self.drafted})
        left_alone = {
            k: why for k in free if (why := self._why_left_alone(k, cases[0]))
        }
        usable = sorted(
            (k for k in free if k not in left_alone), key=lambda k: k.is_candidate
        )
        profile = self.suite.discover(cases[0]).profile
        bench = self._bench(
            goal.purpose, cases, repeats.with_all_repeats(usable), profile
        )
        loop = Loop(goal, bench)
        try:
            proof = loop.survey() if self.is_survey else loop.run()
        except BudgetSpent:
            return [outcomes.unfinished(loop, self._out_of_time())]
        return outcomes.of(loop, proof, left_alone)

    def _bench(
        self,
        purpose: Purpose,
        cases: Sequence[Case],
        knobs: list[Knob],
        profile: Profile,
    ) -> Workbench:
        return Workbench(
            purpose,
            cases,
            knobs,
            self.accepted,
            profile,
            self.lab,
            self.suite,
            self.progress,
            self.budget,
            self.may_wait,
            self.granted,
            self.is_hurried,
            is_resumed=self.spent > 0,
            is_survey=self.is_survey,
            left_out=self._left_out,
        )

    def _why_left_alone(self, knob: Knob, case: Case) -> Refusal | None:
        if knob.echoes and not knob.repeats:
            facts = {"name": knob.name, "text": knob.text, "where": knob.where}
            detail = remark("tune.pinned", **facts, echo=knob.echoes[0])
            return Refusal(Reason.REPEATED_NUMBER, detail)
        # A test file that cannot be read may use a helper's number without our knowing.
        for error in self.errors:
            if error.slug != "bad-directive" and knob.path != case.path:
                facts = {"path": error.path, "slug": error.slug, "name": knob.name}
                return Refusal(
                    Reason.SIBLING,
                    remark("tune.unread-file", **facts, where=knob.where),
                )
        return None

    def _out_of_time(self) -> Remark:
        if self.budget.was_interrupted:
            return remark("budget.stopped")
        return remark("budget.no-change-yet", spent=self.spent + self.budget.spent)
