"""Turns what a call has found so far into an export."""

import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from flakyfix.core.knobs import edits_for
from flakyfix.core.reasons import Reason
from flakyfix.core.records import Attempt as Charge
from flakyfix.core.records import Proof, ReachedTest, SuiteTuning, Tuning
from flakyfix.core.remarks import remark
from flakyfix.core.results import Report
from flakyfix.core.shards import Shard
from flakyfix.core.trials import Case, Outcome
from flakyfix.lab.project import Project, ProjectSuite, scan_for
from flakyfix.lab.reporter import Reporter
from flakyfix.proof.bound import seeds_of
from flakyfix.proof.guards import confirmation
from flakyfix.report.remarks import words
from flakyfix.shards.defaults import reliances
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


class Exporter:
    """`save` is given each version of the export."""

    def __init__(
        self,
        project: Project,
        reporter: Reporter,
        shard: Shard,
        repeat: str,
        save: Callable[[Export], None],
    ) -> None:
        self.origin = origin_of(project.workspace, project.settings)
        self._project = project
        self._workspace = project.workspace
        self.reporter = reporter
        self.shard = shard
        self._repeat = repeat
        self._save = save
        self._call = secrets.token_hex(16)
        self._started = time.time()
        self._attempts: dict[Attempt, float] = {}
        self._failures: dict[Failure, None] = {}
        self._proposals: dict[Tuning, Proposal] = {}  # each is made once

    def inherit(self, export: Export) -> None:
        """Keep its failures and attempts on record, if it has the same origin."""
        if any(differences(export.origin, self.origin)):
            return
        for started, attempt in export.attempts:
            self._attempts[attempt] = min(started, self._attempts.get(attempt, started))
        self.add_failures(export.failures)

    def add_failures(self, failures: Iterable[Failure]) -> None:
        self._failures.update(dict.fromkeys(failures))

    def of_tuning(
        self, tuned: SuiteTuning, split: str, finished: bool = False
    ) -> Export:
        report = self.reporter.of_tuning(tuned)
        for tuning in tuned.tunings:
            self.add_failures(_failures(tuning))
            for attempt in map(_attempt, tuning.attempts):
                self._attempts.setdefault(attempt, self._started)
        proposals = []
        for step, tuning in enumerate(tuned.changes):
            if tuning not in self._proposals:
                self._proposals[tuning] = self._proposal(tuning, set(tuned.cases))
            proposals.append(self._proposals[tuning].model_copy(update={"step": step}))
        plain = [test for test in report.tests if is_plain(test) and not test.draft]
        return self._write(replace(report, tests=plain), proposals, split, finished)

    def of_added_runs(
        self, proposals: Sequence[Proposal], split: str, finished: bool
    ) -> Export:
        report = self.reporter.of_results([])
        return self._write(report, proposals, split, finished, only_adds_runs=True)

    @cached_property
    def _suite(self) -> ProjectSuite:
        """Unlike the tuning's own, it counts the tests that this call changes too."""
        return ProjectSuite(self._project, scan_for(self._workspace, set()))

    def _write(
        self,
        report: Report,
        proposals: Sequence[Proposal],
        split: str,
        finished: bool,
        only_adds_runs: bool = False,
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
            only_adds_runs=only_adds_runs,
        )
        self._save(export)
        return export

    def _proposal(self, tuning: Tuning, asked: set[Case]) -> Proposal:
        proof, describe = tuning.proof, self.reporter.describe
        assert proof
        tallies, results = [], [describe.tuning(tuning)]
        if _lacks_only_runs(proof):
            tallies = [self._tally(test, proof) for test in proof.tests]
            # They read as they would once confirmed, and `merge` counts the runs.
            passed = tuple(each for each in proof.results if not each.finding.reason)
            done = replace(tuning, proof=replace(proof, results=passed, unfinished=()))
            others = [t for t in proof.tests if t.case in asked - {tuning.case}]
            results = [
                describe.tuning(done),
                *(describe.along_with(t, done) for t in others),
            ]
        tested = edits_for({**proof.base, **proof.values})
        proposal = Proposal(
            edits=tuple(map(TextEdit.of, edits_for(proof.values))),
            tested_edits=tuple(map(TextEdit.of, tested)),
            step=0,
            tallies=tuple(tallies),
            results=tuple(results),
            ran_alone=not tuning.confirmed,
        )
        if not tallies:  # `merge` cannot confirm it
            return proposal
        surroundings = {
            "files": tuple(self._suite.affected_files(list(proof.values))),
            "reliances": tuple(reliances(proof, self._project.lab, self._suite)),
        }
        return proposal.model_copy(update=surroundings)

    def _tally(self, test: ReachedTest, proof: Proof) -> Tally:
        charge = test.attempt
        count = (None if charge else proof.count_of(test.case.id)) or test.sample
        if charge:
            self._attempts.setdefault(_attempt(charge), self._started)
        return Tally(
            case=replace(test.case, numbers=()),  # JSON cannot hold an infinite one
            seeding=test.baseline.seeding,
            limit=charge.trial.limit if charge else 1.0,
            timing=proof.timing_of(test.case.id),
            sample_runs=count.runs,
            sample_failures=count.failures,
            attempt=_attempt(charge) if charge else None,
            is_tightest=not charge or charge.is_tightest,
            runs=tuple(self._stored_runs(charge)) if charge else (),
        )

    def _stored_runs(self, charge: Charge) -> Iterator[Run]:
        """From the store, since a proof keeps only some of its runs."""
        runner = self._workspace.runner
        warmth = runner.job_for(charge.trial).warming.warmth
        for index in seeds_of(charge.number):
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


def _lacks_only_runs(proof: Proof) -> bool:
    """Whether it is confirmed, or would be after more runs of the confirmation."""
    cause = proof.cause
    only_time = cause is None or cause.finding.reason is Reason.BUDGET
    # A comparison with a test that fails on other seeds anyway cannot be shared out.
    is_counted = all(
        test.attempt or not test.is_random or proof.count_of(test.case.id)
        for test in proof.tests
    )
    return (
        only_time and is_counted and set(proof.unfinished) <= {confirmation.GUARD.name}
    )


def _attempt(charge: Charge) -> Attempt:
    setting = setting_name(charge.trial.edits)
    return Attempt(test=charge.test, number=charge.number, setting=setting)


def _failures(tuning: Tuning) -> Iterator[Failure]:
    """The settings that it rejected, but for one that it went on to propose."""
    for values, cause in tuning.rejections:
        is_proposed = tuning.proof is not None and tuning.proof.values == values
        if cause.finding.reason and not is_proposed:
            yield Failure(
                setting=setting_name(edits_for(values)),
                test=cause.test,
                reason=cause.finding.reason,
                detail=words(cause.finding.remark),
            )
