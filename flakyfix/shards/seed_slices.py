"""`tune --import`: makes this shard's slice of the runs that confirmations lack.

The imports hand every shard the same candidate, attempt and seeds, so no search or
guard is repeated, and timing noise cannot make the shards differ.
"""

import time
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import replace

from flakyfix.core.budget import Budget
from flakyfix.core.errors import BudgetSpent
from flakyfix.core.requests import Request
from flakyfix.core.requests import Run as Result
from flakyfix.lab.catalogue import Target
from flakyfix.lab.lab import Lab
from flakyfix.lab.project import Project
from flakyfix.shards.counts import Counts
from flakyfix.shards.export import Exporter, failed_run, run_of
from flakyfix.store.exports import Export, Proposal, Run, Tally
from flakyfix.store.identity import digest

_SAVE_SECONDS = 30  # the most work that a kill can lose


def run_slices(
    project: Project,
    imports: Sequence[Export],
    targets: Sequence[Target],
    exporter: Exporter,
    total: Budget,
) -> Export:
    """The export holds the unfinished changes, with the runs of this call added."""
    for export in imports:
        exporter.inherit(export)
    counts = Counts(imports)
    proposals = _unfinished(imports, counts, targets)
    split = digest(
        sorted({e.call for e in imports}), sorted(p.setting for p in proposals)
    )
    slices = _Slices(project, exporter, proposals, split)
    for number, proposal in enumerate(proposals, 1):
        slices.save()
        if not total.left:
            break
        budget = total.part(project.settings.budget)
        project.progress.start(proposal.test, budget, number, len(proposals))
        with (
            project.interruptible(total),
            project.spending(budget),
            suppress(BudgetSpent),
        ):
            slices.run(proposal, counts)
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
        project: Project,
        exporter: Exporter,
        proposals: Sequence[Proposal],
        split: str,
    ) -> None:
        self._project = project
        self._progress = project.progress
        self._exporter = exporter
        self._proposals = proposals
        self._split = split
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
            self._progress.guard("confirmation")
            made = self._made.setdefault((setting, test), [])
            with closing(self._outcomes(proposal, standing.tally, indices)) as outcomes:
                for index, (_, _, outcome) in zip(indices, outcomes, strict=False):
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
        return self._exporter.of_added_runs(proposals, self._split, finished)

    def _lab(self, proposal: Proposal) -> Lab:
        """The change takes the place of the original, which is never run."""
        return self._project.lab_with(
            tuple(each.edit for each in proposal.tested_edits)
        )

    def _outcomes(
        self, proposal: Proposal, tally: Tally, indices: Sequence[int]
    ) -> Generator[Result, None, None]:
        lab, case = self._lab(proposal), tally.case
        first = lab.trial(case, replace(_request(tally, 0), stage="baseline"))
        if lab.runs.first_runs([first])[0].passed:
            lab.runs.check_warm_starts([first], tally.limit)
        return lab.stream(([case], _request(tally, index)) for index in indices)

    def _note_stored_failures(self, proposal: Proposal) -> None:
        """Those of earlier calls, and of runs that there was no time to read."""
        lab = self._lab(proposal)
        for tally in proposal.tallies:
            trial = lab.trial(tally.case, _request(tally, 0))
            if tally.attempt and lab.ledger.failing_seeds(trial):
                failure = failed_run(proposal.tested_setting, tally.case.id)
                self._exporter.add_failures([failure])

    def _with_own_runs(self, proposal: Proposal) -> Proposal:
        tallies = []
        for tally in proposal.tallies:
            made = self._made.get((proposal.tested_setting, tally.case.id), [])
            tallies.append(tally.model_copy(update={"runs": (*tally.runs, *made)}))
        return proposal.model_copy(update={"tallies": tuple(tallies)})


def _request(tally: Tally, index: int) -> Request:
    return Request(None, "confirm", index, limit=tally.limit, seeding=tally.seeding)
