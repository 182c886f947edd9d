"""Turns what a call has found so far into an export."""

import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from flakyfix.config.settings import Settings
from flakyfix.core.knobs import Values, edits_for
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import remark
from flakyfix.core.results import Report, TestResult
from flakyfix.core.shards import Shard
from flakyfix.core.stages import Assessment, Decision, ReachedTest, Tuning
from flakyfix.core.trials import Outcome
from flakyfix.lab.charges import Charge, Charges
from flakyfix.lab.reporter import Reporter
from flakyfix.proof.evidence import seeds_of
from flakyfix.proof.guards import confirmation
from flakyfix.report.remarks import words
from flakyfix.run.workspace import Workspace
from flakyfix.shards.imports import differences, origin_of
from flakyfix.store.exports import (
    Attempt,
    Export,
    Failure,
    Proposal,
    Run,
    Tally,
    TextEdit,
    is_plain,
    setting_name,
)
from flakyfix.tune.suite import SuiteTuning


class Exporter:
    """`save` is given each version of the export."""

    def __init__(
        self,
        workspace: Workspace,
        settings: Settings,
        reporter: Reporter,
        shard: Shard,
        repeat: str,
        save: Callable[[Export], None],
    ) -> None:
        self.origin = origin_of(workspace, settings)
        self._workspace = workspace
        self.reporter = reporter
        self.shard = shard
        self._repeat = repeat
        self._save = save
        self._call = secrets.token_hex(16)
        self._started = time.time()
        self._attempts: dict[Attempt, float] = {}
        self._failures: dict[Failure, None] = {}
        self._proposals: dict[str, tuple[Tuning, Proposal]] = {}  # made once, by test

    def inherit(self, export: Export) -> None:
        """Keep its failures and attempts on record, if it has the same origin."""
        if any(differences(export.origin, self.origin)):
            return
        for started, attempt in export.attempts:
            self._attempts[attempt] = min(started, self._attempts.get(attempt, started))
        self.add_failures(export.failures)

    def add_failures(self, failures: Iterable[Failure]) -> None:
        self._failures.update(dict.fromkeys(failures))

    def of_tuning(self, tuned: SuiteTuning, finished: bool = False) -> Export:
        report = self.reporter.of_tuning(tuned)
        results = {test.id: test for test in report.tests}
        for tuning in tuned.tunings:
            self.add_failures(_failures(tuning))
            for assessment in tuning.assessments:
                self._note_attempts(assessment, tuned.charges)
        proposals = []
        for step, tuning in enumerate(tuned.changed):
            source, proposal = self._proposals.get(tuning.case.id, (None, None))
            if proposal is None or source is not tuning:
                proposal = self._proposal(tuning, step, results, tuned.charges)
                self._proposals[tuning.case.id] = tuning, proposal
            proposals.append(proposal.model_copy(update={"step": step}))
        plain = [test for test in report.tests if is_plain(test) and not test.draft]
        report = replace(report, tests=plain)
        return self.write(report, proposals, tuned.split.name, finished)

    def write(
        self, report: Report, proposals: Sequence[Proposal], split: str, finished: bool
    ) -> Export:
        export = Export(
            schema=1,
            tool="flakyfix",
            call=self._call,
            started=self._started,
            finished=finished,
            shard=self.shard,
            split=split,
            origin=self.origin,
            shown_environment=report.environment,
            repeat=self._repeat,
            cost=report.cost,
            notes=tuple(report.notes),
            tests=tuple(report.tests),
            proposals=tuple(proposals),
            attempts=tuple((time, each) for each, time in self._attempts.items()),
            failures=tuple(self._failures),
        )
        self._save(export)
        return export

    def _note_attempts(self, assessment: Assessment, charges: Charges) -> None:
        has_counted = any(result.finding.count for result in assessment.results)
        if has_counted or _lacks_only_runs(assessment):
            edits = edits_for(_tested_values(assessment))
            for test in assessment.tests:
                if test.random:
                    attempt = _attempt(charges[test.case.id, edits])
                    self._attempts.setdefault(attempt, self._started)

    def _proposal(
        self,
        tuning: Tuning,
        step: int,
        results: dict[str, TestResult],
        charges: Charges,
    ) -> Proposal:
        assessment = tuning.confirmed or tuning.draft
        assert assessment
        tested = edits_for(_tested_values(assessment))
        tallies, described = [], [results[tuning.case.id]]
        if _lacks_only_runs(assessment):
            tallies = [
                self._tally(test, assessment, charges[test.case.id, tested])
                for test in assessment.tests
            ]
            described = self._as_confirmed(tuning, assessment)
        return Proposal(
            edits=tuple(map(TextEdit.of, edits_for(assessment.values))),
            tested_edits=tuple(map(TextEdit.of, tested)),
            step=step,
            tallies=tuple(tallies),
            results=tuple(each for each in described if each.id in results),
        )

    def _as_confirmed(self, tuning: Tuning, assessment: Assessment) -> list[TestResult]:
        done = replace(assessment, decision=Decision.CONFIRMED, cause=None)
        assessments = (*tuning.assessments[:-1], done)
        tuning = replace(tuning, assessments=assessments, draft=None, refusal=None)
        describe = self.reporter.describe
        others = [describe.along_with(test, tuning) for test in done.tests[1:]]
        return [describe.tuning(tuning), *others]

    def _tally(
        self, test: ReachedTest, assessment: Assessment, charge: Charge
    ) -> Tally:
        return Tally(
            case=replace(test.case, numbers=()),  # JSON cannot hold an infinite one
            seeding=charge.trial.seeding,
            limit=charge.trial.limit,
            timing=assessment.timing_of(test.case.id),
            sample_runs=test.sample.runs,
            attempt=_attempt(charge) if test.random else None,
            is_tightest=not charge.pool or charge.pool[0] == test.case,
            runs=tuple(self._stored_runs(charge)) if test.random else (),
        )

    def _stored_runs(self, charge: Charge) -> Iterator[Run]:
        """From the store, since an assessment keeps only some of its runs."""
        runner = self._workspace.runner
        warmth = runner.job_for(charge.trial).warming.warmth
        for index in seeds_of(charge.attempt):
            trial = replace(charge.trial, seed=charge.trial.seed + index)
            outcome = runner.stored_runs.find(trial, warmth)
            if outcome is None:
                break
            if outcome.passed:
                yield run_of(index, outcome)
        # A worker may have met a failure that the confirmation had no time to read.
        if self._workspace.ledger.failing_seeds(charge.trial):
            setting = setting_name(charge.trial.edits)
            self.add_failures([failed_run(setting, charge.trial.case.id)])


