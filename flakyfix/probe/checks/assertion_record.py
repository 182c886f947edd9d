"""All that the assertions of one run have reported."""

from __future__ import annotations

import sys
import zlib
from collections import Counter, deque
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple, TypedDict

from ..endings import is_assertion
from ..rewriting import ALIAS
from . import origins
from .operands import Reading, Spread
from .origins import Origin
from .terms import Position, Term, is_negated, is_required

# More checks than this would slow every run's reply, and steer the search no better.
MAX_CHECKS = 200
# We compute in double precision. A test that passes in single precision may then seem
# to miss its bound, by this share of it at most.
_ROUNDING = 1e-3
# Each error keeps its frames alive. The one that fails a run is among the last few.
_ERRORS_KEPT = 8
# JSON's readers keep an integer of this size exact.
_FINGERPRINTS = 2**53
# Runs that agree on this many values of one assertion will agree on the rest.
_MIXES_PER_TERM = 1000
# An error that ends in one of these modules was reported as a failure.
_TEST_RUNNERS = ("_pytest.runner", "_pytest.unittest", "unittest.case")


class AssertionSummary(TypedDict):
    """The fields of an `Outcome` that tell of a run's assertions."""

    checks: list[dict[str, Any]]
    reached: dict[str, str]
    repeats: dict[str, int]
    fingerprint: int
    unread: list[str]
    failed_at: str


class _Check(NamedTuple):
    term: Term
    reading: Reading
    upper: bool

    def is_nearer_than(self, other: _Check | None) -> bool:
        if other is None:
            return True
        return self.reading.excess(self.upper) > other.reading.excess(other.upper)

    def as_json(self, loosest: float) -> dict[str, Any]:
        return {
            "id": self.term.id,
            "where": self.term.where,
            "text": self.term.text,
            "role": self.term.role,
            "upper": self.upper,
            "value": self.reading.value,
            "bound": self.reading.bound,
            "rule": self.reading.rule,
            "loosest": loosest,
        }


