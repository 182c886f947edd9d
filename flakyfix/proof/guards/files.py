"""The affected files pass whole, as committed, as far as they did before.

This sees what runs of single tests cannot: shared generators, a dependence on the
order of tests, and strict xfails.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from flakyfix.core.file_runs import WholeFiles, newly_failing
from flakyfix.core.findings import Finding, fails, lacks_evidence, passes
from flakyfix.core.ids import function_of
from flakyfix.core.knobs import Values, edits_for
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import remark
from flakyfix.core.requests import Request
from flakyfix.core.trials import Case, FilesOutcome
from flakyfix.lab.lab import Lab
from flakyfix.lab.ports import Suite
from flakyfix.proof.change import Change, Findings, Guard

# A test that the change does not reach may be flaky of itself. It is blamed on the
# change if it fails in most of this many runs, and in none of as many without it.
_REPETITIONS = 3


def check(change: Change) -> Findings:
    paths = change.suite.affected_files(list(change.values))
    finding = of_patch(change.lab, change.suite, paths, change.setting, change.cases)
    yield change.cases[0], finding


def of_patch(
    lab: Lab,
    suite: Suite,
    paths: Sequence[str],
    values: Values,
    reached: Iterable[Case],
) -> Finding:
    """`values` may hold several changes, which so share one run."""
    cases = list(reached)
    finding = judge(suite.whole_files(paths, (), edits_for(values), cases))
    if finding.reason in (None, Reason.TESTS_UNSEEN):
        return finding
    witness = lab.witness(cases[0], Request(values, "guard", mode="committed"))
    return replace(finding, witness=replace(witness, files=tuple(paths)))


def judge(files: WholeFiles) -> Finding:
    after = files.after(0)
    if not after.finished:
        return lacks_evidence(Reason.TESTS_UNSEEN, remark("files.unfinished"))
    failing = _failing(after)
    has_all = not (after.errors.keys() - after.statuses) and len(after.statuses) >= len(
        files.cases
    )
    dormant = {case.id for case in files.cases if case.dormant}
    own = [
        s
        for t, s in after.statuses.items()
        if function_of(t) in files.reached and t not in dormant
    ]
    # If nothing is amiss, the slow run before the change can tell nothing more.
    if has_all and set(own) <= {"passed"}:
        if not failing:
            return passes(remark("files.all-pass", count=len(after.statuses)))
        if files.after(1).finished and failing.isdisjoint(_failing(files.after(1))):
            return passes(remark("files.as-before", count=len(after.statuses)))
    if not files.before(0).finished:
        return lacks_evidence(Reason.TESTS_UNSEEN, remark("files.unfinished"))
    for test, error in broken_tests(files).items():
        return broken(test, error)
    return passes(remark("files.as-before", count=len(after.statuses)))


def _failing(run: FilesOutcome) -> set[str]:
    return {test for test, s in run.statuses.items() if s not in ("passed", "skipped")}


def broken(test: str, error: str | None) -> Finding:
    if error is None:
        return fails(Reason.CASE_LOST, remark("files.gone", test=test))
    return fails(Reason.FILE_BROKEN, remark("files.broken", test=test, error=error))


def broken_tests(files: WholeFiles) -> dict[str, str | None]:
    """The tests that the change breaks, each with its error; None if it is gone."""
    first = files.after(0)
    suspects = newly_failing(files.before(0), first)
    gone = [test for test in suspects if test not in {*first.statuses, *first.errors}]
    blamed = {test for test in suspects if function_of(test) in files.reached}
    blamed.update(gone)
    if set(suspects) - blamed:
        blamed |= _repeatedly_broken(files)
    errors: dict[str, str | None] = {}
    for test in suspects:
        if test in blamed:
            errors[test] = None if test in gone else first.errors.get(test, "")
    return errors


def _repeatedly_broken(files: WholeFiles) -> set[str]:
    afters = [files.after(repetition) for repetition in range(_REPETITIONS)]
    counts = Counter(
        test for run in afters for test in newly_failing(files.before(0), run)
    )
    blamed = {test for test, count in counts.items() if 2 * count > _REPETITIONS}
    for repetition in range(1, _REPETITIONS):
        if blamed:
            blamed &= set(newly_failing(files.before(repetition), afters[0]))
    return blamed


GUARD = Guard("files", 1, check)
