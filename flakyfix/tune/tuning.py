"""Tunes one test: look at the original, choose between a cut and a cure, explain."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from flakyfix.config.settings import Settings
from flakyfix.core.budget import Budget
from flakyfix.core.errors import BudgetSpent
from flakyfix.core.knobs import Knob, Values
from flakyfix.core.ranges import growth
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Refusal, Remark, remark
from flakyfix.core.stages import Baseline, Tuning
from flakyfix.core.subject import Subject
from flakyfix.core.trials import Case
from flakyfix.lab.ports import Runs, Suite
from flakyfix.lab.subjects import Subjects
from flakyfix.proof import baseline as baselines
from flakyfix.proof import diagnosis
from flakyfix.proof.binomial import runs_needed
from flakyfix.report.progress import Progress
from flakyfix.tune.changing import Changer, Goal

# After these, an original that fails now and then may be the real cause.
_WORTH_A_SECOND_LOOK = {
    Reason.ALREADY_FAST,
    Reason.NO_EFFECT,
    Reason.NOT_WORTH_IT,
    Reason.NO_SAFE_SAVING,
    Reason.NOT_RELIABLE,
    Reason.NO_HEADROOM,
}
_MEANS_NO_CURE = {
    Reason.NO_KNOBS,
    Reason.NO_EFFECT,
    Reason.NO_SAFE_SAVING,
    Reason.NOT_RELIABLE,
    Reason.NO_HEADROOM,
}
_SECOND_LOOK_RUNS = 100  # show a failure rate of 3% nineteen times in twenty
# Of the budget that is left. Doubts about the original must leave time to act on them.
_SHARE_FOR_LOOKING = 0.25
# Nobody should wait long to hear that nothing changes.
_SECOND_LOOK_SECONDS = 60.0
_RUN_OVERHEAD = 0.02  # seconds


@dataclass(frozen=True)
class Task:
    """One test to tune."""

    case: Case
    knobs: Sequence[Knob]  # candidates too
    accepted: Values  # for earlier tests of this call; they stay as they are


class Tuner:
    """Each stage adds its record to `_tuning`, so that it is whole at any moment."""

    def __init__(
        self,
        task: Task,
        subjects: Subjects,
        runs: Runs,
        suite: Suite,
        settings: Settings,
        budget: Budget,
        progress: Progress,
    ) -> None:
        self._task = task
        self._subjects = subjects
        self._changer = Changer(subjects, runs, suite, settings, budget, progress)
        self._suite = suite
        self._settings = settings
        self._budget = budget
        self._progress = progress
        self._tuning = Tuning(task.case)

    def run(self) -> Tuning:
        try:
            refusal = self._tune()
        except BudgetSpent:
            refusal = Refusal(Reason.BUDGET, remark("budget.first-run"))
        return replace(self._tuning, refusal=refusal, spent_seconds=self._budget.spent)

    def _tune(self) -> Refusal | None:
        goal, max_flake = self._settings.goal, self._settings.max_flake
        case = self._task.case
        self._progress.stage("baseline")
        baseline = self._noted(case, self._subjects.baseline(case))
        refusal = baselines.why_it_cannot_pass(baseline, self._subject(baseline))
        if refusal and goal == "stable" and baselines.misses_a_bound(baseline):
            return self._cure_failing(baseline, refusal)
        if refusal:
            return refusal
        if goal == "stable":
            baseline = self._extended(case, runs_needed(max_flake))
            if not baseline.failures:
                return Refusal(Reason.ALREADY_RELIABLE)
            return self._cure(baseline)

        # A cut that passes on every seed needs no proof that the original does.
        baseline = self._looked_at_closer(case)
        if not baselines.is_flaky(baseline, max_flake):
            refusal = self._change(baseline, curing=False)
            if refusal is None or refusal.reason not in _WORTH_A_SECOND_LOOK:
                return refusal
            tightest = self._tuning.searched_on or case
            if refusal.reason is Reason.NO_SAFE_SAVING and tightest != case:
                other = self._second_look(tightest)
                if not baselines.is_flaky(other, max_flake):
                    return refusal
                refusal = _blocked_by(tightest, other)
                if not self._may_cure(tightest, other):
                    return refusal
            baseline = self._second_look(case)
            if not baselines.is_flaky(baseline, max_flake):
                return refusal

        if self._may_cure(case, baseline):
            return self._cure(baseline)
        is_seeded = self._is_seeded(case, baseline)
        self._tuning = Tuning(case, baseline)
        said = [baselines.failure_rate(baseline), baselines.limit_for_cut(baseline)]
        reason = Reason.SEED_DEPENDENT if is_seeded else Reason.FLAKY
        return Refusal(reason, remark("plain.lines", items=said))

    def _is_seeded(self, case: Case, baseline: Baseline) -> bool:
        return baselines.is_seeded(baseline, partial(self._subjects.subject, case))

    def _may_cure(self, case: Case, baseline: Baseline) -> bool:
        return self._settings.goal != "fast" and not self._is_seeded(case, baseline)

    def _subject(self, baseline: Baseline) -> Subject:
        return self._subjects.subject(self._task.case, baseline.seeding)

    def _noted(self, case: Case, baseline: Baseline) -> Baseline:
        self._subjects.extend(case, baseline)
        if case == self._task.case:
            self._tuning = replace(self._tuning, baseline=baseline)
        return baseline

    def _affordable_runs(self, run_seconds: float, seconds: float) -> int:
        return int(seconds * self._subjects.width / (run_seconds + _RUN_OVERHEAD))

    def _runs_for_second_look(self, run_seconds: float) -> int:
        seconds = min(_SHARE_FOR_LOOKING * self._budget.left, _SECOND_LOOK_SECONDS)
        return self._affordable_runs(run_seconds, seconds)

    def _extended(
        self, case: Case, size: int, enough: int = baselines.ENOUGH_FAILURES
    ) -> Baseline:
        self._subjects.check_warm_start(case, None)
        baseline = self._subjects.baseline(case)
        subject = self._subjects.subject(case, baseline.seeding)
        if len(baseline.runs) == 1 and size > 1:
            baseline = baselines.with_spread(baseline, subject)
        return self._noted(case, baselines.extended(baseline, subject, size, enough))

    def _looked_at_closer(self, case: Case) -> Baseline:
        baseline = self._subjects.baseline(case)
        seconds = _SHARE_FOR_LOOKING * self._budget.left
        affordable = self._affordable_runs(baseline.seconds, seconds)
        subject = self._subjects.subject(case, baseline.seeding)
        max_flake = self._settings.max_flake
        closer = baselines.look_closer(baseline, subject, max_flake, affordable)
        return self._noted(case, closer)

    def _second_look(self, case: Case) -> Baseline:
        """If the budget ends meanwhile, the reason found so far stands."""
        baseline = self._subjects.baseline(case)
        self._progress.best(None)
        self._progress.stage("baseline", "looking for rare failures")
        # These would confirm the original. More could show only a rate that is allowed.
        enough = min(_SECOND_LOOK_RUNS, runs_needed(self._settings.max_flake))
        size = min(enough, self._runs_for_second_look(baseline.seconds))
        if size < baselines.SPREAD_RUNS:
            return baseline
        try:
            self._extended(case, size)
            return self._looked_at_closer(case)
        except BudgetSpent:
            return baseline

    def _change(self, baseline: Baseline, curing: bool) -> Refusal | None:
        task = self._task
        goal = Goal(task.case, baseline, task.knobs, task.accepted, curing)
        self._tuning = self._changer.run(goal)
        return self._tuning.refusal

    def _cure(self, baseline: Baseline) -> Refusal | None:
        refusal = self._change(baseline, curing=True)
        if refusal is None or refusal.reason not in _MEANS_NO_CURE:
            return refusal
        causes = self._diagnosis(baseline)
        said = [baselines.failure_rate(self._tuning.baseline or baseline), *causes]
        return Refusal(Reason.NO_CURE, remark("plain.lines", items=said))

    def _cure_failing(self, baseline: Baseline, refusal: Refusal) -> Refusal | None:
        """It may fail only for lack of work, as after an upgrade of a library."""
        outcome = self._change(baseline, curing=True)
        if outcome is not None and not self._tuning.draft:
            return refusal if outcome.reason in _MEANS_NO_CURE else outcome
        return outcome

    def _diagnosis(self, baseline: Baseline) -> list[Remark]:
        """If the budget ends meanwhile, there is none."""
        self._progress.stage("baseline", "looking for the cause")
        affordable = [
            tried.values
            for tried in self._tuning.search.tried
            if growth(tried.values) > 1
            and self._runs_for_second_look(tried.seconds)
            >= diagnosis.RUNS_WITH_MORE_WORK
        ]
        most_work = max(affordable, key=growth, default=None)
        size = runs_needed(self._settings.max_flake)
        size = min(size, self._runs_for_second_look(baseline.seconds))
        try:
            runs = self._extended(self._task.case, size, enough=size).runs
            subject, read = self._subject(baseline), self._suite.read
            return diagnosis.diagnose(subject, runs, most_work, read, self._settings)
        except BudgetSpent:
            return []


def _blocked_by(case: Case, baseline: Baseline) -> Refusal:
    rate = baselines.failure_rate(baseline)
    return Refusal(Reason.SIBLING, remark("tune.flaky-case", test=case.id, rate=rate))
