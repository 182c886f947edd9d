"""`tune --import`: makes this shard's slice of the runs that confirmations lack.

The imports hand every shard the same candidate, attempt and seeds, so no search or
guard is repeated, and timing noise cannot make the shards differ.
"""

import time
from collections.abc import Generator, Sequence
from contextlib import closing, suppress

from flakyfix.config.settings import Settings
from flakyfix.core.budget import Budget
from flakyfix.core.errors import BudgetSpent
from flakyfix.core.subject import Request
from flakyfix.core.trials import Outcome
from flakyfix.lab.catalogue import Target
from flakyfix.lab.project import WorkerRuns, spending
from flakyfix.lab.subjects import Subjects
from flakyfix.report.progress import Progress
from flakyfix.run.workspace import Workspace
from flakyfix.shards.counts import Counts
from flakyfix.shards.export import Exporter, failed_run, run_of
from flakyfix.store.exports import Export, Proposal, Run, Tally
from flakyfix.store.identity import digest
from flakyfix.tune.suite import budget_for_one

_SAVE_SECONDS = 30  # the most work that a kill can lose


def run_slices(
    workspace: Workspace,
    settings: Settings,
    imports: Sequence[Export],
    targets: Sequence[Target],
    exporter: Exporter,
    total: Budget,
    progress: Progress,
) -> Export:
    """The export holds the unfinished changes, with the runs of this call added."""
    for export in imports:
        exporter.inherit(export)
    counts = Counts(imports)
    proposals = _unfinished(imports, counts, targets)
    split = digest(
        sorted({e.call for e in imports}), sorted(p.setting for p in proposals)
    )
    slices = _Slices(workspace, settings, exporter, proposals, split, progress)
    for number, proposal in enumerate(proposals, 1):
        slices.save()
        if not total.left:
            break
        budget = budget_for_one(settings, total)
        progress.start(proposal.test, budget, number, len(proposals))
        with spending(workspace.runner, budget), suppress(BudgetSpent):
            slices.run(proposal, counts)
        if budget.was_interrupted:
            total.interrupt()
    return slices.save(finished=not total.was_interrupted)


def _unfinished(
    imports: Sequence[Export], counts: Counts, targets: Sequence[Target]
) -> list[Proposal]:
    """For each test, the change that is nearest to its proof. The best go first."""

    def lacking(proposal: Proposal) -> int:
        return sum(each.lacking for each in counts.standings(proposal))

    def is_wanted(proposal: Proposal) -> bool:
        cases = [tally.case for tally in proposal.tallies]
        return any(t.holds(case) for t in targets or [Target(".")] for case in cases)

    def saving_per_cost(proposal: Proposal) -> float:
        timings = [tally.timing for tally in proposal.tallies if tally.timing]
        cost = lacking(proposal) * max((each.after for each in timings), default=0)
        return sum(each.saving for each in timings) / cost if cost else 0

    proposals = [p for export in imports for p in export.proposals if is_wanted(p)]
    proposals = [p for p in proposals if counts.failure_of(p) is None]
    proposals.sort(key=lambda each: (lacking(each), each.setting), reverse=True)
    nearest = {proposal.test: proposal for proposal in proposals}.values()
    return sorted(filter(lacking, nearest), key=saving_per_cost, reverse=True)


class _Slices:
    def __init__(
        self,
        workspace: Workspace,
        settings: Settings,
        exporter: Exporter,
        proposals: Sequence[Proposal],
        split: str,
        progress: Progress,
    ) -> None:
        self._workspace = workspace
        self._settings = settings
        self._exporter = exporter
        self._proposals = proposals
        self._split = split
        self._progress = progress
        self._made: dict[tuple[str, str], list[Run]] = {}  # by setting and test
        self._saved_at = 0.0

    def run(self, proposal: Proposal, counts: Counts) -> None:
        """It stops at the first failure."""
        shard, setting = self._exporter.shard, proposal.tested_setting
        for standing in counts.standings(proposal):
            test = standing.tally.case.id
            indices = counts.seeds_to_run(standing)[shard.index - 1 :: shard.count]
            if not indices:
                continue
            self._progress.guard("confirmation", test)
            made = self._made.setdefault((setting, test), [])
            with closing(self._outcomes(proposal, standing.tally, indices)) as outcomes:
                for index, outcome in zip(indices, outcomes, strict=False):
                    if not outcome.passed:
                        failure = failed_run(setting, test, outcome.error)
                        self._exporter.add_failures([failure])
                        return
                    made.append(run_of(index, outcome))
                    self._progress.count(len(made), len(indices))
                    if time.monotonic() - self._saved_at > _SAVE_SECONDS:
                        self.save()

    def save(self, finished: bool = False) -> Export:
        self._saved_at = time.monotonic()
        for proposal in self._proposals:
            self._note_stored_failures(proposal)
        proposals = list(map(self._with_own_runs, self._proposals))
        report = self._exporter.reporter.of_results([])
        return self._exporter.write(report, proposals, self._split, finished)

    def _subjects(self, proposal: Proposal) -> Subjects:
        """The change takes the place of the original, which is never run."""
        workspace, settings = self._workspace, self._settings
        edits = tuple(each.edit for each in proposal.tested_edits)
        runs = WorkerRuns(workspace.runner, settings.fork)
        return Subjects(runs, workspace.ledger, settings, edits)

    def _outcomes(
        self, proposal: Proposal, tally: Tally, indices: Sequence[int]
    ) -> Generator[Outcome, None, None]:
        subjects, runner = self._subjects(proposal), self._workspace.runner
        if tally.case.function not in runner.warmings:
            request = Request(None, "baseline", 0, limit=tally.limit)
            trial = subjects.trial(tally.case, tally.seeding, request)
            runs = WorkerRuns(runner, self._settings.fork)
            runs.first_run(trial)
            if tally.case.function in runner.warmings:
                runs.check_warm_start(trial)
        requests = (Request(None, "confirm", at, limit=tally.limit) for at in indices)
        return subjects.subject(tally.case, tally.seeding).stream(requests)

    def _note_stored_failures(self, proposal: Proposal) -> None:
        """Those of earlier calls, and of runs that there was no time to read."""
        subjects = self._subjects(proposal)
        for tally in proposal.tallies:
            trial = subjects.trial(
                tally.case, tally.seeding, Request(None, "confirm", 0)
            )
            if self._workspace.ledger.failing_seeds(trial):
                failure = failed_run(proposal.tested_setting, tally.case.id)
                self._exporter.add_failures([failure])

    def _with_own_runs(self, proposal: Proposal) -> Proposal:
        tallies = []
        for tally in proposal.tallies:
            made = self._made.get((proposal.tested_setting, tally.case.id), [])
            tallies.append(tally.model_copy(update={"runs": (*tally.runs, *made)}))
        return proposal.model_copy(update={"tallies": tuple(tallies)})
