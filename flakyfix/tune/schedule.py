"""The order in which the tests of a call are worked on, and what each one settles."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from flakyfix.core.budget import Budget
from flakyfix.core.knobs import Knob, Number, Values
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Refusal, remark
from flakyfix.core.stages import ReachedTest, Tuning
from flakyfix.core.trials import Case
from flakyfix.lab.subjects import FIRST_RUN_SHARE_OF_BUDGET
from flakyfix.report.progress import Progress
from flakyfix.tune import turns
from flakyfix.tune.search.screen import is_faster
from flakyfix.tune.selection import KnobsByCase

# These say nothing of another case with the same knobs.
_PARTICULAR = {
    Reason.ALREADY_FAST,
    Reason.ALREADY_RELIABLE,
    Reason.HARD_CASE,
    Reason.NO_EFFECT,
    Reason.NO_KNOBS,
    Reason.NOT_WORTH_IT,
    Reason.REPEATED_NUMBER,
}


class Done:
    """What the tunings so far have settled for the other tests."""

    def __init__(self, tunings: Iterable[Tuning], knobs: KnobsByCase) -> None:
        self.changes: list[Tuning] = []
        self.drafts: list[Tuning] = []
        self.accepted: dict[Knob, Number] = {}
        self.drafted: dict[Knob, Number] = {}
        self.confirmed: set[str] = set()  # ids
        self._knobs = knobs
        self._drafts: dict[tuple[str, int], Tuning] = {}  # by the places of their knobs
        self._dead_ends: dict[tuple[str, frozenset[Knob]], Tuning] = {}
        # A confirmed change replaces the draft of a test that it reaches.
        for tuning in sorted(tunings, key=lambda each: each.confirmed is None):
            self._learn_from(tuning)

    @property
    def decided(self) -> Values:
        return {**self.accepted, **self.drafted}

    def refusal_for(self, case: Case) -> Refusal | None:
        """For a test whose knobs have been tried already, or are in a draft."""
        knobs = self._knobs[case]
        drafts = [self._drafts[k.place] for k in knobs if k.place in self._drafts]
        earlier = self._dead_ends.get((case.function, frozenset(knobs)))
        if drafts:
            earlier = drafts[0]
        if earlier is None or earlier.refusal is None:
            return None
        see = remark("tune.see", test=earlier.case.id)
        if earlier.draft or earlier.refusal.reason is Reason.BUDGET:
            return Refusal(earlier.refusal.reason, see)
        return Refusal(Reason.SHARED_KNOB, see)

    def settles(self, case: Case) -> bool:
        return case.id in self.confirmed or self.refusal_for(case) is not None

    def _learn_from(self, tuning: Tuning) -> None:
        case = tuning.case
        if tuning.confirmed:
            self.changes.append(tuning)
            self.accepted.update(tuning.confirmed.values)
            self.confirmed.update(
                test.case.id
                for test in tuning.confirmed.tests
                if not self._has_own_entry(test, tuning)
            )
        if tuning.draft and case.id not in self.confirmed:
            self.drafts.append(tuning)
            self.drafted.update(tuning.draft.values)
            self._drafts.update({knob.place: tuning for knob in tuning.draft.values})
        if case.dormant:
            return  # it holds no other case back
        # A refusal that needed no run says nothing of the knobs.
        was_run = tuning.baseline is not None or tuning.spent_seconds > 0
        if was_run and tuning.refusal and tuning.refusal.reason not in _PARTICULAR:
            self._dead_ends[case.function, frozenset(self._knobs[case])] = tuning

    def _has_own_entry(self, test: ReachedTest, tuning: Tuning) -> bool:
        """Whether its count may come from another entry of the table that was cut."""
        case = test.case
        is_other_case = case != tuning.case and case.function == tuning.case.function
        if tuning.curing or not is_other_case or not test.sample.kept:
            return False
        names = {knob.name for knob in test.values}
        taken = {site for knob in self.accepted for site in knob.sites}
        has_entry = any(
            knob.name in names and knob.sites[0] not in taken
            for knob in self._knobs.get(case, ())
        )
        return has_entry and not is_faster(test.seconds_after, test.baseline.seconds)


TuneOne = Callable[[Case, Budget, Done], Tuning]


class Schedule:
    """Each test gets a first turn, and a second if the total cut the first short."""

    def __init__(
        self,
        knobs: KnobsByCase,
        seconds: Mapping[str, float],
        budget: float,
        total: Budget,
        progress: Progress,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`seconds` are those of one run, by id, and `budget` is for one test."""
        self.done = Done((), knobs)
        self._knobs = knobs
        self._seconds = seconds
        self._budget = budget
        self._total = total
        self._progress = progress
        self._clock = clock
        self._numbers = {case: number for number, case in enumerate(knobs, 1)}
        self._waiting = deque(knobs)
        self._skipped: list[Case] = []  # for the sake of another test's result
        self._tunings: dict[Case, Tuning] = {}  # in the order in which they ended
        self._cut_short: list[Case] = []

    def run(self, tune_one: TuneOne) -> None:
        while self._waiting or self._cut_short:
            unfinished = [self._tunings[case] for case in self._cut_short]
            if self._waiting and not turns.proofs_come_first(unfinished, self._total):
                self._first_turn(self._waiting.popleft(), tune_one)
            else:
                best = turns.best_to_resume(unfinished, self._total)
                self._second_turn(best, tune_one)

    def tunings(self) -> tuple[Tuning, ...]:
        """One for each test, in the order chosen, at any moment."""
        return tuple(self._tunings.get(c) or self._untried(c) for c in self._knobs)

    def _untried(self, case: Case) -> Tuning:
        if case.id in self.done.confirmed:
            return Tuning(case)
        not_started = Refusal(Reason.BUDGET, remark("budget.not-started"))
        refusal = self.done.refusal_for(case) or not_started
        return Tuning(case, refusal=refusal, known_seconds=self._seconds.get(case.id))

    def _first_turn(self, case: Case, tune_one: TuneOne) -> None:
        step = self._numbers[case], len(self._knobs)
        if self.done.settles(case):
            self._skipped.append(case)
            self._progress.skip(case.id, *step)
            return
        seconds = self._seconds.get(case.id)
        refusal = self._unaffordable(seconds)
        if refusal:
            self._tunings[case] = Tuning(case, refusal=refusal, known_seconds=seconds)
            self._progress.skip(case.id, *step)
            return
        turn = turns.first_turn(seconds, self._rivals(case), self._total)
        budget = Budget(min(self._budget, turn), self._clock)
        self._progress.start(case.id, budget, *step)
        tuning = tune_one(case, budget, self.done)
        self._ended(tuning, budget)
        ran_out = tuning.refusal and tuning.refusal.reason is Reason.BUDGET
        if ran_out and turn < self._budget:
            self._cut_short.append(case)

    def _second_turn(self, earlier: Tuning, tune_one: TuneOne) -> None:
        case = earlier.case
        self._cut_short.remove(case)
        left = min(self._budget - earlier.spent_seconds, self._total.left)
        others = [each for each in self._tunings.values() if each is not earlier]
        done = Done(others, self._knobs)
        # Without a draft of its own, it might choose a knob of another test's draft.
        must_wait = earlier.draft is None and done.settles(case)
        if left <= 0 or case.id in done.confirmed or must_wait:
            return
        budget = Budget(left, self._clock)
        self._progress.resume(case.id, budget)
        later = tune_one(case, budget, done)
        spent = earlier.spent_seconds + later.spent_seconds
        kept = earlier if turns.is_setback(earlier, later) else later
        self._ended(replace(kept, spent_seconds=spent), budget)
        self._release(self._skipped)

    def _release(self, skipped: Sequence[Case]) -> None:
        """Those that waited for a draft get their turn, if it did not settle them."""
        self._skipped = [case for case in skipped if self.done.settles(case)]
        self._waiting.extend(case for case in skipped if not self.done.settles(case))

    def _ended(self, tuning: Tuning, budget: Budget) -> None:
        self._tunings.pop(tuning.case, None)
        self._tunings[tuning.case] = tuning
        self.done = Done(self._tunings.values(), self._knobs)
        if budget.was_interrupted:
            self._total.interrupt()

    def _rivals(self, case: Case) -> int:
        """How many others still want time. Cases with the same knobs count as one."""
        waiting = [each for each in self._waiting if not self.done.settles(each)]
        cases = (case, *waiting, *self._cut_short)
        return len({(c.function, frozenset(self._knobs[c])) for c in cases}) - 1

    def _unaffordable(self, seconds: float | None) -> Refusal | None:
        if self._total.was_interrupted:
            return Refusal(Reason.BUDGET, remark("budget.not-started"))
        if not self._total.left:
            return Refusal(Reason.BUDGET, remark("budget.total-spent"))
        budget = min(self._budget, self._total.left)
        if seconds is not None and seconds > FIRST_RUN_SHARE_OF_BUDGET * budget:
            detail = remark("budget.too-slow", seconds=seconds, budget=budget)
            return Refusal(Reason.BUDGET, detail)
        return None
