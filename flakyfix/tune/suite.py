"""`tune`: takes several tests into one patch, and their drafts into another."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from flakyfix.config.settings import Settings
from flakyfix.core.budget import Budget
from flakyfix.core.errors import UnintendedEdit
from flakyfix.core.knobs import Values, edits_for
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Refusal, Remark, remark
from flakyfix.core.shards import WHOLE, Shard
from flakyfix.core.stages import Tuning
from flakyfix.core.trials import Case
from flakyfix.git import patches
from flakyfix.lab.charges import ChargedSubjects, Charges
from flakyfix.lab.project import ProjectSuite, WorkerRuns, catalogue_of, spending
from flakyfix.report.progress import Progress
from flakyfix.run.snapshot import Snapshot
from flakyfix.run.workspace import Workspace
from flakyfix.scan import verify_edits
from flakyfix.shards.split import Split, choose_share
from flakyfix.tune.schedule import Done, Schedule
from flakyfix.tune.selection import Selection, usable_knobs
from flakyfix.tune.tuning import Task, Tuner


@dataclass(frozen=True)
class SuiteTuning:
    # A test that another's change has confirmed has a tuning with nothing in it.
    tunings: tuple[Tuning, ...]
    # Those with a confirmed change, and then those with a draft, in the order found.
    changed: tuple[Tuning, ...]
    accepted: Values
    drafted: Values
    notes: tuple[Remark, ...]
    was_interrupted: bool
    split: Split
    charges: Charges


def tune(
    workspace: Workspace,
    settings: Settings,
    selection: Selection,
    total: Budget,
    progress: Progress,
    shard: Shard = WHOLE,
    on_turn: Callable[[SuiteTuning], object] | None = None,
) -> SuiteTuning:
    """`on_turn` is given the results so far, before each test is worked on."""
    catalogue = catalogue_of(workspace, progress)
    choice, split = choose_share(
        workspace, settings, catalogue, selection, shard, progress
    )
    suite = ProjectSuite(workspace, settings, catalogue, choice.scan)
    runs = WorkerRuns(workspace.runner, settings.fork)
    subjects = ChargedSubjects(runs, workspace.ledger, settings)

    def tune_one(case: Case, budget: Budget, done: Done) -> Tuning:
        knobs = choice.knobs[case]
        usable = usable_knobs(case, knobs, choice.scan.errors, done.decided)
        if usable.refusal:
            seconds = choice.seconds.get(case.id)
            tuning = Tuning(case, refusal=usable.refusal, known_seconds=seconds)
        else:
            task = Task(case, usable.knobs, dict(done.accepted))
            tuner = Tuner(task, subjects, runs, suite, settings, budget, progress)
            with spending(workspace.runner, budget):
                tuning = tuner.run()
            tuning = with_checked_edits(tuning, done, workspace.snapshot)
        return replace(tuning, notes=(*usable.notes, *tuning.notes))

    schedule = Schedule(choice.knobs, choice.seconds, settings.budget, total, progress)

    def so_far() -> SuiteTuning:
        done = schedule.done
        return SuiteTuning(
            schedule.tunings(),
            (*done.changes, *done.drafts),
            done.accepted,
            done.drafted,
            choice.notes,
            total.was_interrupted,
            split,
            subjects.charges,
        )

    def take_turn(case: Case, budget: Budget, done: Done) -> Tuning:
        if on_turn:
            on_turn(so_far())
        return tune_one(case, budget, done)

    schedule.run(take_turn)
    return so_far()


def with_checked_edits(tuning: Tuning, done: Done, snapshot: Snapshot) -> Tuning:
    """A wrong edit costs its own test's result, and not the others' patch."""
    standing = tuning.confirmed or tuning.draft
    if standing is None:
        return tuning
    others = done.accepted if tuning.confirmed else done.drafted
    try:
        diff_of(snapshot, {**others, **standing.values})
    except UnintendedEdit as error:
        refusal = Refusal(Reason.BAD_EDIT, remark("plain.text", text=str(error)))
        return replace(tuning, refusal=refusal, assessments=(), draft=None)
    return tuning


def budget_for_one(settings: Settings, total: Budget) -> Budget:
    return Budget(min(settings.budget, total.left))


def total_budget(settings: Settings) -> Budget:
    return Budget(settings.total_budget or math.inf)


def diff_of(snapshot: Snapshot, values: Values) -> bytes:
    """The patch for `values`, once libcst has seen that it changes nothing else."""
    edits = edits_for(values)
    before = {edit.path: snapshot.read(edit.path) for edit in edits}
    if not before:
        return b""
    plain = {
        knob: value
        for knob, value in values.items()
        if not any(site.is_structural for site in knob.sites)
    }
    for path, source in before.items():
        verify_edits(source, [edit for edit in edits_for(plain) if edit.path == path])
    return patches.diff(before, snapshot.edited(edits), modes_from=snapshot.folder)
