"""The order in which units take their turns, and how they share the total budget.

Cuts go by the seconds that they may save for each second of work, and cures come last.
Before its first turn, a unit's saving and cost are guessed from its tests' time. One
that finds a change with a dear proof comes back with better figures, and waits again.
A search makes one run at a time, so several units that share no test have their turns
side by side, unless that would leave a proof unfinished.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from functools import partial

from flakyfix.core.budget import Budget
from flakyfix.core.errors import BudgetSpent, FileError
from flakyfix.core.ids import function_of
from flakyfix.core.knobs import Knob
from flakyfix.core.reasons import Reason
from flakyfix.core.records import Tuning, joined
from flakyfix.core.remarks import Refusal, remark
from flakyfix.lab.lab import FIRST_RUN_SHARE_OF_BUDGET, Lab
from flakyfix.lab.ports import Suite
from flakyfix.proof.cost import ERROR_OF_ESTIMATE
from flakyfix.report.progress import Progress
from flakyfix.tune import flakiness, outcomes, patch
from flakyfix.tune.turn import Turn
from flakyfix.tune.units import MOST_UNASKED, Unit

_MOST_LANES = 8
_WAIT_SECONDS = 0.25  # between looks at a Ctrl-C
# A first turn gets this many times its stake's share of the workers' time, since most
# turns end early. One that is shorter than these seconds seldom gets as far as a draft.
_TIMES_ITS_SHARE = 2
_LEAST_FIRST_TURN = 30.0
# A look that is cut off teaches nothing. It fills caches that the timed run shared.
_TIMES_FOR_A_LOOK = 2
# The run of whole files waits for further changes in them, unless it is this cheap
# beside the turn. This many times its estimate is kept back for it, up to a limit.
_SHARE_FOR_FILES_AT_ONCE = 0.2
_RESERVE_FACTOR = 1.5
_MOST_RESERVED_SHARE = 0.25
# A first turn is guessed to win its stake, for so many times the stake on one worker
# and these seconds more. The guess is hopeful, since a cheap search corrects it.
_COST_OVER_STAKE = 12
_SECONDS_OF_ANY_TURN = 6.0
_ERROR_OF_GUESS = 3
_SECONDS_IF_UNTIMED = 0.5
_URGENCY = 2


class _Round(IntEnum):
    FIRST = auto()
    RESUMED = auto()
    CURE = auto()


@dataclass(frozen=True)
class _Entry:
    round: _Round
    unit: Unit
    spent: float = 0.0  # in its earlier turns
    worth: float = 0.0  # seconds saved for each second that it needs
    # Wall time of its proof with all the workers. It is 0 before its first turn and in
    # a survey, and inf without a change yet.
    needed: float = 0.0
    left_at_start: float = 0.0  # of the total


class Schedule:
    """`tunings` is whole at any moment. Only the thread that calls `run` changes it."""

    def __init__(
        self,
        units: Sequence[Unit],
        seconds: dict[str, float],
        lab: Lab,
        suite: Suite,
        total: Budget,
        progress: Progress,
        errors: Sequence[FileError] = (),
        is_survey: bool = False,
    ) -> None:
        self.tunings: list[Tuning] = []
        self._seconds = seconds
        self._seconds_by_function: dict[str, float] = defaultdict(float)
        for test, each in seconds.items():
            self._seconds_by_function[function_of(test)] += each
        self._lab, self._suite, self._progress = lab, suite, progress
        self._total = total.part(math.inf)
        self._turn = partial(Turn, errors=errors, is_survey=is_survey)
        self._patch = patch.WholePatch(lab, suite, seconds)
        self._lanes = min(lab.runs.width, _MOST_LANES)
        self._is_survey = is_survey
        goal = "search" if is_survey else lab.settings.goal
        cuts = [self._first_entry(unit) for unit in units if goal != "stable"]
        cures = [_Entry(_Round.CURE, u) for u in units if u.is_own and goal != "search"]
        self._waiting = [*cuts, *cures]
        self._count = len(cuts or cures)
        self._started = 0
        self._running: dict[Future[list[Tuning]], _Entry | list[Tuning]] = {}
        self._results: dict[Unit, list[Tuning]] = {}  # of the turns that ran out
        self._blocked: set[Knob] = set()
        self._given_up: list[Tuning] = []  # the budget ended while their files ran

    def _first_entry(self, unit: Unit) -> _Entry:
        return _Entry(_Round.FIRST, unit, worth=unit.stake / self._guessed_cost(unit))

    def _guessed_cost(self, unit: Unit) -> float:
        """Tests that nobody asked for have to be proved too, and add no stake."""
        known = self._seconds_by_function
        unasked = sum(known.get(test, _SECONDS_IF_UNTIMED) for test in unit.unasked)
        seconds = unit.stake + (unasked if len(unit.unasked) > MOST_UNASKED else 0)
        return _COST_OVER_STAKE * seconds / self._lab.runs.width + _SECONDS_OF_ANY_TURN

    def run(self, on_result: Callable[[], object] = lambda: None) -> None:
        with ThreadPoolExecutor(self._lanes, "flakyfix-turn") as lanes:
            try:
                while self._fill(lanes):
                    done, _ = wait(self._running, _WAIT_SECONDS, FIRST_COMPLETED)
                    for future in done:
                        self._ended(self._running.pop(future), future.result())
                        on_result()
            finally:
                self._total.interrupt()  # after an error, the other lanes have to stop

    def _fill(self, lanes: ThreadPoolExecutor) -> bool:
        """Start what can start. False once nothing is left to do."""
        while len(self._running) < self._lanes:
            ready = self._ready_for_files()
            entry = None if ready else self._next()
            if ready:
                self._running[lanes.submit(self._settle, ready, self._confirmed())] = (
                    ready
                )
            elif entry:
                self._waiting.remove(entry)
                work = self._work_for(entry)
                if work:
                    started = replace(entry, left_at_start=self._total.left)
                    self._running[lanes.submit(work)] = started
            else:
                break
        return bool(self._running)

    def _entries(self) -> list[_Entry]:
        return [each for each in self._running.values() if isinstance(each, _Entry)]

    def _next(self) -> _Entry | None:
        """The first that shares no test with one under way, or with one before it."""
        self._waiting.sort(
            key=lambda e: (e.round is _Round.CURE, not self._may_fit(e), -self._rank(e))
        )
        busy = {case for entry in self._entries() for case in entry.unit.cases}
        is_cutting = any(entry.round is not _Round.CURE for entry in self._entries())
        # A change that awaits its proof would leave less to gain in its tests.
        claimed = {
            case
            for entry in self._waiting
            if entry.needed and self._may_fit(entry)
            for case in entry.unit.cases
        }
        for entry in self._waiting:
            if entry.round is _Round.FIRST and not claimed.isdisjoint(entry.unit.cases):
                continue
            if entry.round is _Round.CURE and is_cutting:
                break  # a cut that is under way may want the workers, or another turn
            if busy.isdisjoint(entry.unit.cases):
                return None if self._would_crowd_a_proof(entry) else entry
            busy.update(entry.unit.cases)
        return None

    def _rank(self, entry: _Entry) -> float:
        """A proof that cannot wait outweighs the hopeful guesses of first turns."""
        is_urgent = entry.needed < self._total.left < _URGENCY * entry.needed
        return entry.worth * (_URGENCY if is_urgent else 1)

    def _may_fit(self, entry: _Entry) -> bool:
        return entry.needed <= ERROR_OF_ESTIMATE * self._total.left

    def _would_crowd_a_proof(self, entry: _Entry) -> bool:
        """Two proofs that share the workers might both be left unfinished."""
        left = self._total.left
        proofs = [e for e in self._entries() if 0 < e.needed < math.inf]
        promised = sum(
            max(0, ERROR_OF_ESTIMATE * e.needed - (e.left_at_start - left) / 2)
            for e in proofs
        )
        return bool(promised) and promised + min(self._wanted(entry), promised) > left

    def _work_for(self, entry: _Entry) -> Callable[[], list[Tuning]] | None:
        unit, goal = entry.unit, self._lab.settings.goal
        is_first = entry.round is _Round.FIRST or goal == "stable"
        self._started += is_first
        earlier = [t for t in self.tunings if not set(t.cases).isdisjoint(unit.cases)]
        if entry.round is _Round.CURE and any(map(_is_busy_or_done, earlier)):
            return None
        if entry.round is _Round.CURE and _has_nothing_to_raise(unit, earlier):
            return None
        if entry.round is _Round.FIRST and self._is_hurried():
            profile = self._suite.discover(unit.cases[0]).profile  # of the timed run
            if fixed := outcomes.if_cost_is_fixed(unit.cases, profile):
                self.tunings.append(fixed)
                return None
        seconds = self._length(entry)
        refusal = self._unaffordable(unit, seconds)
        if refusal:
            self.tunings += [Tuning(unit.cases, refusal)] if is_first else []
            return None
        budget = self._total.part(seconds)
        others = [t for t in self.tunings if t not in self._results.get(unit, ())]
        standing = [t for t in others if t.confirmed or patch.awaits_files(t)]
        if self._is_survey:  # whose changes are taken to hold, so that savings add up
            standing = others
        step = (self._started, self._count) if is_first else None
        progress = self._progress.of_turn(unit.name, budget, step, self._lanes > 1)
        turn = self._turn(
            unit,
            self._lab,
            self._suite,
            progress,
            budget,
            accepted=joined(tuning.proof for tuning in standing),
            drafted=joined(tuning.draft for tuning in others),
            blocked=frozenset(self._blocked),
            spent=entry.spent,
            may_wait=entry.round is _Round.FIRST and self._has_rivals(),
            granted=self._granted(entry),
            is_hurried=self._is_hurried(),
        )
        has_failed = any(map(flakiness.failed_on_other_seeds, earlier))

        def work() -> list[Tuning]:
            with self._lab.runs.within(budget, progress):
                tunings = (
                    turn.cure(has_failed) if entry.round is _Round.CURE else turn.cut()
                )
            spent = entry.spent + budget.spent
            return [replace(patch.reopened(t), spent_seconds=spent) for t in tunings]

        return work

    def _has_rivals(self) -> bool:
        others = (*self._waiting, *self._entries())
        is_waiting = any(entry.round is not _Round.CURE for entry in others)
        return is_waiting and self._total.seconds < math.inf

    def _is_hurried(self) -> bool:
        """Whether the other units' cuts could use all the time that is left."""
        others = (*self._waiting, *self._entries())
        cuts = [entry for entry in others if entry.round is not _Round.CURE]
        return sum(map(self._wanted, cuts)) > self._total.left / _ERROR_OF_GUESS

    def _wanted(self, entry: _Entry) -> float:
        is_known = 0 < entry.needed < math.inf
        return entry.needed if is_known else self._guessed_cost(entry.unit)

    def _granted(self, entry: _Entry) -> float:
        """A proof may take what the unit was chosen for, and not much more."""
        if entry.round is _Round.CURE or not self._has_rivals():
            return math.inf
        return ERROR_OF_ESTIMATE * entry.needed if entry.needed < math.inf else 0.0

    def _most(self, entry: _Entry) -> float:
        """The rest of the unit's own budget, as far as the total has it to spare."""
        settling = [
            t for each in self._running.values() if isinstance(each, list) for t in each
        ]
        pending = [
            t for t in self.tunings if patch.awaits_files(t) and t not in settling
        ]
        reserve = _RESERVE_FACTOR * self._patch.seconds_with(pending)
        reserve = min(reserve, _MOST_RESERVED_SHARE * self._total.seconds)
        own = self._lab.settings.budget * entry.unit.functions - entry.spent
        return min(own, self._total.left - reserve)

    def _length(self, entry: _Entry) -> float:
        rivals = sum(e.unit.stake for e in self._waiting if e.round is _Round.FIRST)
        if entry.round is not _Round.FIRST or not rivals:
            return self._most(entry)
        stake, own = entry.unit.stake, self._seconds_of(entry.unit)
        least = max(_LEAST_FIRST_TURN, _TIMES_FOR_A_LOOK * own + _SECONDS_OF_ANY_TURN)
        share = _TIMES_ITS_SHARE * self._lanes * stake / (stake + rivals)
        fair = share * self._total.left if share else 0.0
        return min(self._most(entry), max(least, fair))

    def _unaffordable(self, unit: Unit, seconds: float) -> Refusal | None:
        if self._total.was_interrupted:
            return Refusal(Reason.BUDGET, remark("budget.not-started"))
        if seconds <= 0:
            return Refusal(Reason.BUDGET, remark("budget.total-spent"))
        longest = self._seconds.get(unit.cases[0].id, 0)
        budget = min(self._lab.settings.budget, self._total.left)
        has_look = unit.cases[0] in self._lab.first_runs
        if longest > FIRST_RUN_SHARE_OF_BUDGET * budget and not has_look:
            detail = remark("budget.too-slow", seconds=longest, budget=budget)
            return Refusal(Reason.BUDGET, detail)
        return None

    def _ended(self, task: _Entry | list[Tuning], tunings: list[Tuning]) -> None:
        if not isinstance(task, _Entry):
            self._given_up += filter(patch.awaits_files, tunings)
            for old, new in zip(task, tunings, strict=True):
                self.tunings[self.tunings.index(old)] = new
            return
        unit = task.unit
        for old in self._results.pop(unit, ()):
            self.tunings.remove(old)
        self.tunings += tunings
        if not unit.is_own:
            self._blocked |= _left_to_own_units(unit, tunings)
        unfinished = [tuning for tuning in tunings if _ran_out(tuning)]
        if not unfinished or task.round is _Round.CURE:
            return
        tuning = unfinished[0]
        if self._is_survey and tuning.proof:
            return
        needed = 0.0 if self._is_survey else tuning.seconds_to_finish or math.inf
        is_news = task.needed == math.inf or needed > ERROR_OF_ESTIMATE * task.needed
        has_turn = task.round is _Round.FIRST or (is_news and needed < math.inf)
        if has_turn and self._total.seconds < math.inf:
            worth = self._worth_of_going_on(unit, tuning)
            self._results[unit] = tunings
            again = _Entry(_Round.RESUMED, unit, tuning.spent_seconds, worth, needed)
            self._waiting.append(again)

    def _worth_of_going_on(self, unit: Unit, tuning: Tuning) -> float:
        """Without a change yet, tests that passed with less work promise most."""
        if tuning.seconds_to_finish:
            return sum(tuning.savings.values()) / tuning.seconds_to_finish
        # The search's times are those of the cases that it has looked at.
        looked_at = filter(None, map(self._lab.baselines.get, unit.cases))
        before = sum(baseline.seconds for baseline in looked_at)
        passing = [tried.seconds for tried in tuning.tried if not tried.failures]
        hope = max(0.0, 1 - min(passing) / before) if passing and before else 0.0
        return hope * self._seconds_of(unit) / self._guessed_cost(unit)

    def _seconds_of(self, unit: Unit) -> float:
        return sum(self._seconds.get(case.id, 0) for case in unit.cases)

    def _confirmed(self) -> list[Tuning]:
        return [tuning for tuning in self.tunings if tuning.confirmed]

    def _ready_for_files(self) -> list[Tuning]:
        """Changes that share files, once it is not worth waiting for further ones."""
        if len(self._entries()) < len(self._running) or not self._total.left:
            return []
        pending = [
            t for t in self.tunings if patch.awaits_files(t) and t not in self._given_up
        ]
        coming = [
            e for e in (*self._waiting, *self._entries()) if e.round is not _Round.CURE
        ]
        if self._most_of_all(pending) <= 0:
            coming = []
        open_paths = {case.path for entry in coming for case in entry.unit.cases}
        for first in pending:
            paths = self._patch.paths(first)
            group = [tuning for tuning in pending if paths & self._patch.paths(tuning)]
            spent = sum(tuning.spent_seconds for tuning in group)
            is_cheap = (
                self._patch.seconds_with(group) <= _SHARE_FOR_FILES_AT_ONCE * spent
            )
            if is_cheap or paths.isdisjoint(open_paths):
                return group
        return []

    def _most_of_all(self, pending: Sequence[Tuning]) -> float:
        return self._total.left - _RESERVE_FACTOR * self._patch.seconds_with(pending)

    def _settle(self, waiting: list[Tuning], confirmed: list[Tuning]) -> list[Tuning]:
        settled: list[Tuning] = []
        progress = self._progress.of_turn(waiting[0].case.path, self._total, None, True)
        progress.guard("files")
        started = self._total.spent
        with self._lab.runs.within(self._total, progress), suppress(BudgetSpent):
            settled.extend(self._patch.settle(waiting, confirmed))
        # A run that was cut off is taken to have been half done.
        needed = max(
            2 * (self._total.spent - started), self._patch.seconds_with(waiting)
        )
        rest = waiting[len(settled) :]
        return [*settled, *(replace(t, seconds_to_finish=needed) for t in rest)]


