"""`verify`: holds anyone's change to parts 1 to 3 of the promise.

The snapshot holds the changed code. "The original" is that with the test code put back as it was.
"""

from dataclasses import dataclass, replace
from functools import partial

from flakyfix.core.edits import Edit
from flakyfix.core.errors import BudgetSpent, Refusal, UserError
from flakyfix.core.knobs import Knob, Number, Values, edits_for
from flakyfix.core.results import Change, Guard, Report, TestResult
from flakyfix.core.trials import Case
from flakyfix.evidence.judge import Defendant, Judge
from flakyfix.git import patches
from flakyfix.git.checkout import changed_lines
from flakyfix.pipeline import describing
from flakyfix.pipeline.catalogue import Catalogue
from flakyfix.pipeline.lab import EditsOf, Lab
from flakyfix.pipeline.measuring import require_runnable
from flakyfix.pipeline.revision import Revision
from flakyfix.report.reasons import REASONS
from flakyfix.run.worker import UNCOLLECTED
from flakyfix.scan import test_code


def verify(lab: Lab, revision: Revision, knobs_only: bool) -> Report:
    is_test = test_code(
        [*lab.workspace.snapshot.sources, *revision.before], lab.settings
    )
    paths = [path for path in revision.differing() if path in is_test]
    if not paths:
        return replace(
            describing.report(lab, []),
            command="verify",
            notes=["The change touches no test code."],
        )
    before, after = (
        {path: side[path] or b"" for path in paths}
        for side in (revision.before, revision.after)
    )
    lab.progress.stage("finding the tests that the change reaches")
    old, new, catalogue = (
        lab.scan(paths, replaced=before),
        lab.scan(paths),
        Catalogue(lab),
    )
    if broken := next((error for error in new.errors if error.path in paths), None):
        raise UserError(
            broken.slug, f"{broken.path}:{broken.line or 1}: {broken.message}"
        )
    edited = revision.edited_knobs(old.knobs, new.knobs)
    if knobs_only:
        edited = {knob: value for knob, value in edited.items() if value is not None}

    # A line counts as changed here only if more than a knob's digits did.
    old_text = {path: _blanked(before[path], path, old.knobs) for path in paths}
    new_text = {path: _blanked(after[path], path, new.knobs) for path in paths}
    were, others = [], set[str]()
    if not knobs_only:
        were = old.tests_touching(
            {path: changed_lines(new_text[path], old_text[path]) for path in paths}
        )
        others = {
            *were,
            *new.tests_touching(
                {path: changed_lines(old_text[path], new_text[path]) for path in paths}
            ),
        }
    others = {
        test
        for test in others
        if test.partition("::")[0] in lab.workspace.snapshot.digests
    }
    tests = others | {test for knob in edited for test in knob.tests}
    cases = [
        case
        for case in catalogue.cases_of(tests)
        if catalogue.static_id(case, others)
        or any(catalogue.reaches(knob, case) for knob in edited)
    ]
    reverts = tuple(
        Edit(path, 0, after[path], before[path])
        for path in paths
        if revision.after[path] is not None
    )
    review = _Review(lab, catalogue, new.knobs, edited, reverts)
    results = [result for case in cases if (result := review.of(case))]
    present = {catalogue.static_id(case, tests) for case in cases}
    remaining = set(
        new.tests_touching(
            {path: set(range(after[path].count(b"\n") + 2)) for path in paths}
        )
    )
    for test in sorted({*were, *tests} - present):
        if problem := catalogue.problem([test]):
            results.append(
                _unconfirmed(
                    TestResult(test, "unconfirmed"), Refusal("skipped", problem)
                )
            )
        elif test not in remaining and test.partition("::")[0] in paths:
            gone = Guard("assertions", 3, test, False, "The test is gone.")
            results.append(
                _rejected(
                    TestResult(test, "rejected", guards=[gone]),
                    Refusal("assertion-lost", gone.detail),
                )
            )
    diff = patches.diff(before, after).decode(errors="replace")
    return replace(describing.report(lab, results), command="verify", diff=diff)


