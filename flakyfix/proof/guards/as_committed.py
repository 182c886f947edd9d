"""On its own seeds, a changed test passes, and does all that the original does.

It runs the same assertions, takes the same branches, and raises no new warning.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from flakyfix.core.findings import lacks_evidence, passes
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Remark, remark
from flakyfix.core.trials import Case, Outcome
from flakyfix.lab.lab import later
from flakyfix.proof.change import Change, Findings, Guard
from flakyfix.proof.guards.defaults import skipped_fills

Step = tuple[str, int, int]  # path, from line, to line; line 0 is outside the function
_Mark = TypeVar("_Mark")

# An unseeded test does something else on each run. It has lost what the original does
# on every one of these seeds, and the change on under half of those. Slow tests get as
# many of the seeds as fit in these seconds.
_ORIGINAL_SEEDS = 5
_CHANGED_SEEDS = 7
_FEWEST_CHANGED_SEEDS = 2
_SECONDS_FOR_SEEDS = 3.0


def _passes(change: Change) -> Findings:
    for case, run in change.committed.items():
        baseline = change.baseline(case)
        if run.passed:
            yield case, passes(remark("own-seed.passed"))
        # Someone else's change may fail by chance, and still meet the bound.
        elif change.purpose != "review" or not baseline.look.drawn:
            seeded = baseline.seeds_itself
            reason = Reason.OWN_SEED_FAILS if seeded else Reason.NOT_RELIABLE
            detail = remark("own-seed.failed", error=run.error)
            yield case, change.refusal(reason, detail, case, change.as_committed())


def _assertions(change: Change) -> Findings:
    for case in change.cases:
        baseline = change.baseline(case)
        if not baseline.seeding.instrumented:
            detail = remark("assertions.unreadable")
            yield case, lacks_evidence(Reason.UNREAD_ASSERTION, detail)
            continue
        reached = baseline.look.reached
        lost = _lost(change, case, reached, lambda run: run.reached)
        if lost:
            detail = remark("assertions.lost", assertion=reached[lost[0]])
            request = change.as_committed()
            yield case, change.refusal(Reason.ASSERTION_LOST, detail, case, request)
        else:
            key = "assertions.kept" if reached else "assertions.none"
            yield case, passes(remark(key, count=len(reached)))


def _branches(change: Change) -> Findings:
    for case, run in change.committed.items():
        obstacle = _why_unseen(change, case)
        if obstacle:
            yield case, lacks_evidence(Reason.BRANCHES_UNSEEN, obstacle)
            continue
        look = change.baseline(case).look
        # A run that fails takes steps of its own, such as the one that raises.
        taken = steps(look) if look.passed else set()
        # Whether another test takes these is asked in guards/defaults.py.
        fills = skipped_fills(change, case)
        taken = {s for s in taken if s[:2] not in fills and (s[0], s[2]) not in fills}
        lost = _lost(change, case, sorted(taken), steps)
        if lost:
            detail, request = name_loss(lost, run), change.as_committed()
            yield case, change.refusal(Reason.BRANCH_LOST, detail, case, request)
        else:
            key = "branches.kept" if taken else "branches.none"
            yield case, passes(remark(key, count=len(taken)))


def _warnings(change: Change) -> Findings:
    for case, run in change.committed.items():
        raised = set(run.warnings)

        def not_raised(other: Outcome, raised: set[str] = raised) -> set[str]:
            return raised.difference(other.warnings)

        look = change.baseline(case).look
        new = _lost(change, case, sorted(not_raised(look)), not_raised)
        if new and look.passed:
            detail = remark("warnings.new", warning=new[0])
            request = change.as_committed()
            yield case, change.refusal(Reason.NEW_WARNING, detail, case, request)
        else:
            yield case, passes(remark("warnings.none"))


def _lost(
    change: Change,
    case: Case,
    marks: Iterable[_Mark],
    marks_of: Callable[[Outcome], Iterable[_Mark]],
) -> list[_Mark]:
    """Those of the look's `marks` that the changed test lacks, and not by chance."""
    lab, look = change.lab, change.baseline(case).look
    kept = set(marks_of(change.committed[case]))
    lost = [mark for mark in marks if mark not in kept]
    is_random = look.drawn or look.hidden
    if not lost or not (is_random or case in lab.traced_together):
        return lost

    def still_in(originals: Iterable[Outcome]) -> list[_Mark]:
        seen = [set(marks_of(run)) for run in originals if run.passed]
        return [mark for mark in lost if all(mark in each for each in seen)]

    # These runs have a process each, so no other case has done any of their work.
    request = later(change.as_committed(), 1)
    further = _seeds_that_fit(change.committed[case], _CHANGED_SEEDS - 1)
    further = max(further, _FEWEST_CHANGED_SEEDS - 1) if is_random else 1
    lost = still_in(lab.later_looks[case])
    for count in (math.ceil(further / 2), further) if lost else ():
        after = [set(marks_of(run)) for run in lab.series(case, request, count)]
        if all(each.isdisjoint(lost) for each in after):
            break  # the other half of the runs could not outvote these
    lost = [m for m in lost if 2 * sum(m in each for each in after) <= len(after)]
    wanted = _seeds_that_fit(look, _ORIGINAL_SEEDS - 1) if is_random else 0
    looks = lab.later_looks[case]
    while lost and len(looks) < max(wanted, case in lab.traced_together):
        original = replace(later(request, len(looks)), values=None, limit=None)
        looks.append(lab.run_one(case, replace(original, stage="baseline")))
        lost = still_in(looks)
    return lost


def _seeds_that_fit(run: Outcome, most: int) -> int:
    return int(_SECONDS_FOR_SEEDS / max(run.total_seconds, _SECONDS_FOR_SEEDS / most))


def _why_unseen(change: Change, case: Case) -> Remark | None:
    """Why the recorded steps may not be all that the test takes."""
    baseline = change.baseline(case)
    if baseline.tracing == "probed":
        return remark("branches.disturbed")
    if baseline.look.trace_broken or change.committed[case].trace_broken:
        return remark("branches.other-tracer")
    if "child-process" in baseline.look.hidden and not baseline.look.arcs:
        return remark("branches.in-child")
    return None


def steps(run: Outcome) -> set[Step]:
    return {(path, start, end) for path, start, end, _ in run.arcs}


def name_loss(lost: Sequence[Step], after: Outcome) -> Remark:
    """A line that no longer runs says more than a step between two lines."""
    lines = {(path, end) for path, _, end in steps(after)}
    for path, _, end in lost:
        if end and (path, end) not in lines:
            return remark("branches.line-lost", path=path, line=end)
    path, start, end = lost[0]
    if not start:
        return remark("branches.entry-lost", path=path, line=end)
    if not end:
        return remark("branches.return-lost", path=path, line=start)
    return remark("branches.step-lost", path=path, line=start, end=end)


PASSES = Guard("own-seed", 1, _passes)
ASSERTIONS = Guard("assertions", 3, _assertions)
BRANCHES = Guard("branches", 3, _branches)
WARNINGS = Guard("warnings", 3, _warnings)
