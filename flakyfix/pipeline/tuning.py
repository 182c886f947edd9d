"""Tunes one test: look, screen, search, assess."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from flakyfix.config.settings import Settings
from flakyfix.core.budget import Budget
from flakyfix.core.errors import BudgetSpent
from flakyfix.core.knobs import Knob, Values
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Refusal, Remark, remark
from flakyfix.core.stages import Assessment, Baseline, Decision, Finalist, Tuning
from flakyfix.core.subject import Subject
from flakyfix.core.trials import Case
from flakyfix.evidence import baseline as baselines
from flakyfix.evidence import cost
from flakyfix.evidence.binomial import runs_needed
from flakyfix.pipeline.assessing import REQUIRED, Assessing, Change
from flakyfix.pipeline.ports import Runs, Suite
from flakyfix.pipeline.searching import Searching, cheap_setting, screen_knobs
from flakyfix.pipeline.stepping import try_finalists
from flakyfix.pipeline.subjects import Subjects
from flakyfix.report.progress import Progress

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
_GUESSED_SPEEDUP = 4  # for a quote before the search has found anything


@dataclass(frozen=True)
class Task:
    """One test to tune."""

    case: Case
    knobs: Sequence[Knob]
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
        self._searching = Searching(subjects, runs, suite, settings, progress)
        self._suite = suite
        self._settings = settings
        self._budget = budget
        self._progress = progress
        self._tuning = Tuning(task.case)
        self._best: Finalist | None = None  # of a search that is under way

    def run(self) -> Tuning:
        try:
            refusal = self._tune()
        except BudgetSpent:
            refusal = self._out_of_time()
        return replace(self._tuning, refusal=refusal, spent_seconds=self._budget.spent)

    def _tune(self) -> Refusal | None:
        goal, max_flake = self._settings.goal, self._settings.max_flake
        self._progress.stage("baseline")
        baseline = self._noted(self._subjects.baseline(self._task.case))
        subject = self._subject(baseline)
        refusal = baselines.why_it_cannot_pass(baseline, subject)
        if refusal:
            return refusal
        if goal == "stable":
            baseline = self._extended(baseline, runs_needed(max_flake))
            if not baseline.failures:
                return Refusal(Reason.ALREADY_RELIABLE)
            return self._cure(baseline)

        # A cut that passes on every seed needs no proof that the original does.
        baseline = self._looked_at_closer(baseline)
        if not baselines.is_flaky(baseline, max_flake):
            refusal = self._change(baseline, curing=False)
            if refusal is None or refusal.reason not in _WORTH_A_SECOND_LOOK:
                return refusal
            baseline = self._second_look(baseline)
            if not baselines.is_flaky(baseline, max_flake):
                return refusal
            self._tuning = Tuning(self._task.case, baseline)

        if baselines.is_seeded(
            baseline, partial(self._subjects.subject, self._task.case)
        ):
            return Refusal(Reason.SEED_DEPENDENT, _failure_rate(baseline))
        if goal == "fast":
            return Refusal(Reason.FLAKY, _failure_rate(baseline))
        return self._cure(baseline)

    def _subject(self, baseline: Baseline) -> Subject:
        return self._subjects.subject(self._task.case, baseline.seeding)

    def _noted(self, baseline: Baseline) -> Baseline:
        self._tuning = replace(self._tuning, baseline=baseline)
        return baseline

    def _note(self, *notes: Remark) -> None:
        self._tuning = replace(self._tuning, notes=(*self._tuning.notes, *notes))

    def _affordable_runs(self, baseline: Baseline, seconds: float) -> int:
        return int(seconds * self._subjects.width / (baseline.seconds + _RUN_OVERHEAD))

    def _extended(self, baseline: Baseline, size: int) -> Baseline:
        self._subjects.check_warm_start(self._task.case, None)
        subject = self._subject(baseline)
        if len(baseline.runs) == 1 and size > 1:
            baseline = baselines.with_spread(baseline, subject)
        enough = baselines.ENOUGH_FAILURES
        return self._noted(baselines.extended(baseline, subject, size, enough))

    def _looked_at_closer(self, baseline: Baseline) -> Baseline:
        seconds = _SHARE_FOR_LOOKING * self._budget.left
        affordable = self._affordable_runs(baseline, seconds)
        subject, max_flake = self._subject(baseline), self._settings.max_flake
        closer = baselines.look_closer(baseline, subject, max_flake, affordable)
        return self._noted(closer)

    def _second_look(self, baseline: Baseline) -> Baseline:
        """If the budget ends meanwhile, the reason found so far stands."""
        self._progress.best(None)
        self._progress.stage("baseline", "looking for rare failures")
        seconds = min(_SHARE_FOR_LOOKING * self._budget.left, _SECOND_LOOK_SECONDS)
        size = min(_SECOND_LOOK_RUNS, self._affordable_runs(baseline, seconds))
        if size < baselines.SPREAD_RUNS:
            return baseline
        try:
            return self._looked_at_closer(self._extended(baseline, size))
        except BudgetSpent:
            return baseline

    def _cure(self, baseline: Baseline) -> Refusal | None:
        refusal = self._change(baseline, curing=True)
        if refusal and refusal.reason in _MEANS_NO_CURE:
            return Refusal(Reason.NO_CURE, _failure_rate(baseline))
        return refusal

    def _change(self, baseline: Baseline, curing: bool) -> Refusal | None:
        case, knobs = self._task.case, self._task.knobs
        self._tuning = replace(self._tuning, curing=curing)
        if not curing and baseline.seconds <= self._settings.min_saving:
            detail = remark("tune.takes", seconds=baseline.seconds)
            return Refusal(Reason.ALREADY_FAST, detail)

        self._progress.stage("screen")
        self._subjects.check_warm_start(case, cheap_setting(knobs), is_final=False)
        screening = screen_knobs(self._subject(baseline), baseline, knobs, curing)
        self._note(*screening.notes)
        if screening.refusal:
            return screening.refusal

        result, tightest = self._searching.run(
            case, baseline, screening.knobs, curing, self._budget, self._on_best
        )
        self._best = None
        self._tuning = replace(self._tuning, search=result)
        if tightest != case:
            self._note(remark("note.tightest", test=tightest.id))
        if not result.finalists:
            detail = remark("tune.searched", settings=len(result.tried) - 1)
            return Refusal(Reason.NO_SAFE_SAVING, detail)
        return self._prove(result.finalists, tightest)

    def _on_best(self, best: Finalist) -> None:
        self._best = best
        self._progress.best(best.values)

    def _prove(self, finalists: Sequence[Finalist], tightest: Case) -> Refusal | None:
        task, curing = self._task, self._tuning.curing
        best = finalists[0]
        is_dear = self._proof(best.values, best.seconds).seconds() > self._budget.left

        def assess(values: Values) -> Assessment:
            self._progress.best(values)
            change = Change(
                task.case, values, task.knobs, task.accepted, curing, tightest, is_dear
            )
            assessing = Assessing(
                change, self._subjects, self._suite, self._settings, self._progress
            )
            return assessing.run()

        # A cure should not slow other tests down, nor should they eat up the budget.
        assessments = try_finalists(
            [finalist.values for finalist in finalists],
            assess,
            narrowed=lambda values: self._suite.narrowed(values, task.case),
            narrowing=curing or is_dear,
            test=task.case.id,
        )
        for assessment in assessments:
            done = (*self._tuning.assessments, assessment)
            self._tuning = replace(self._tuning, assessments=done)
            self._progress.best(None)
        return self._concluded(best.seconds)

    def _concluded(self, predicted_seconds: float) -> Refusal | None:
        assessments = self._tuning.assessments
        last = assessments[-1]
        if last.decision is Decision.CONFIRMED:
            return None
        if last.decision is Decision.REJECTED:
            # That a step back saves too little says less than what forced the step.
            rejected = [a for a in assessments if a.decision is Decision.REJECTED]
            telling = [a for a in rejected if _reason(a) is not Reason.NOT_WORTH_IT]
            return self._refusal_of((telling or rejected)[-1])
        # A step back has only its own runs to speak for it; the search ran none.
        if len(assessments) == 1 or (last.tests and last.tests[0].sample.runs):
            self._tuning = replace(self._tuning, draft=last)
        if _reason(last) is not Reason.BUDGET:
            return self._refusal_of(last)
        return self._quote(last.values, predicted_seconds, last)

    def _refusal_of(self, assessment: Assessment) -> Refusal:
        cause = assessment.cause
        assert cause and cause.finding.reason
        reason, detail = cause.finding.reason, cause.finding.remark
        if cause.test == self._task.case.id:
            return Refusal(reason, detail)
        detail = remark("tune.of-other", test=cause.test, detail=detail)
        for test in assessment.tests:
            if test.case.id == cause.test and test.baseline.failures:
                rate = _failure_rate(test.baseline)
                detail = remark("tune.fails-anyway", detail=detail, rate=rate)
        if assessment.decision is Decision.REJECTED:
            reason = Reason.SIBLING
        return Refusal(reason, detail)

    def _out_of_time(self) -> Refusal:
        """The budget ended before any candidate got to the guards."""
        baseline = self._tuning.baseline
        if baseline is None:
            return Refusal(Reason.BUDGET, remark("budget.first-run"))
        if self._best is None:
            seconds = baseline.seconds / _GUESSED_SPEEDUP
            return self._quote(cheap_setting(self._task.knobs), seconds, None)
        waiting = tuple(dict.fromkeys(guard.name for guard in REQUIRED))
        draft = Assessment(self._best.values, Decision.UNCONFIRMED, unfinished=waiting)
        self._tuning = replace(self._tuning, draft=draft)
        return self._quote(draft.values, self._best.seconds, None)

    def _quote(
        self, values: Values, seconds: float, so_far: Assessment | None
    ) -> Refusal:
        if so_far and so_far.tests and so_far.tests[0].sample.kept:
            seconds = so_far.tests[0].seconds_after
        proof = self._proof(values, seconds)
        remaining = proof.seconds(so_far)
        if so_far is None or "files" in so_far.unfinished:
            # The step that was cut off starts anew, and may have taken nearly all.
            remaining = max(remaining, self._budget.spent)
        needed = cost.budget_for(remaining)
        self._tuning = replace(self._tuning, needed_budget=needed)
        facts = {"remaining": remaining, "jobs": proof.width, "budget": needed}
        detail = remark("budget.advice", **facts, tests=proof.tests)
        if self._budget.was_interrupted:
            detail = remark("budget.interrupted", advice=detail)
        elif self._budget.seconds < self._settings.budget:
            detail = remark("budget.of-total", advice=detail)
        return Refusal(Reason.BUDGET, detail)

    def _proof(self, values: Values, seconds: float) -> cost.Proof:
        case, baseline = self._task.case, self._tuning.baseline
        assert baseline
        cases = {case, *self._suite.reached(list(values)).cases}
        bounds = len(cases)
        if self._settings.quick:
            bounds = len({each.function for each in cases})
        return cost.Proof(
            tests=len(cases),
            bounds=bounds,
            cases_in_files=self._suite.cases_in_affected_files(list(values)),
            before=baseline.seconds,
            after=seconds,
            max_flake=self._settings.max_flake,
            attempt=self._subjects.attempts(case, values).peek(),
            width=self._subjects.width,
        )


def _reason(assessment: Assessment) -> Reason | None:
    if assessment.cause is None:
        return Reason.BUDGET
    return assessment.cause.finding.reason


def _failure_rate(baseline: Baseline) -> Remark:
    return remark("tune.fails", failures=baseline.failures, runs=len(baseline.runs))