def _blanked(source: bytes, path: str, knobs: list[Knob]) -> bytes:
    for knob in sorted(
        (knob for knob in knobs if knob.path == path), key=lambda knob: -knob.offset
    ):
        source = (
            source[: knob.offset]
            + b"\n" * knob.text.count("\n")
            + source[knob.offset + len(knob.text) :]
        )
    return source


def _rejected(result: TestResult, refusal: Refusal) -> TestResult:
    return replace(
        describing.refused(result, refusal),
        verdict="rejected",
        message=REASONS[refusal.reason].sentence,
    )


def _unconfirmed(result: TestResult, refusal: Refusal) -> TestResult:
    return replace(describing.refused(result, refusal), verdict="unconfirmed")


@dataclass
class _Review:
    lab: Lab
    catalogue: Catalogue
    knobs: list[Knob]
    edited: dict[Knob, Number | None]
    reverts: tuple[Edit, ...]

    def of(self, case: Case) -> TestResult | None:
        self._result = TestResult(case.id, "accepted")
        self._test: Defendant | None = None
        judge = self.lab.judge(reviewing=True)
        with self.lab.working_on(case.id, self.lab.budget_left()):
            try:
                if not self._judge(case, judge):
                    return None
                return replace(self._described(case, judge), verdict="accepted")
            except BudgetSpent:
                return _unconfirmed(self._described(case, judge), Refusal("budget"))
            except Refusal as refusal:
                conclude = (
                    _unconfirmed
                    if refusal.reason in ("skipped", "timed-out")
                    else _rejected
                )
                return conclude(self._described(case, judge), refusal)

    def _judge(self, case: Case, judge: Judge) -> bool:
        """False for a test that never runs, before or after."""
        reaching = [knob for knob in self.knobs if self.catalogue.reaches(knob, case)]
        # The guards take a knob's `value` for the old one.
        as_before = {
            replace(knob, value=self.edited.get(knob) or knob.value): knob
            for knob in reaching
        }
        values = {
            stand_in: knob.value
            for stand_in, knob in as_before.items()
            if knob in self.edited
        }
        edits_of: EditsOf = partial(_edits, as_before, self.reverts)
        baseline = self.lab.baseline(case, edits_of)
        notes = []
        if baseline.runs[0].status == "skipped" and case.dormant:
            return False
        if (
            baseline.runs[0].error.startswith(UNCOLLECTED)
            or baseline.runs[0].status == "skipped"
        ):
            notes.append(
                "The test did not run before the change, so there is nothing to compare its strength with."
            )
            edits_of = partial(_edits, as_before, ())
            self.lab.runner.warmings.pop(case.function, None)
            baseline = self.lab.baseline(case, edits_of)
        described = describing.of_baseline(self.lab, case, baseline)
        self._result = replace(described, notes=described.notes + notes)
        require_runnable(baseline, may_fail=True)
        self._test = self.lab.defendant(case, values, list(as_before), edits_of)
        judge.hear([self._test], must_save=False)
        return True

    def _described(self, case: Case, judge: Judge) -> TestResult:
        result, test = self._result, self._test
        if test and test.runs:
            result = replace(
                describing.with_evidence(result, test),
                confirmations=[test.confirmation] if test.confirmation else [],
                replays=describing.replays(self.lab, case, "confirm", test.failing),
            )
        edits = [
            (knob, old)
            for knob, old in self.edited.items()
            if self.catalogue.reaches(knob, case)
        ]
        changes = [
            Change(knob.path, knob.line, knob.name, old, knob.value, knob.kind)
            for knob, old in edits
        ]
        return replace(result, guards=judge.guards, changes=changes)


def _edits(
    real: dict[Knob, Knob], reverts: tuple[Edit, ...], values: Values | None
) -> tuple[Edit, ...]:
    return (
        reverts
        if values is None
        else edits_for({real[knob]: value for knob, value in values.items()})
    )
