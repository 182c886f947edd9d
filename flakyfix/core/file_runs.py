"""Compares two runs of whole test files."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from flakyfix.core.ids import function_of, path_of
from flakyfix.core.trials import Case, FilesOutcome, Status

# A test function's id, and a position among its cases.
CasePosition = tuple[str, int]

_FAILING: tuple[Status, ...] = ("failed", "errored", "timed out", "faulted")


@dataclass(frozen=True)
class WholeFiles:
    """The argument of `before` and `after` numbers the repetition."""

    before: Callable[[int], FilesOutcome]
    after: Callable[[int], FilesOutcome]
    cases: Collection[Case]  # that the files held before the change
    reached: Collection[str]  # test functions, for which one failure is too many
    # As `after(0)`, but of long files it may run little more than the reached tests.
    briefly: Callable[[], FilesOutcome] | None = None


def slots(case_ids: Iterable[str]) -> dict[str, CasePosition]:
    """By id, what identifies a case even when an edit changes its parameters."""
    counts: Counter[str] = Counter()
    found = {}
    for case_id in case_ids:
        function = function_of(case_id)
        found[case_id] = (function, counts[function])
        counts[function] += 1
    return found


def newly_failing(before: FilesOutcome, after: FilesOutcome) -> list[str]:
    """The tests and files that are worse off in `after`.

    A test is worse off if it fails and did not, or passed and is now skipped or gone.
    One that is gone is named by its old id. A run that did not finish says nothing
    about the tests that it lacks.
    """
    worse = [
        path
        for path in after.errors
        if path not in after.statuses and path not in before.errors
    ]
    uncollected = set(worse)
    counterparts = _counterparts(before, after)
    for case_id, status in after.statuses.items():
        old_status = before.statuses.get(counterparts.get(case_id, ""))
        starts_failing = status in _FAILING and old_status not in _FAILING
        stops_running = status == "skipped" and old_status == "passed"
        if starts_failing or stops_running:
            worse.append(case_id)
    if not after.finished:
        return worse
    remaining = set(counterparts.values())
    for case_id, status in before.statuses.items():
        is_gone = status == "passed" and case_id not in remaining
        if is_gone and path_of(case_id) not in uncollected:
            worse.append(case_id)
    return worse


def _counterparts(before: FilesOutcome, after: FilesOutcome) -> dict[str, str]:
    """By id in `after`, the id that the same case has in `before`."""
    pairs = {name: name for name in after.statuses if name in before.statuses}
    # Unmatched cases pair up in order within their function.
    old = slots(name for name in before.statuses if name not in pairs)
    new = slots(name for name in after.statuses if name not in pairs)
    old_by_slot = {slot: name for name, slot in old.items()}
    for name, slot in new.items():
        if slot in old_by_slot:
            pairs[name] = old_by_slot[slot]
    # chex and absl spell parameters into the function's name, so only the order in
    # the file is left to go by.
    paired = set(pairs.values())
    for path in {path_of(name) for name in new if name not in pairs}:
        prefix = f"{path}::"
        gone = [name for name in old if name.startswith(prefix) and name not in paired]
        added = [name for name in new if name.startswith(prefix) and name not in pairs]
        if len(gone) == len(added):
            pairs.update(zip(added, gone, strict=True))
    return pairs
