"""The order of a report's tests, and which of them are shown as one.

A function with hundreds of cases mostly has one result for them all, and a reader
wants it once. Everything here takes one pass over the tests, and one sort.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from flakyfix.core.ids import function_of
from flakyfix.core.results import Change, TestResult
from flakyfix.report import wording

# `measure` is asked for each case's figures, so it gets a few screens of them.
MEASURED_CASES_SHOWN_APART = 20
# More functions than this, with no change and for one reason, are shown as one.
QUIET_FUNCTIONS_SHOWN_APART = 10

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Group:
    """Tests that have the same result."""

    tests: list[TestResult]

    @property
    def shown(self) -> TestResult:
        """The test whose figures stand for all. It has the worst of them."""
        return max(self.tests, key=_badness)

    @property
    def seconds(self) -> tuple[float | None, float | None]:
        """Of all its tests, before and after. One not timed gains as the others did."""
        before = _together((t.seconds, t.shared_seconds) for t in self.tests)
        timed = [t for t in self.tests if t.seconds and t.seconds_after is not None]
        after = _together((t.seconds_after, t.shared_seconds_after) for t in timed)
        if before and after:
            known = _together((t.seconds, t.shared_seconds) for t in timed)
            after *= before / (known or 1)
        return before, after

    @property
    def changes(self) -> list[Change]:
        return list(
            dict.fromkeys(each for test in self.tests for each in proposed(test))
        )

    @property
    def name(self) -> str:
        """The id of a single test, and else the first function."""
        if len(self.tests) == 1:
            return self.tests[0].id
        return function_of(self.tests[0].id)

    @property
    def extent(self) -> str:
        """What follows the name, such as " (300 cases)"."""
        if len(self.tests) == 1:
            return ""
        extent = f" ({wording.count(len(self.tests), 'case')})"
        others = len({function_of(test.id) for test in self.tests}) - 1
        if others:
            return f" and {wording.count(others, 'other function')}{extent}"
        return extent


def proposed(test: TestResult) -> list[Change]:
    """A test's changes, or those of its draft."""
    return (test.draft or test).changes


def arrange(tests: Iterable[TestResult]) -> list[Group]:
    """Rejections first, then changes, drafts, failing tests and the rest."""
    families = _collect(tests, lambda test: (function_of(test.id), _result(test)))
    groups = []
    for alike in _collect(families, lambda cases: _result(cases[0])):
        if _is_quiet(alike[0][0]) and len(alike) > QUIET_FUNCTIONS_SHOWN_APART:
            groups.append(Group([test for cases in alike for test in cases]))
        else:
            groups += [group for cases in alike for group in _grouped(cases)]
    return sorted(groups, key=lambda group: _rank(group.tests[0]))


def by_function(tests: Iterable[TestResult]) -> list[Group]:
    """Cases with one verdict go together, although each may use other edits."""
    families = _collect(tests, lambda t: (function_of(t.id), t.verdict, t.reason))
    return list(map(Group, families))


def _together(times: Iterable[tuple[float | None, float]]) -> float | None:
    """The sum of some cases' seconds, in which their shared set-up counts once."""
    known = [(seconds, shared) for seconds, shared in times if seconds is not None]
    if not known:
        return None
    shared = max(shared for _, shared in known)
    return shared + sum(max(0.0, seconds - shared) for seconds, _ in known)


def _collect(
    items: Iterable[_Item], key: Callable[[_Item], Hashable]
) -> list[list[_Item]]:
    """Items with equal keys together, in the order of their first appearance."""
    found: dict[Hashable, list[_Item]] = defaultdict(list)
    for item in items:
        found[key(item)].append(item)
    return list(found.values())


def _result(test: TestResult) -> Hashable:
    """All that must be equal for one test to stand for another."""
    return (
        test.verdict,
        test.reason,
        tuple(proposed(test)),
        test.checks_little,
        test.random,
        bool(test.unvaried),
        bool(test.failures),
    )


def _is_quiet(test: TestResult) -> bool:
    """Whether the result asks nothing of the reader."""
    if test.verdict in ("measured", "rejected") or test.checks_little:
        return False
    return not proposed(test) and not test.failures


def _grouped(cases: list[TestResult]) -> list[Group]:
    if cases[0].verdict == "measured" and len(cases) <= MEASURED_CASES_SHOWN_APART:
        return [Group([case]) for case in cases]
    return [Group(cases)]


def _rank(test: TestResult) -> tuple[bool, ...]:
    return (
        test.verdict != "rejected",
        not test.changes,
        not test.draft,
        not test.failures,
    )


def _badness(test: TestResult) -> tuple[float, ...]:
    failure_rate = test.failures / max(test.runs, 1)
    # Of cases that share a change, only the one that was timed has a speed-up.
    was_timed = test.speedup is not None
    return failure_rate, was_timed, test.flake_bound or 0, -(test.speedup or 0)
