"""The steps that the original always takes in the project's code are still taken."""

from collections import Counter
from collections.abc import Iterator, Sequence

from flakyfix.core.findings import Finding, fails, lacks_evidence, passes
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Remark, remark
from flakyfix.core.subject import Group
from flakyfix.core.trials import Outcome
from flakyfix.proof.evidence import ALWAYS, Evidence, Guard

Step = tuple[str, int, int]  # path, from line, to line; line 0 is outside the function

_CHANGED_RUNS = 8
# Runs of the original and of the changed test. Further seeds are run only while a
# step seems to be missing, and the cheap side goes first.
_ROUNDS = ((1, 1), (1, _CHANGED_RUNS), (2, _CHANGED_RUNS), (ALWAYS, _CHANGED_RUNS))


def likely_runs(evidence: Evidence) -> Iterator[Group]:
    yield [evidence.original_traces.request_at(0)]
    yield [evidence.changed_traces.request_at(0)]


def check(evidence: Evidence) -> Finding:
    list(evidence.subject.groups(likely_runs(evidence)))  # side by side
    for originals, changed in _ROUNDS if evidence.random else _ROUNDS[:1]:
        before = evidence.original_traces.first(originals)
        after = evidence.changed_traces.first(changed)
        obstacle = _obstacle(evidence, before, after)
        if obstacle:
            return lacks_evidence(Reason.BRANCHES_UNSEEN, obstacle)
        complete = [run for run in before if run.passed] or before
        always = set.intersection(*map(_steps, complete))
        taken = Counter(step for run in after for step in _steps(run))
        lost = sorted(step for step in always if 2 * taken[step] < len(after))
        if not always:
            return passes(remark("branches.none"))
        if not lost:
            return passes(remark("branches.kept", count=len(always)))
    return fails(Reason.BRANCH_LOST, name_loss(lost, after))


def _obstacle(
    evidence: Evidence, before: Sequence[Outcome], after: Sequence[Outcome]
) -> Remark | None:
    """Why the recorded steps may not be all that the test takes."""
    runs = [*before, *after]
    if any(run.status == "timed out" for run in runs):
        return remark("branches.timed-out")
    if any(run.trace_broken for run in runs):
        return remark("branches.other-tracer")
    if not evidence.baseline.failures and not any(run.passed for run in before):
        return remark("branches.disturbed", error=before[0].error)
    if any("child-process" in run.hidden for run in before) and not before[0].arcs:
        return remark("branches.in-child")
    return None


def _steps(run: Outcome) -> set[Step]:
    return {(path, start, end) for path, start, end, _ in run.arcs}


def name_loss(lost: Sequence[Step], after: Sequence[Outcome]) -> Remark:
    """A line that no longer runs says more than a step between two lines."""
    seeds_by_line: Counter[tuple[str, int]] = Counter()
    for run in after:
        seeds_by_line.update({(path, end) for path, _, end in _steps(run)})

    def seeds_at_end(step: Step) -> int:
        path, _, end = step
        return seeds_by_line[path, end] if end else len(after)

    path, start, end = step = min(lost, key=seeds_at_end)
    seeds = seeds_at_end(step)
    if not seeds:
        return remark("branches.line-lost", path=path, line=end)
    if 2 * seeds < len(after):
        facts = {"seeds": seeds, "runs": len(after)}
        return remark("branches.line-rare", path=path, line=end, **facts)
    if not start:
        return remark("branches.entry-lost", path=path, line=end)
    if not end:
        return remark("branches.return-lost", path=path, line=start)
    return remark("branches.step-lost", path=path, line=start, end=end)


GUARD = Guard("branches", 3, check, likely_runs)
