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
    after = files.briefly() if files.briefly else files.after(0)
    if after.left_out and (_failing(after) or not _has_reached_tests(files, after)):
        after = files.after(0)
    if not after.finished:
        return lacks_evidence(Reason.TESTS_UNSEEN, remark("files.unfinished"))
    failing, count = _failing(after), len(after.statuses)
    # If nothing is amiss, the slow run before the change can tell nothing more.
    if count + after.left_out >= len(files.cases) and _has_reached_tests(files, after):
        if not failing:
            key = "files.most-pass" if after.left_out else "files.all-pass"
            return passes(remark(key, count=count, left_out=after.left_out))
        if files.after(1).finished and failing.isdisjoint(_failing(files.after(1))):
            return passes(remark("files.as-before", count=count))
    if not files.before(0).finished:
        return lacks_evidence(Reason.TESTS_UNSEEN, remark("files.unfinished"))
    for test, error in broken_tests(files).items():
        return broken(test, error)
    return passes(remark("files.as-before", count=count))


def _has_reached_tests(files: WholeFiles, run: FilesOutcome) -> bool:
    """Whether every file was collected, and the reached tests have run and passed."""
    dormant = {case.id for case in files.cases if case.dormant}
    own = [test for test in run.statuses if function_of(test) in files.reached]
    wanted = sum(case.function in files.reached for case in files.cases)
    return (
        run.errors.keys() <= run.statuses.keys()
        and len(own) >= wanted
        and all(run.statuses[test] == "passed" for test in own if test not in dormant)
    )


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