class Record:
    """The assertions that ran, and the nearest that each came to its bounds."""

    def __init__(self) -> None:
        # Reported on import, which happens once for all the tests of a process.
        self._always_unread: dict[str, Term] = {}
        self.on_first_reach: Callable[[Term], None] = lambda assertion: None
        self.reset()

    def reset(self) -> None:
        """Forgets the last test."""
        self._reached: dict[str, Term] = {}
        self._repeats: Counter[str] = Counter()
        self._unread: dict[str, None] = {}  # an ordered set
        # Apart, as a test may catch the failure of an assertion, or expect it.
        self._checks: dict[str, _Check] = {}
        self._loosest: dict[str, float] = {}  # bounds, by check
        self._failed_checks: dict[str, _Check] = {}
        self._callers: dict[str, list[int]] = {}
        self._fingerprint = 0
        self._mixes: Counter[str] = Counter()
        self._failing = ""  # the assertion that is about to raise
        self._errors: deque[tuple[str, BaseException]] = deque(maxlen=_ERRORS_KEPT)
        origins.STATE.clear()

    def reach(self, assertion: Term) -> None:
        if assertion.id not in self._reached:
            self.on_first_reach(assertion)
        self._reached[assertion.id] = assertion
        self._repeats[assertion.id] += 1
        self._failing = ""

    def mark_unread(self, assertion: Term) -> None:
        self._reached[assertion.id] = assertion
        self._unread[assertion.id] = None

    def mark_always_unread(self, assertion: Term) -> None:
        self._always_unread[assertion.id] = assertion

    def wants_values(self, term: Term) -> bool:
        return self._mixes.get(term.id, 0) < _MIXES_PER_TERM

    def mix(self, term: Term, digests: list[int]) -> None:
        """A sum, so that the order of threads or of a set does not matter."""
        self._mixes[term.id] += 1
        digest = zlib.crc32(repr((term.id, digests)).encode(errors="replace"))
        self._fingerprint = (self._fingerprint + digest) % _FINGERPRINTS

    def conclude(self, assertion: Term, origin: Origin, passed: bool) -> None:
        """Turns the comparisons behind an assertion into checks."""
        is_read = not origin.is_unread
        if origin.skipped and not all(map(is_required, origin.skipped.values())):
            is_read = False
        for (_, position), (term, spread) in origin.comparisons.items():
            check = _check_of(term, spread, position)
            if not passed:
                is_read &= self._note(check, self._failed_checks)
            else:
                is_read &= self._note_passed(check, is_required(position))
        if not is_read:
            self.mark_unread(assertion)
        self._failing = "" if passed else assertion.id

    def note_error(self, error: BaseException | None) -> None:
        """Links an exception to the assertion that has just failed, if one has."""
        assertion, self._failing = self._failing, ""
        if not assertion or error is None or not is_assertion(error):
            return
        # An error passes through the outer assertions too. The innermost one counts.
        if not any(error is known for _, known in self._errors):
            self._errors.append((assertion, error))

    def summary(self, passed: bool) -> AssertionSummary:
        checks = dict(self._checks)
        failed_at = ""
        if not passed:
            failed_at = self._failed_at()
            for name, check in self._failed_checks.items():
                if check.is_nearer_than(checks.get(name)):
                    checks[name] = check
        reached = {**self._reached, **self._always_unread}
        return {
            "checks": [
                check.as_json(self._loosest[name]) for name, check in checks.items()
            ],
            "reached": {
                name: f"{term.where}: {term.text}" for name, term in reached.items()
            },
            "repeats": {
                name: count for name, count in self._repeats.items() if count > 1
            },
            "fingerprint": self._fingerprint,
            "unread": [*self._unread, *self._always_unread],
            "failed_at": failed_at,
        }

    def _failed_at(self) -> str:
        """The assertion whose error a test runner caught. A traceback starts there."""
        for assertion, error in self._errors:
            if error.__traceback__ is not None:
                module = error.__traceback__.tb_frame.f_globals.get("__name__")
                if module in _TEST_RUNNERS:
                    return assertion
        return ""

    def _note_passed(self, check: _Check, required: bool) -> bool:
        """Returns whether the check's bound is accounted for."""
        excess = check.reading.excess(check.upper)
        if excess <= 0:
            return self._note(check, self._checks)
        if not required:
            # Another alternative held. This one matters only if it can get looser.
            return check.term.fixed
        if excess > _ROUNDING:
            return False  # by our reading it failed, so our reading is wrong
        on_bound = check.reading._replace(value=check.reading.bound)
        return self._note(check._replace(reading=on_bound), self._checks)

    def _note(self, check: _Check, checks: dict[str, _Check]) -> bool:
        """Returns False if there is no room for the check."""
        term = check.term
        # A helper that is called from several lines makes a check for each.
        line = _outermost_line()
        callers = self._callers.setdefault(term.id, [])
        if line not in callers:
            callers.append(line)
        if line != callers[0]:
            term = term._replace(
                id=f"{term.id}@{callers.index(line)}",
                text=f"{term.text} (called from line {line})",
            )
            check = check._replace(term=term)
        if term.id not in checks and len(checks) >= MAX_CHECKS:
            return False
        bound, looser = check.reading.bound, max if check.upper else min
        self._loosest[term.id] = looser(self._loosest.get(term.id, bound), bound)
        if check.is_nearer_than(checks.get(term.id)):
            checks[term.id] = check
        return True


def _check_of(term: Term, spread: Spread, position: Position) -> _Check:
    """Picks the element of a comparison that decides the assertion."""
    worst, best, upper = spread
    if is_negated(position):
        worst, best, upper = best, worst, not upper
        term = term._replace(text=f"not {term.text}")
    if is_required(position):
        return _Check(term, worst, upper)
    return _Check(term, best, upper)


def _outermost_line() -> int:
    """The line at which test code began the present chain of calls in test code."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back and ALIAS not in frame.f_globals:
        frame = frame.f_back
    while frame.f_back and ALIAS in frame.f_back.f_globals:
        frame = frame.f_back
    return frame.f_lineno


RECORD = Record()
