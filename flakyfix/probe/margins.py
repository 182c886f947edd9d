"""What instrumented test code calls. Each hook gives the test exactly the result that it would have had."""

from __future__ import annotations

import numbers
import operator
import sys
import threading
import warnings
import zlib
from typing import Any, Callable, TypedDict, cast

from . import closeness
from .operands import Reading, excess, worst
from .rewriting import ALIAS
from .seeds import SEEDER

Site = tuple[str, str, str, str]  # id, path:line, text, role
MAX_CHECKS = 200
_OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
}
_ORDERED = {
    "assertLess": True,
    "assertLessEqual": True,
    "assert_array_less": True,
    "assertGreater": False,
    "assertGreaterEqual": False,
}
_chain = threading.local()
seed_literal = SEEDER.literal


class AssertionSummary(TypedDict):
    """The fields of an `Outcome` that tell of a run's assertions."""

    checks: list[dict[str, Any]]
    reached: dict[str, str]
    repeats: dict[str, int]
    fingerprint: int
    unread: list[str]
    failed_at: str


class Record:
    def __init__(self) -> None:
        self.reached: dict[str, str] = {}
        self.repeats: dict[str, int] = {}
        self.checks: dict[str, dict[str, Any]] = {}
        self.fingerprint = 0
        self._callers: dict[str, list[int]] = {}

    def note(self, site: Site, reading: Reading | None, upper: bool) -> None:
        if reading is None:
            return
        self.mix(reading[0])
        name, where, text, role = site
        # A helper that is called from several lines makes a check of each.
        line = _outermost_line()
        callers = self._callers.setdefault(name, [])
        if line not in callers:
            callers.append(line)
        if callers.index(line):
            name, text = (
                f"{name}@{callers.index(line)}",
                f"{text} (called from line {line})",
            )
        known = self.checks.get(name)
        if known is None and len(self.checks) >= MAX_CHECKS:
            return
        if known is None or excess(reading, upper) > excess(
            (known["value"], known["bound"]), upper
        ):
            value, bound = reading
            self.checks[name] = dict(
                id=name,
                where=where,
                text=text,
                role=role,
                upper=upper,
                value=value,
                bound=bound,
            )

    def summary(self, passed: bool) -> AssertionSummary:
        checks = list(self.checks.values())
        if passed:  # a check that missed its bound in a passing run was caught, or expected to fail
            checks = [
                check
                for check in checks
                if excess((check["value"], check["bound"]), check["upper"]) <= 0
            ]
        return {
            "checks": checks,
            "reached": self.reached,
            "repeats": {
                name: count for name, count in self.repeats.items() if count > 1
            },
            "fingerprint": self.fingerprint,
            "unread": [],
            "failed_at": "",
        }

    def mix(self, value: object) -> None:
        if isinstance(value, numbers.Real) and abs(cast(float, value)) < 1e300:
            self.fingerprint = zlib.crc32(b"%.8g" % float(value), self.fingerprint)


RECORD = Record()


def _outermost_line() -> int:
    frame = sys._getframe(1)
    while frame.f_back and ALIAS not in frame.f_globals:
        frame = frame.f_back
    while frame.f_back and ALIAS in frame.f_back.f_globals:
        frame = frame.f_back
    return frame.f_lineno


def _quietly(read: Callable[[], Reading | None]) -> Reading | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return read()
    except Exception:
        return None


def _order(value: Any, bound: Any, upper: bool, fixed: bool) -> Reading | None:
    if (
        not fixed
        and isinstance(value, numbers.Integral)
        and isinstance(bound, numbers.Integral)
    ):
        return None  # such as len(history) <= steps: structure, not a tolerance
    if (
        type(value) in (int, float)
        and type(bound) in (int, float)
        and abs(value) + abs(bound) < 1e30
    ):
        return float(value), float(bound)
    return _quietly(lambda: worst(value, bound, lambda a, b: (a, b), upper))


def reached(site: Site) -> bool:
    RECORD.reached[site[0]] = f"{site[1]}: {site[2]}"
    RECORD.repeats[site[0]] = RECORD.repeats.get(site[0], 0) + 1
    return True


def middle() -> Any:
    return _chain.operand


def compare(
    site: Site, rule: tuple[str, bool, bool, bool], left: Any, right: Any, chained: bool
) -> Any:
    symbol, swapped, holds, fixed = rule
    result = _OPERATORS[symbol](left, right)
    if symbol != "==":
        upper = (symbol[0] == "<") == (holds != swapped)
        RECORD.note(
            site,
            _order(*((right, left) if swapped else (left, right)), upper, fixed),
            upper,
        )
    elif holds and (closeness.is_approx(right) or closeness.is_approx(left)):
        actual, approx = (left, right) if closeness.is_approx(right) else (right, left)
        RECORD.note(site, _quietly(lambda: closeness.of_approx(actual, approx)), True)
    else:
        RECORD.mix(left)
    if chained:
        _chain.operand = right
    return result


def watch(site: Site, function: Any, swapped: bool, fixed: bool) -> Any:
    reached(site)
    name = getattr(function, "__name__", "")
    if not isinstance(name, str) or not (name in _ORDERED or closeness.knows(name)):
        return function

    def watched(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if name not in _ORDERED:
            RECORD.note(
                site, _quietly(lambda: closeness.of_call(function, args, kwargs)), True
            )
        elif len(args) > 1:
            upper = _ORDERED[name] != swapped
            RECORD.note(
                site, _order(args[swapped], args[not swapped], upper, fixed), upper
            )
        return function(*args, **kwargs)

    return watched
