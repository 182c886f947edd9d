"""The policy of a tuning: one loop, which always holds its best accepted change.

    look       one run of each test as committed (lab/originals.py)
    search     each pass proposes settings, and `consider` accepts those that pay
    challenge  after each pass, the best change meets a few other seeds
    refine     scikit-optimize trades several numbers, or a rate, against each other
    prove      the guards of the promise, and last the confirmation (proof/prove.py)

A witness against the best change becomes one more test that every proposal has to pass.
The passes then start again, from stored runs, and so end at a milder value or without
that edit. The loop gives up only when no change is left that is worth a patch.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import permutations

from flakyfix.core.errors import BudgetSpent
from flakyfix.core.findings import GuardResult
from flakyfix.core.knobs import Knob, Values
from flakyfix.core.ranges import (
    changed,
    consistent,
    cut_counts,
    is_as_mild,
    is_count,
    keeps_order,
    overlaps,
    slices,
    with_less_work,
)
from flakyfix.core.reasons import Reason
from flakyfix.core.records import CHEAP_SECONDS, Attempt, Decision, Proof
from flakyfix.core.remarks import Remark
from flakyfix.core.trials import Case
from flakyfix.lab import originals
from flakyfix.proof.change import Guard, Purpose
from flakyfix.proof.faults import trying
from flakyfix.proof.guards import files, headroom, purpose, saving
from flakyfix.proof.guards.other_seeds import SAMPLE
from flakyfix.proof.prove import (
    GUARDS,
    IN_ONE_RUN,
    apply,
    first_failure,
    glance_at,
    prove,
)
from flakyfix.tune import cures, joint, margins, passes, proposals
from flakyfix.tune.patience import Patience
from flakyfix.tune.search import Result, Search
from flakyfix.tune.tried import History, Tried
from flakyfix.tune.workbench import Workbench

Pass = Callable[[Search], None]


@dataclass(frozen=True)
class Goal:
    purpose: Purpose
    passes: Sequence[Pass]
    guards: Sequence[Guard]  # that every proposal meets


CUT = Goal(
    "cut",
    passes=(
        passes.tenth_of_each,
        passes.marked_numbers,
        passes.rate_for_steps,
        passes.milder_cuts,
        passes.the_rest_apart,
        passes.own_value_for_easy_cases,
        passes.undo_idle_edits,
        passes.true_repeats_only,
    ),
    guards=IN_ONE_RUN,
)
CURE = Goal(
    "cure",
    passes=(cures.more_work, passes.undo_idle_edits),
    guards=(SAMPLE, headroom.GUARD),
)
REFINEMENTS = (joint.joint_search, passes.undo_idle_edits)

# A further step has to save this share of the original's time, or these seconds.
STEP_SHARE = 0.05
STEP_SECONDS = 1.0
# Rare failures grow likelier towards a setting that has failed on another seed, and a
# proof can miss them. A step then has to save this many times as much.
_STEP_NEAR_A_FAILURE = 2
# It also has to stand out from the noise of one run. A new rate is harder to review.
_NOISE_SHARE = 0.12
_SHARE_FOR_A_RATE = 0.3
# Of the many numbers with no name in their favour, one may seem to gain by chance.
_SHARE_FOR_UNNAMED = 0.25
# With the same work as the look, a run has been seen to take this share of its time.
_SHARE_BY_CHANCE = 0.6
_SLOWER_BY_CHANCE = 2  # times, for a short run beside other workers
# A first cut that saves less is too dear to prove while other units lack time.
_SHARE_IF_HURRIED = 0.25
# After a proof that takes more of the time that is left, whole files may not fit.
_SHARE_THAT_LEAVES_TIME = 0.5
# Each further confirmation has less of the 5%, and so takes more runs than the last.
_MOST_CONFIRMATIONS = 5
# After a failure in the confirmation, each number keeps this factor away from it.
_STEP_BACK = 1.4
# A cure doubles its work anyway, until it comes up against the most that it may add.
_STEP_ON_IN_CURE = 1.2
# A margin that is still thin with this many times the work may be so with any.
_WORK_TO_WIDEN_A_MARGIN = 1.5
# A milder cut would have the same flaw, and only be harder to catch at it.
_NO_MILDER_CUT_HELPS = (Reason.EASIER_WITH_LESS, Reason.LOOSER_TOLERANCE)
_FAILS_ANYWAY = (Reason.FLAKY, Reason.SEED_DEPENDENT)


class Loop:
    """It implements `Search`, which is all that the passes see of it."""

    def __init__(self, goal: Goal, bench: Workbench) -> None:
        self.bench = bench
        self.is_cure = goal is CURE
        self.tried = History()
        self.rejections: list[tuple[Values, GuardResult]] = []
        self.attempts: list[Attempt] = []
        self.unanswered: dict[Knob, Remark] = {}  # why these numbers were left alone
        self.best = Tried({}, math.inf)
        self._goal = goal
        self._patience = Patience(bench, self.tried)
        # Every proposal has to meet these. Each comes with the change that it refused.
        self._witnesses: list[tuple[Values, GuardResult]] = []
        self._verdicts: dict[tuple[frozenset[object], int], GuardResult | None] = {}
        self._failed_confirmations: list[Values] = []
        self._with_room: list[Values] = []  # cuts whose margins gave no cause for doubt
        self._banned: set[Knob] = set()
        # These steer towards a milder change while there is one. They never refuse.
        self._heeds_margins = self._heeds_regime = self._avoids_questions = True
        self._is_refining = False
        self._has_postponed = False  # a mild cut, until the unit's next turn

    @property
    def step(self) -> float:
        step = min(STEP_SHARE * self.bench.seconds, STEP_SECONDS)
        is_near_failure = any(tried.fails_on_another_seed for tried in self.tried)
        return step * _STEP_NEAR_A_FAILURE if is_near_failure else step

    @property
    def _start(self) -> Tried:
        return Tried({}, math.inf if self.is_cure else self.bench.seconds)

    def run(self) -> Proof | None:
        """A confirmed change, a draft, or None."""
        with suppress(BudgetSpent):
            while len(self._failed_confirmations) < _MOST_CONFIRMATIONS:
                if self._meets_witness(self._search()):
                    continue
                if not self._is_worth_a_patch():
                    if self._gives_up_a_doubt():
                        continue
                    if self._has_postponed:
                        raise BudgetSpent
                    return None
                self._refine()
                self._do_without_questions()
                proof = self._prove()
                if any(result.finding.count for result in proof.results):
                    self.attempts += filter(
                        None, (test.attempt for test in proof.tests)
                    )
                if proof.decision is not Decision.REFUSED:
                    return proof
                self._meets_witness(proof.cause)
                if self._ends_it(proof):
                    return None
            return None
        if not self._is_worth_a_patch():
            raise BudgetSpent
        return self._draft()

    def survey(self) -> Proof | None:
        """The best change on the committed seeds, as a draft that no guard has seen."""
        try:
            self._search()
            if not self._is_worth_a_patch() and self._gives_up_a_doubt():
                self._search()
            if self._has_postponed:
                raise BudgetSpent
        except BudgetSpent:
            if not self._is_worth_a_patch():
                raise
        return self._draft() if self._is_worth_a_patch() else None

    def _search(self) -> GuardResult | None:
        """A deep cut meets other seeds at once, so that no pass builds on luck.

        A mild one waits, since its runs are dear and a later pass may replace it.
        """
        if not self.bench.is_survey:  # which makes no proof
            self.bench.make_way_if_fixed()
        self.best = challenged = self._start
        self.bench.progress.best(None)
        self.bench.progress.stage("search")
        for propose in self._goal.passes:
            heeded_margins = self._heeds_margins
            propose(self)
            if heeded_margins != self._heeds_margins:
                return self._search()
            is_new = self.best is not challenged and self._is_worth_a_patch()
            if self.bench.is_survey or not is_new:
                continue
            is_dear = not self.is_cure and self._patience.is_dear(self.best)
            if propose is self._goal.passes[-1] or not is_dear:
                if is_dear:
                    self.bench.make_way_if_dear(self.best)
                witness, challenged = self._challenge(self.best.values), self.best
                if witness:
                    return witness
        return None

    def consider(self, values: Values) -> Result:
        """The one place that accepts an improvement."""
        values = changed(values)
        if not self._is_allowed(values):
            return Result.REJECTED
        tried = self._gain_of(values, self._goal.guards)
        if tried is None:
            return Result.NO_GAIN
        crosses = self._heeds_regime and tried.crossed_at is not None
        against = tried.against or (None if crosses else self._witness_against(values))
        if against and margins.is_thin(against) and self._stays_thin(tried):
            self._stop_heeding_margins()
            against = self._witness_against(values)
        if against:
            self._note_rejection(values, against)
        if against or crosses:
            self.tried.put(replace(tried, against=against, is_rejected=True))
            return Result.REJECTED
        self._patience.note_accepted(tried)
        self.best = tried
        self.bench.progress.best(values)
        return Result.ACCEPTED

    def would_gain(self, values: Values) -> bool:
        """Whether it would be an improvement, if nothing spoke against it."""
        return self._gain_of(values, guards=()) is not None

    def _gain_of(self, values: Values, guards: Sequence[Guard]) -> Tried | None:
        most = self.most_cost(values)
        tried = self.tried.get(values)
        if tried is None or tried.is_open(most, guards):
            has_no_cut = not (self.is_cure or self.best.values)
            if has_no_cut and self._patience.lets_others_go_first():
                raise BudgetSpent
            if has_no_cut and self._patience.puts_off(values):
                self._has_postponed = True
                return None
            is_due = self._has_fewer_edits(values) and self._patience.undoes_idle_edits
            if self.has_searched_enough() and not is_due:
                return None
            if self.is_cure:
                tried = proposals.try_cure(self.bench, values, guards)
            else:
                tried = proposals.try_cut(self.bench, values, guards, self.best, most)
            if self._may_gain_by_chance(tried, most) and self.bench.was_look_slow():
                self.best = self._start
                return self._gain_of(values, guards)
            self.tried.put(tried)
        if self._may_lose_by_chance(tried, most):
            tried = proposals.time_again(self.bench, tried, guards, self.best, most)
            self.tried.put(tried)
        return tried if tried.cost < most and (tried.is_judged or not guards) else None

    def _may_gain_by_chance(self, tried: Tried, most: float) -> bool:
        if self.is_cure or self.best.values or tried.failures:
            return False
        return _SHARE_BY_CHANCE * self.bench.seconds < tried.cost < most

    def _may_lose_by_chance(self, tried: Tried, most: float) -> bool:
        """One slow run lets an idle edit in, and would then also keep it there."""
        is_near = most <= tried.cost < min(_SLOWER_BY_CHANCE * most, CHEAP_SECONDS)
        is_undoing = self._is_refining and self._has_fewer_edits(tried.values)
        return is_near and is_undoing and not (self.is_cure or tried.is_rejected)

    def restart_from(self, values: Values) -> None:
        self.best = self._start
        self.consider(values)

    def _gives_up_a_doubt(self) -> bool:
        """With no milder change left, a proof or a question has to settle it."""
        if self._heeds_margins and self._thin_settings():
            self._stop_heeding_margins()
        elif self._heeds_regime and any(t.crossed_at is not None for t in self.tried):
            self._heeds_regime = False
        elif self.unanswered:
            self._banned -= self.unanswered.keys()
            self.unanswered, self._avoids_questions = {}, False
        else:
            return False
        return True

    def _thin_settings(self) -> list[Tried]:
        return [
            self.tried[values]
            for values, result in self.rejections
            if margins.is_thin(result)
        ]

    def _stays_thin(self, tried: Tried) -> bool:
        """Each further look at a margin would take many runs of a yet slower test."""
        least = min((each.cost for each in self._thin_settings()), default=math.inf)
        return tried.cost >= _WORK_TO_WIDEN_A_MARGIN * least

    def _stop_heeding_margins(self) -> None:
        """The settings that only a margin has held back get another chance."""
        for tried in self._thin_settings():
            cleared = replace(tried, against=None, is_rejected=False)
            self.tried.put(cleared)
        self._heeds_margins = False

    def has_searched_enough(self) -> bool:
        if self.is_cure or not self._is_worth_a_patch():
            return False
        return self._patience.is_content_with(self.best)

    def most_cost(self, values: Values) -> float:
        best = self.best
        if self._has_fewer_edits(values):  # the others have to earn their place
            share = _share_to_gain(best.values, values)
            cost = best.cost / (1 - share)
            return cost if self.is_cure else max(cost, best.cost + self.step)
        share = _share_to_gain(values, best.values)
        if self.bench.is_hurried and not best.values:
            share = max(share, _SHARE_IF_HURRIED)
        cost = (1 - share) * best.cost
        return cost if self.is_cure else min(cost, best.cost - self.step)

    def _has_fewer_edits(self, values: Values) -> bool:
        return values.keys() < self.best.values.keys()

    def _is_worth_a_patch(self) -> bool:
        if not self.best.values or self.is_cure:
            return bool(self.best.values)
        seconds = self.bench.seconds
        least = max(saving.LEAST_SHARE * seconds, self.bench.settings.min_saving)
        return seconds - self.best.cost >= least

    def _is_allowed(self, values: Values) -> bool:
        if not values or not self._banned.isdisjoint(values):
            return False
        if any(
            self._is_as_bold(values, failed) for failed in self._failed_confirmations
        ):
            return False
        if any(overlaps(knob, values) for knob in values):
            return False  # as a number does with itself, once its repeats are settled
        if any(slices(rows, size) for rows, size in permutations(values, 2)):
            return False
        return keeps_order(values) and consistent(values, self.bench.knobs)

    def _is_as_bold(self, values: Values, failed: Values) -> bool:
        """A rare failure cannot be tried again cheaply, so it is kept at a distance."""
        further = [
            (values[knob] / failed[knob]) ** (1 if failed[knob] > knob.value else -1)
            for knob in values.keys() & failed.keys()
        ]
        if self.is_cure:
            is_alike = values.keys() <= failed.keys()
            return is_alike and max(further) < _STEP_ON_IN_CURE
        return any(factor > 1 / _STEP_BACK for factor in further)

    def _challenge(
        self, values: Values, cases: Sequence[Case] = ()
    ) -> GuardResult | None:
        change = self.bench.change(values, cases)
        failure = first_failure(change, [SAMPLE])
        is_roomy = any(is_as_mild(values, other) for other in self._with_room)
        if failure or is_roomy or not self._heeds_margins:
            return failure
        tried = None if self.is_cure else self.tried[values]
        if tried and not self._patience.has_time_for_more_room(tried):
            return None
        doubt = next(apply(margins.GUARD, change), None)
        if not doubt and not cases and not self.is_cure:
            self._with_room.append(values)
        return doubt

    def _refine(self) -> None:
        """Its proposals meet other seeds at once, or it would fit the committed one."""
        if self._failed_confirmations:
            return  # a cheaper change would lie next to the one that has failed
        if not self.is_cure and self.bench.has_just_time_to_prove(self.best):
            return
        self._is_refining = True
        try:
            for propose in REFINEMENTS:
                propose(self)
        finally:
            self._is_refining = False

    def _do_without_questions(self) -> None:
        """A question about one number need not keep the others' cuts unconfirmed."""
        whole = self.best
        if not (self._avoids_questions and cut_counts(whole.values)[1:]):
            return
        questions = purpose.questions(self.bench.change(whole.values))
        asked = {each.knob: each.remark for each in questions}
        rest = passes.without(whole.values, asked)
        if not asked or not cut_counts(rest):
            return
        try:
            self.restart_from(rest)
        finally:
            if self._is_worth_a_patch():
                self.unanswered |= asked
                self._banned.update(asked)
            else:
                self.best = whole
                self.bench.progress.best(whole.values)

    def _prove(self) -> Proof:
        """Unless time is short, the files run later, once for all changes in them."""
        bench = self.bench
        bench.progress.stage("guards")
        if bench.is_hurried:  # no run is then spent on what stays a draft anyway
            glance = glance_at(bench.change(self.best.values))
            if glance.cause:
                return glance
        bench.make_way_if_dear(self.best)
        needed = bench.seconds_of_proof(self.best)
        is_short = needed > _SHARE_THAT_LEAVES_TIME * bench.budget.left
        later = () if is_short else (files.GUARD,)
        return prove(bench.change(self.best.values), later=later)

    def _draft(self) -> Proof:
        return prove(self.bench.change(self.best.values), later=GUARDS)

    def _meets_witness(self, result: GuardResult | None) -> bool:
        """Learn from what speaks against the best change, if anything does."""
        if result is None:
            return False
        values = self.best.values
        self.tried.put(replace(self.best, against=result, is_rejected=True))
        if len(cut_counts(values)) == 1:  # so that its one number gets the blame
            self.best = self._start
        self._note_rejection(values, result)
        self._witnesses.append((values, result))
        self._patience.note_witness()
        if _is_from_a_confirmation(result):
            self._failed_confirmations.append(values)
        self.best = self._start
        return True

    def _ends_it(self, proof: Proof) -> bool:
        """A milder change would save less, and break a file no less."""
        assert proof.cause
        if proof.cause.name == saving.GUARD.name:
            return not self._gives_up_a_doubt()
        return proof.cause.name == files.GUARD.name

    def _note_rejection(self, values: Values, result: GuardResult) -> None:
        if (values, result) not in self.rejections:
            self.rejections.append((values, result))
        reason, case = result.finding.reason, self.bench.case_of(result)
        if reason in _NO_MILDER_CUT_HELPS:
            self._banned.update(set(cut_counts(values)) - self.best.values.keys())
        limit = self.bench.settings.max_flake
        if reason in _FAILS_ANYWAY and originals.is_flaky(
            self.bench.baseline(case), limit
        ):
            self._banned.update(self.bench.knobs_reaching(case, values))

    def _witness_against(self, values: Values) -> GuardResult | None:
        has_failed = any(tried.failures for tried in self.tried)
        if has_failed and not self.is_cure and not self.bench.is_survey:
            # Too little work fails this test, so the cheapest pass may be on a cliff.
            cliff = first_failure(self.bench.change(values), [headroom.GLANCE])
            if cliff:
                return cliff
        edge = with_less_work(values, self.bench.knobs, self.bench.settings.headroom)
        for number, (refused, witness) in enumerate(self._witnesses):
            if witness.name == headroom.GUARD.name and is_as_mild(edge, refused):
                continue  # that change has itself passed on other seeds
            key = frozenset(values.items()), number
            if key not in self._verdicts:
                self._verdicts[key] = self._again(witness, values)
            verdict = self._verdicts[key]
            if verdict and (self._heeds_margins or not margins.is_thin(verdict)):
                return verdict
        return self._challenge(values) if self._is_refining or self.is_cure else None

    def _again(self, witness: GuardResult, values: Values) -> GuardResult | None:
        """Whether what an earlier witness showed holds for `values` too."""
        case = self.bench.case_of(witness)
        if not self.bench.knobs_reaching(case, values):
            return None
        verdict = self._challenge(values, [case])
        change, finding = self.bench.change(values, [case]), witness.finding
        if verdict or finding.witness is None or _is_from_a_confirmation(witness):
            return verdict
        first_failure(change, [SAMPLE])  # other guards build on its runs
        if finding.faults and finding.reason:
            loss = trying.loss(change, case, finding.faults, finding.reason)
            return replace(witness, finding=loss) if loss else None
        guard = next((each for each in GUARDS if each.name == witness.name), SAMPLE)
        return first_failure(change, [guard])


def _share_to_gain(new: Values, old: Values) -> float:
    if not old and all(knob.is_candidate for knob in new):
        return _SHARE_FOR_UNNAMED
    adds_rate = not all(map(is_count, new.keys() - old.keys()))
    return _SHARE_FOR_A_RATE if adds_rate else _NOISE_SHARE


def _is_from_a_confirmation(result: GuardResult) -> bool:
    """The failure may be on record from an earlier turn or call."""
    witness = result.finding.witness
    return bool(
        result.finding.count or (witness and witness.changed.is_on_confirming_seed)
    )
