"""`tune`: takes the chosen tests into one patch, and their drafts into another."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from flakyfix.core.budget import Budget
from flakyfix.core.errors import UnintendedEdit
from flakyfix.core.knobs import Values
from flakyfix.core.reasons import Reason
from flakyfix.core.records import SuiteTuning, Tuning, joined
from flakyfix.core.remarks import Refusal, remark
from flakyfix.lab.project import Project, ProjectSuite, diff_of
from flakyfix.tune.schedule import Schedule
from flakyfix.tune.selection import Choice
from flakyfix.tune.units import units_of


def tune(
    project: Project,
    choice: Choice,
    total: Budget,
    on_result: Callable[[SuiteTuning], object] | None = None,
) -> SuiteTuning:
    """`on_result` is given the results so far, at the start and after each turn."""
    lab, suite = project.lab, ProjectSuite(project, choice.scan)
    units = units_of(choice.knobs, choice.stakes)
    errors, seconds = choice.scan.errors, dict(choice.seconds)
    schedule = Schedule(units, seconds, lab, suite, total, project.progress, errors)

    def check(values: Values) -> object:
        return diff_of(project.workspace.snapshot, values)

    def so_far() -> SuiteTuning:
        tunings = list(with_checked_edits(schedule.tunings, check))
        return SuiteTuning(
            list(choice.knobs), tunings, _changes(tunings), seconds, choice.notes
        )

    def report() -> None:
        if on_result:
            on_result(so_far())

    report()
    with project.interruptible(total):
        schedule.run(report)
    return so_far()


def with_checked_edits(
    tunings: Sequence[Tuning], check: Callable[[Values], object]
) -> Iterator[Tuning]:
    """A wrong edit costs its own result, and not the others' patch."""
    kept: list[Tuning] = []
    for tuning in tunings:
        if tuning.proof:
            alike = [
                t.proof for t in kept if bool(t.confirmed) == bool(tuning.confirmed)
            ]
            try:
                check(joined([*alike, tuning.proof]))
                kept.append(tuning)
            except UnintendedEdit as error:
                refusal = Refusal(
                    Reason.BAD_EDIT, remark("plain.text", text=str(error))
                )
                tuning = replace(tuning, refusal=refusal, proof=None, rejections=())
        yield tuning


def _changes(tunings: Sequence[Tuning]) -> list[Tuning]:
    """The confirmed ones, and for each test that has none the draft that saves most."""
    changes = [tuning for tuning in tunings if tuning.confirmed]
    taken = {test.case for t in changes if t.proof for test in t.proof.tests}
    for tuning in sorted(tunings, key=lambda each: -sum(each.savings.values())):
        free = tuple(case for case in tuning.cases if case not in taken)
        if tuning.draft and free:
            changes.append(replace(tuning, cases=free))
            taken.update(free)
    return changes
