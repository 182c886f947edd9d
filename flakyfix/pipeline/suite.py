"""`tune`: takes several tests into one patch, and their drafts into another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from flakyfix.config.settings import Settings
from flakyfix.core.budget import Budget
from flakyfix.core.knobs import Knob, Number, Values, edits_for
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Refusal, Remark, remark
from flakyfix.core.stages import Tuning
from flakyfix.core.trials import Case
from flakyfix.git import patches
from flakyfix.pipeline.adapters import ProjectSuite, WorkerRuns, catalogue_of, spending
from flakyfix.pipeline.choosing import Selection, choose, usable_knobs
from flakyfix.pipeline.subjects import FIRST_RUN_SHARE_OF_BUDGET, Subjects
from flakyfix.pipeline.tuning import Task, Tuner
from flakyfix.report.progress import Progress
from flakyfix.run.snapshot import Snapshot
from flakyfix.run.workspace import Workspace
from flakyfix.scan import verify_edits

# These say nothing of another case with the same knobs.
_PARTICULAR = {
    Reason.ALREADY_FAST,
    Reason.ALREADY_RELIABLE,
    Reason.NO_EFFECT,
    Reason.NO_KNOBS,
    Reason.NOT_WORTH_IT,
    Reason.REPEATED_NUMBER,
}


@dataclass(frozen=True)
class SuiteTuning:
    # A test that another's change has confirmed has a tuning with nothing in it.
    tunings: tuple[Tuning, ...]
    accepted: Values
    drafted: Values
    notes: tuple[Remark, ...]
    was_interrupted: bool


def tune(
    workspace: Workspace,
    settings: Settings,
    selection: Selection,
    total: Budget,
    progress: Progress,
) -> SuiteTuning:
    catalogue = catalogue_of(workspace, progress)
    choice = choose(workspace, settings, catalogue, selection, progress)
    suite = ProjectSuite(workspace, settings, catalogue, choice.scan)
    runs = WorkerRuns(workspace.runner, settings.fork)
    subjects = Subjects(runs, workspace.ledger, settings)
    done = _Done()
    for number, (case, knobs) in enumerate(choice.knobs.items(), 1):
        seconds = choice.seconds.get(case.id)
        budget = budget_for_one(settings, total)
        usable = usable_knobs(case, knobs, choice.scan.errors, done.decided)
        refusal = usable.refusal or done.refusal_for(case, knobs)
        refusal = refusal or _unaffordable(seconds, budget, total)
        if case.id in done.confirmed:
            tuning = Tuning(case)
        elif refusal:
            tuning = Tuning(case, refusal=refusal, known_seconds=seconds)
        else:
            progress.start(case.id, budget, number, len(choice.knobs))
            task = Task(case, usable.knobs, dict(done.accepted))
            tuner = Tuner(task, subjects, runs, suite, settings, budget, progress)
            with spending(workspace.runner, budget):
                tuning = tuner.run()
            done.learn_from(tuning, knobs)
        done.tunings.append(replace(tuning, notes=(*usable.notes, *tuning.notes)))
        if budget.was_interrupted:
            total.interrupt()
    return SuiteTuning(
        tuple(done.tunings),
        done.accepted,
        done.drafted,
        choice.notes,
        total.was_interrupted,
    )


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


def _unaffordable(
    seconds: float | None, budget: Budget, total: Budget
) -> Refusal | None:
    if total.was_interrupted:
        return Refusal(Reason.BUDGET, remark("budget.not-started"))
    if not total.left:
        return Refusal(Reason.BUDGET, remark("budget.total-spent"))
    if seconds is not None and seconds > FIRST_RUN_SHARE_OF_BUDGET * budget.seconds:
        detail = remark("budget.too-slow", seconds=seconds, budget=budget.seconds)
        return Refusal(Reason.BUDGET, detail)
    return None


class _Done:
    """What the earlier tests of a call have settled for the later ones."""

    def __init__(self) -> None:
        self.tunings: list[Tuning] = []
        self.accepted: dict[Knob, Number] = {}
        self.drafted: dict[Knob, Number] = {}
        self.confirmed: set[str] = set()  # ids
        self._drafts: dict[tuple[str, int], Tuning] = {}  # by the places of their knobs
        self._dead_ends: dict[tuple[str, frozenset[Knob]], Tuning] = {}

    @property
    def decided(self) -> Values:
        return {**self.accepted, **self.drafted}

    def learn_from(self, tuning: Tuning, knobs: Sequence[Knob]) -> None:
        if tuning.confirmed:
            self.accepted.update(tuning.confirmed.values)
            self.confirmed.update(test.case.id for test in tuning.confirmed.tests)
        if tuning.draft:
            self.drafted.update(tuning.draft.values)
            self._drafts.update({knob.place: tuning for knob in tuning.draft.values})
        if tuning.refusal and tuning.refusal.reason not in _PARTICULAR:
            self._dead_ends[tuning.case.function, frozenset(knobs)] = tuning

    def refusal_for(self, case: Case, knobs: Sequence[Knob]) -> Refusal | None:
        """For a test whose knobs have been tried already, or are in a draft."""
        drafts = [self._drafts[k.place] for k in knobs if k.place in self._drafts]
        earlier = self._dead_ends.get((case.function, frozenset(knobs)))
        if drafts:
            earlier = drafts[0]
        if earlier is None or earlier.refusal is None:
            return None
        see = remark("tune.see", test=earlier.case.id)
        if earlier.draft or earlier.refusal.reason is Reason.BUDGET:
            return Refusal(earlier.refusal.reason, see)
        return Refusal(Reason.SHARED_KNOB, see)
