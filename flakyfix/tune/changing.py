"""Looks for one cut or one cure: screen, search, and assess the finalists."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from flakyfix.config.settings import Settings
from flakyfix.core.budget import Budget
from flakyfix.core.errors import BudgetSpent
from flakyfix.core.knobs import Knob, Values
from flakyfix.core.ranges import cut_counts, is_free_count, overlaps
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Refusal, Remark, remark
from flakyfix.core.stages import Assessment, Baseline, Decision, Finalist, Tuning
from flakyfix.core.trials import Case
from flakyfix.lab.discovery import Discovery
from flakyfix.lab.ports import Runs, Suite
from flakyfix.lab.subjects import Subjects
from flakyfix.proof import baseline as baselines
from flakyfix.proof.assessing import REQUIRED, Assessing, Change
from flakyfix.report.progress import Progress
from flakyfix.tune.first_draft import first_draft
from flakyfix.tune.quoting import Quoting
from flakyfix.tune.screening import (
    Screen,
    Screening,
    cheap_setting,
    nothing_moves,
    where_time_goes,
)
from flakyfix.tune.search.best import BestSoFar
from flakyfix.tune.search.screen import is_faster
from flakyfix.tune.searching import Searched, Searching
from flakyfix.tune.stepping import try_finalists

_GUESSED_SPEEDUP = 4  # for a quote before the search has found anything
# The screen leaves a quarter of a count. If that saves less than this share of the
# time, much of the time hangs on something else.
_GOVERNING_SAVING = 0.5
# These concern the test or the call. Another number would fare no better.
_NO_OTHER_NUMBER_HELPS = {Reason.BUDGET, Reason.OWN_SEED_FAILS, Reason.HARD_CASE}
_NOTHING_TO_EDIT = {Reason.NO_KNOBS, Reason.NO_EFFECT}


@dataclass(frozen=True)
class Goal:
    case: Case
    baseline: Baseline
    knobs: Sequence[Knob]  # that the source shows, candidates too
    accepted: Values  # for earlier tests of this call; they stay as they are
    curing: bool


class Changer:
    """Each stage adds its record to `_tuning`, so that it is whole at any moment."""

    def __init__(
        self,
        subjects: Subjects,
        runs: Runs,
        suite: Suite,
        settings: Settings,
        budget: Budget,
        progress: Progress,
    ) -> None:
        self._subjects = subjects
        self._runs = runs
        self._searching = Searching(subjects, runs, suite, settings, progress)
        self._suite = suite
        self._settings = settings
        self._budget = budget
        self._progress = progress

    def run(self, goal: Goal) -> Tuning:
        case, baseline = goal.case, goal.baseline
        self._goal = goal
        self._tuning = Tuning(case, baseline, goal.curing)
        self._best = BestSoFar(self._progress.best)  # until the guards have it
        self._quoting = Quoting(
            case, baseline, self._subjects, self._suite, self._settings
        )
        try:
            refusal = self._change()
        except BudgetSpent:
            refusal = self._out_of_time()
        standing = self._tuning.confirmed or self._tuning.draft
        if standing:
            self._note(*self._for_the_reader(standing.values))
        return replace(self._tuning, refusal=refusal)

    def _note(self, *notes: Remark) -> None:
        self._tuning = replace(self._tuning, notes=(*self._tuning.notes, *notes))

    def _change(self) -> Refusal | None:
        goal = self._goal
        if not goal.curing and goal.baseline.seconds <= self._settings.min_saving:
            if not goal.knobs:
                return Refusal(Reason.NO_KNOBS)
            detail = remark("tune.takes", seconds=goal.baseline.seconds)
            return Refusal(Reason.ALREADY_FAST, detail)
        if any(overlaps(knob, goal.accepted) for knob in goal.knobs):
            return Refusal(Reason.HARD_CASE)  # its number is now a column of cases
        self._progress.stage("screen")
        discovery = self._suite.discover(goal.case)
        refusal = self._with_knobs_then_candidates(discovery)
        time_goes = where_time_goes(discovery.profile)
        if refusal and refusal.reason in _NOTHING_TO_EDIT and time_goes:
            said = [each for each in (refusal.detail, time_goes) if each]
            return Refusal(refusal.reason, remark("plain.lines", items=said))
        return refusal

    def _with_knobs_then_candidates(self, discovery: Discovery) -> Refusal | None:
        """Candidates cost runs and are harder to review, so named knobs go first."""
        goal = self._goal
        screen = Screen(
            goal.case,
            goal.baseline,
            [
                *goal.knobs,
                *(k for k in discovery.knobs if not overlaps(k, goal.accepted)),
            ],
            goal.curing,
            self._subjects,
            self._suite,
        )
        self._offer_first_draft(screen.named)
        screening = self._screened(screen, screen.named)
        if not screen.has_candidates:
            return self._search_and_assess(screening)
        if not goal.curing and screening.saving < _GOVERNING_SAVING:
            measured = screen.measured(discovery.profile)
            if measured:
                screening = self._screened(screen, [*screen.named, *measured])
            return self._search_and_assess(screening)

        refusal = self._search_and_assess(screening)
        if (
            not refusal
            or self._tuning.draft
            or refusal.reason in _NO_OTHER_NUMBER_HELPS
        ):
            return refusal
        self._progress.stage("screen", "candidates")
        measured = screen.measured(discovery.profile)
        if not measured:
            return refusal
        # A cure may need more of both. A count that cannot be cut is left out.
        named = [k for k in screen.named if goal.curing or not is_free_count(k)]
        again = self._search_and_assess(screen.of([*measured, *named]))
        if again and not self._tuning.draft and screening.knobs:
            return refusal
        return again

    def _offer_first_draft(self, knobs: Sequence[Knob]) -> None:
        goal = self._goal
        subject = self._subjects.subject(goal.case, goal.baseline.seeding)
        draft = None if goal.curing else first_draft(subject, goal.baseline, knobs)
        if draft:
            # Its time serves the quote, and the search may end at more work.
            seconds = max(draft.seconds, self._guessed_seconds())
            self._best.offer(replace(draft, seconds=seconds))

    def _screened(self, screen: Screen, knobs: Sequence[Knob]) -> Screening:
        screening, best = screen.of(knobs), self._best.finalist
        if best and not set(cut_counts(best.values)) <= set(screening.knobs):
            self._best.withdraw()
        return screening

    def _guessed_seconds(self) -> float:
        return self._goal.baseline.seconds / _GUESSED_SPEEDUP

    def _search_and_assess(self, screening: Screening) -> Refusal | None:
        goal = self._goal
        self._note(*screening.notes)
        if screening.refusal:
            return screening.refusal
        searched = self._searching.run(
            goal.case,
            goal.baseline,
            screening.knobs,
            goal.curing,
            self._budget,
            self._best,
        )
        self._best.withdraw()
        self._tuning = replace(
            self._tuning, search=searched.result, searched_on=searched.tightest
        )
        if goal.case in searched.hard:
            return Refusal(Reason.HARD_CASE)
        if searched.tightest != goal.case:
            self._note(remark("note.tightest", test=searched.tightest.id))
        if not searched.result.finalists:
            return _without_finalist(searched, goal)
        if searched.hard:
            hard = [remark("plain.text", text=id) for id in _ids(searched.hard)]
            self._note(remark("note.hard-cases", cases=hard))
        return self._prove(searched)

    def _prove(self, searched: Searched) -> Refusal | None:
        goal, finalists = self._goal, searched.result.finalists
        best = finalists[0]
        is_dear = self._is_dear(best)
        places = {knob.place for knob in searched.knobs}
        others = [k for k in goal.knobs if not k.is_candidate and not k.echoes]
        knobs = [
            *searched.knobs,
            *(knob for knob in others if knob.place not in places),
        ]

        def assess(values: Values, seeks_cheaper_cure: bool) -> Assessment:
            self._progress.best(values)
            change = Change(
                case=goal.case,
                values=values,
                knobs=knobs,
                accepted=goal.accepted,
                curing=goal.curing,
                tightest=searched.tightest,
                wants_early_draft=is_dear,
                seeks_cheaper_cure=seeks_cheaper_cure,
            )
            assessing = Assessing(
                change, self._subjects, self._suite, self._settings, self._progress
            )
            return assessing.run()

        # A cure should not slow other tests down, nor should they eat up the budget.
        assessments = []
        for assessment in try_finalists(
            [finalist.values for finalist in finalists],
            assess,
            narrowed=lambda values: self._suite.narrowed(values, goal.case),
            narrowing=goal.curing or is_dear,
            test=goal.case.id,
        ):
            assessments.append(assessment)
            done = (*self._tuning.assessments, assessment)
            self._tuning = replace(self._tuning, assessments=done)
            self._progress.best(None)
        return self._concluded(assessments, best.seconds)

    def _is_dear(self, best: Finalist) -> bool:
        """A later call, with a larger budget, has to go on with the same edits."""
        named = tuple((k.place, k.name, value) for k, value in best.values.items())
        key = "dear proof", self._goal.case.id, named
        is_dear = self._runs.recall(*key)
        if is_dear is None:
            proof = self._quoting.proof(best.values, best.seconds)
            is_dear = proof.seconds() > self._budget.left
            self._runs.remember(is_dear, *key)
        return bool(is_dear)

    def _concluded(
        self, assessments: Sequence[Assessment], predicted_seconds: float
    ) -> Refusal | None:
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
        if cause.test == self._goal.case.id:
            return Refusal(reason, detail)
        detail = remark("tune.of-other", test=cause.test, detail=detail)
        for test in assessment.tests:
            if test.case.id == cause.test and test.baseline.failures:
                rate = baselines.failure_rate(test.baseline)
                detail = remark("tune.fails-anyway", detail=detail, rate=rate)
        if assessment.decision is Decision.REJECTED:
            reason = Reason.SIBLING
        return Refusal(reason, detail)

    def _out_of_time(self) -> Refusal:
        """The budget ended before any candidate got to the guards."""
        best = self._best.finalist
        if best is None:
            named = [knob for knob in self._goal.knobs if not knob.is_candidate]
            return self._quote(cheap_setting(named), self._guessed_seconds(), None)
        waiting = tuple(dict.fromkeys(guard.name for guard in REQUIRED))
        draft = Assessment(best.values, Decision.UNCONFIRMED, unfinished=waiting)
        self._tuning = replace(self._tuning, draft=draft)
        return self._quote(draft.values, best.seconds, None)

    def _quote(
        self, values: Values, seconds: float, so_far: Assessment | None
    ) -> Refusal:
        quote = self._quoting.quote(values, seconds, so_far, self._budget)
        self._tuning = replace(
            self._tuning, needed_budget=quote.budget, expected_seconds=seconds
        )
        return Refusal(Reason.BUDGET, quote.advice)

    def _for_the_reader(self, values: Values) -> list[Remark]:
        """What a reviewer of the patch should know."""
        notes = []
        if self._goal.curing and baselines.fails_mostly(self._goal.baseline):
            notes.append(baselines.how_it_failed(self._goal.baseline))
        for knob in values:
            others = dict.fromkeys(f"{s.path}:{s.line}" for s in knob.sites)
            del others[knob.where]
            if others and not knob.is_added:
                places = ", ".join(others)
                notes.append(remark("note.repeats", name=knob.name, places=places))
            for where in self._suite.comments_quoting(knob):
                notes.append(remark("note.comment", where=where, name=knob.name))
        return notes


def _without_finalist(searched: Searched, goal: Goal) -> Refusal:
    original, *others = searched.result.tried
    times = [setting.seconds for setting in others]
    speaks_of_own_time = times and searched.tightest == goal.case and not goal.curing
    # The screen compares with one run, which may have filled a cache for the others.
    if speaks_of_own_time and not is_faster(min(times), original.seconds):
        return nothing_moves(searched.knobs)
    return Refusal(Reason.NO_SAFE_SAVING, remark("tune.searched", settings=len(others)))


def _ids(cases: Iterable[Case]) -> list[str]:
    return sorted(case.id for case in cases)


def _reason(assessment: Assessment) -> Reason | None:
    if assessment.cause is None:
        return Reason.BUDGET
    return assessment.cause.finding.reason
