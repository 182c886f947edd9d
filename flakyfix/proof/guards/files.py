"""The affected files pass whole, as committed, as far as they did before.

This sees what runs of single tests cannot: shared generators, a dependence on the
order of tests, and strict xfails.
"""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass

from flakyfix.core.file_runs import newly_failing
from flakyfix.core.findings import Finding, fails, lacks_evidence, passes
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import remark
from flakyfix.core.trials import FilesOutcome
from flakyfix.proof.evidence import Guard

# A test that the change does not reach may be flaky of itself. It is blamed on the
# change if it fails in most of this many runs, and in none of as many without it.
_REPETITIONS = 3


@dataclass(frozen=True)
class WholeFiles:
    """The argument of `before` and `after` numbers the repetition."""

    before: Callable[[int], FilesOutcome]
    after: Callable[[int], FilesOutcome]
    cases: int  # that the files held before the change
    reached: Collection[str]  # test functions, for which one failure is too many


def check(files: WholeFiles) -> Finding:
    after = files.after(0)
    if not after.finished:
        return lacks_evidence(Reason.TESTS_UNSEEN, remark("files.unfinished"))
    all_pass = all(status == "passed" for status in after.statuses.values())
    # If nothing is amiss, the slow run before the change can tell nothing more.
    if all_pass and not after.errors and len(after.statuses) >= files.cases:
        return passes(remark("files.all-pass", count=len(after.statuses)))
    if not files.before(0).finished:
        return lacks_evidence(Reason.TESTS_UNSEEN, remark("files.unfinished"))
    for test, error in broken_tests(files).items():
        if error is not None and _fails_by_chance(files, test):
            # More work may cure that, which it does not for a dependence on the order.
            detail = remark("files.broken", test=test, error=error)
            return fails(Reason.NOT_RELIABLE, detail)
        return broken(test, error)
    return passes(remark("files.as-before", count=len(after.statuses)))


def _fails_by_chance(files: WholeFiles, test: str) -> bool:
    """Whether a reached test that failed passes in another run of the same files."""
    repetitions = map(files.after, range(1, _REPETITIONS))
    return _function(test) in files.reached and any(
        run.statuses.get(test) == "passed" for run in repetitions
    )


def broken(test: str, error: str | None) -> Finding:
    if error is None:
        return fails(Reason.CASE_LOST, remark("files.gone", test=test))
    return fails(Reason.FILE_BROKEN, remark("files.broken", test=test, error=error))


def broken_tests(files: WholeFiles) -> dict[str, str | None]:
    """The tests that the change breaks, each with its error; None if it is gone."""
    first = files.after(0)
    suspects = newly_failing(files.before(0), first)
    gone = [test for test in suspects if test not in {*first.statuses, *first.errors}]
    blamed = {test for test in suspects if _function(test) in files.reached}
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


def _function(test: str) -> str:
    return test.partition("[")[0]


GUARD = Guard("files", 1, check)