def _ran_out(tuning: Tuning) -> bool:
    if tuning.refusal:
        return tuning.refusal.reason is Reason.BUDGET
    return tuning.seconds_to_finish is not None and not patch.awaits_files(tuning)


def _is_busy_or_done(tuning: Tuning) -> bool:
    return tuning.proof is not None or _ran_out(tuning)


def _has_nothing_to_raise(unit: Unit, earlier: Sequence[Tuning]) -> bool:
    """Neither its source nor the runs for a cut have shown a number."""
    reasons = {tuning.refusal and tuning.refusal.reason for tuning in earlier}
    is_untried = not any(tuning.tried for tuning in earlier)
    has_knobs = unit.knobs or unit.shared
    return reasons == {Reason.NO_KNOBS} and is_untried and not has_knobs


def _left_to_own_units(unit: Unit, tunings: Sequence[Tuning]) -> set[Knob]:
    """Its knobs, but for those that were changed or seen to save nothing."""
    tried = {knob.place for t in tunings for each in t.tried for knob in each.values}
    rejected = {k.place for t in tunings for values, _ in t.rejections for k in values}
    changed = {knob.place for knob in joined(tuning.proof for tuning in tunings)}
    idle = tried - rejected
    return {knob for knob in unit.knobs if knob.place not in idle | changed}