def run_of(index: int, outcome: Outcome) -> Run:
    return index, outcome.fingerprint, outcome.drawn, outcome.hidden


def failed_run(setting: str, test: str, error: str = "") -> Failure:
    detail = words(remark("merge.failed-run", error=error)).strip()
    return Failure(
        setting=setting, test=test, reason=Reason.NOT_RELIABLE, detail=detail
    )


def _lacks_only_runs(assessment: Assessment) -> bool:
    """Whether it is confirmed, or would be after more runs of the confirmation."""
    cause = assessment.cause
    only_time = cause is None or cause.finding.reason is Reason.BUDGET
    return only_time and set(assessment.unfinished) <= {confirmation.GUARD.name}


def _tested_values(assessment: Assessment) -> Values:
    values = dict(assessment.values)
    for test in assessment.tests:
        values.update(test.values)
    return values


def _attempt(charge: Charge) -> Attempt:
    case = charge.trial.case
    return Attempt(
        test=case.function if charge.pool else case.id,
        number=charge.attempt,
        setting=setting_name(charge.trial.edits),
    )


def _failures(tuning: Tuning) -> Iterator[Failure]:
    for assessment in tuning.assessments:
        cause = assessment.cause
        if assessment.decision is Decision.REJECTED and cause and cause.finding.reason:
            yield Failure(
                setting=setting_name(edits_for(assessment.values)),
                test=cause.test,
                reason=cause.finding.reason,
                detail=words(cause.finding.remark),
            )
    # The search counts a run that it stopped early as failed. The guards know better.
    assessed = [assessment.values for assessment in tuning.assessments]
    for tried in tuning.search.tried:
        if tried.failures and tried.values and tried.values not in assessed:
            yield failed_run(setting_name(edits_for(tried.values)), tuning.case.id)
