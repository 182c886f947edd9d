"""`replay`: makes a witness's two runs again, and says how they differ."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from flakyfix.core.errors import UserError
from flakyfix.core.file_runs import newly_failing
from flakyfix.core.remarks import remark
from flakyfix.core.requests import Witness
from flakyfix.core.trials import FilesOutcome, Outcome, Trial
from flakyfix.git import patches
from flakyfix.lab.project import Project
from flakyfix.proof.guards.as_committed import name_loss, steps
from flakyfix.proof.guards.bounds import loosened, looser_bounds
from flakyfix.report.remarks import words
from flakyfix.run.files import run_files
from flakyfix.store import witnesses

_LOST_STEPS_SHOWN = 5


@dataclass(frozen=True)
class Replayed:
    """This record is the command's JSON."""

    test: str
    claim: str
    diff: str  # of the change, and of the faults that both runs have
    original: str  # how each run ended
    changed: str
    differences: list[str]


def replay(project: Project, name: str) -> Replayed:
    runner, snapshot = project.workspace.runner, project.workspace.snapshot
    kept = witnesses.find(runner.store, name)
    if kept.source != snapshot.key(()):
        raise UserError(
            "source-changed",
            "The project's files have changed since this witness was found.",
            "Repeat the command that printed it. If that verified a patch, apply it.",
        )
    changed = kept.witness.changed
    # For `verify` the source holds the change, and the original's edits undo it.
    before = snapshot.edited(kept.witness.original.edits)
    after = snapshot.edited((*changed.edits, *changed.faults))
    as_is = {path: snapshot.read(path) for path in (*before, *after)}
    diff = patches.diff(as_is | before, as_is | after)
    run = _whole_files if kept.witness.files else _one_test
    ends = run(project, kept.witness)
    return Replayed(changed.case.id, kept.claim, diff.decode(errors="replace"), *ends)


def _one_test(project: Project, witness: Witness) -> tuple[str, str, list[str]]:
    trials = (witness.original, witness.changed)
    tickets = [project.workspace.runner.submit([each], anew=True) for each in trials]
    before, after = (ticket.result()[0] for ticket in tickets)
    ends = [f"{run.status}\n{run.error}".strip() for run in (before, after)]
    return ends[0], ends[1], list(_differences(before, after))


def _differences(before: Outcome, after: Outcome) -> Iterator[str]:
    if not (before.passed and after.passed):
        return
    for name in before.reached.keys() - after.reached.keys():
        yield words(remark("assertions.lost", assertion=before.reached[name]))
    lost = sorted(steps(before) - steps(after))
    said = dict.fromkeys(words(name_loss([step], after)) for step in lost)
    yield from sorted(said, key=lambda text: "branch" in text)[:_LOST_STEPS_SHOWN]
    for warning in set(after.warnings).difference(before.warnings):
        yield words(remark("warnings.new", warning=warning))
    yield from (words(loosened(*pair)) for pair in looser_bounds(before, after))


def _whole_files(project: Project, witness: Witness) -> tuple[str, str, list[str]]:
    def run(trial: Trial) -> FilesOutcome:
        runner, limit = project.workspace.runner, 2 * project.settings.budget
        # A repetition that was never made before is not answered from the store.
        return run_files(runner, witness.files, trial.edits, limit, time.time_ns())

    def tally(outcome: FilesOutcome) -> str:
        counts = Counter(outcome.statuses.values())
        return ", ".join(f"{count} {status}" for status, count in counts.items())

    before, after = run(witness.original), run(witness.changed)
    worse = [
        words(remark("files.broken", test=test, error=after.errors.get(test, "")))
        for test in newly_failing(before, after)
    ]
    return tally(before), tally(after), worse
