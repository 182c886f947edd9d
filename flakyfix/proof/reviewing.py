"""Holds someone else's change to parts 1 to 3 of the promise, for one test."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from flakyfix.config.settings import Settings
from flakyfix.core.errors import BudgetSpent
from flakyfix.core.knobs import Knob, Number
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Refusal, remark
from flakyfix.core.stages import Assessment, Decision, Review
from flakyfix.core.subject import Group, Request, Subject
from flakyfix.core.trials import Case, Pending
from flakyfix.lab.ports import Suite
from flakyfix.lab.subjects import Subjects
from flakyfix.proof import baseline as baselines
from flakyfix.proof.assessing import SAMPLE_RUNS
from flakyfix.proof.assessor import Assessor, starting_early
from flakyfix.proof.evidence import Evidence
from flakyfix.proof.guards import (
    FIRST_GUARDS,
    LATER_GUARDS,
    STRENGTH_PART,
    confirmation,
)
from flakyfix.report.progress import Progress
from flakyfix.run.worker import is_uncollected


class Reviewer:
    """`before` runs the old test code as the original, and `after` the new."""

    def __init__(
        self,
        before: Subjects,
        after: Subjects,
        suite: Suite,
        settings: Settings,
        progress: Progress,
    ) -> None:
        self._before = before
        self._after = after
        self._suite = suite
        self._settings = settings
        self._progress = progress

    def review(
        self, case: Case, knobs: Sequence[Knob], edited: Mapping[Knob, Number | None]
    ) -> Review | None:
        """None for a test that never runs, before or after.

        `knobs` reach the test, and `edited` has the old values of those that changed.
        """
        review = Review(case.id, Decision.UNCONFIRMED, edited=tuple(edited.items()))
        subjects = self._before
        try:
            first = subjects.baseline(case).runs[0]
            if first.status == "skipped" and case.dormant:
                return None
            if first.status == "skipped" or is_uncollected(first):
                subjects = self._after
                review = replace(review, notes=(remark("note.new-test"),))
            refusal = baselines.why_it_cannot_run(subjects.baseline(case))
        except BudgetSpent:
            refusal = Refusal(Reason.BUDGET)
        if refusal:
            return replace(review, refusal=refusal)
        return concluded(review, self._assess(subjects, case, knobs, edited))

    def _assess(
        self,
        subjects: Subjects,
        case: Case,
        knobs: Sequence[Knob],
        edited: Mapping[Knob, Number | None],
    ) -> Assessment:
        # The guards take a knob's `value` for the old one. Its sites keep the new.
        old = {
            knob: replace(knob, value=edited.get(knob) or knob.value) for knob in knobs
        }
        values = {old[knob]: knob.value for knob in edited}
        baseline = subjects.baseline(case)
        evidence = Evidence(
            case=case,
            subject=_from_old_values(subjects.subject(case, baseline.seeding), values),
            baseline=baseline,
            values=values,
            knobs=list(old.values()),
            settings=self._settings,
            attempts=subjects.attempts(case, values),
            read=self._suite.read,
            named_bug=partial(self._suite.named_bug, case),
            sample_size=SAMPLE_RUNS,
            reviewing=True,
            on_run=self._progress.count,
        )
        guards = [*FIRST_GUARDS, *LATER_GUARDS]
        if subjects is self._after:
            guards = [guard for guard in guards if guard.part != STRENGTH_PART]
        assessor = Assessor(values, self._progress.guard)
        assessor.tests.append(evidence)
        required = [*guards, confirmation.GUARD]
        with suppress(BudgetSpent):
            subjects.check_warm_start(case, values)
            with starting_early(required, [evidence]):
                assessor.apply(guards, [evidence])
                if assessor.decision is Decision.CONFIRMED:
                    assessor.apply([confirmation.GUARD], [evidence])
        return assessor.assessment(required)


def _from_old_values(subject: Subject, edited: Iterable[Knob]) -> Subject:
    """A knob that a request leaves out has its old value, as it has in a tuning.

    Without this it would have the new one, since the source holds the change.
    """
    old = {knob: knob.value for knob in edited}

    def completed(request: Request) -> Request:
        if request.values is None:
            return request
        return replace(request, values={**old, **request.values})

    def submit(requests: Group) -> Pending:
        return subject.submit([completed(request) for request in requests])

    return Subject(subject.id, submit, subject.width)


def concluded(review: Review, assessment: Assessment) -> Review:
    """The review with the decision and the reason that `assessment` gives."""
    refusal = None
    cause = assessment.cause
    if cause and cause.finding.reason:
        refusal = Refusal(cause.finding.reason, cause.finding.remark)
    elif assessment.decision is not Decision.CONFIRMED:
        refusal = Refusal(Reason.BUDGET)
    decision = assessment.decision
    return replace(review, decision=decision, assessment=assessment, refusal=refusal)
