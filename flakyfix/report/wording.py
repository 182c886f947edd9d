"""What every format says about a result, as plain strings. Each renderer escapes them in its own way."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from flakyfix.core.knobs import Number
from flakyfix.core.results import Assertion, Change, Guard, Report, Spread, TestResult

Fact = tuple[str, str]  # a label and its sentence

PARTS = {1: "reliable", 2: "not on a cliff", 3: "as strong as before", 4: "worth it"}
NO_RANDOMNESS = "shows no randomness, so it has no failure bound"
FAILED_GUARDS_SHOWN = 5


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def number(value: Number | None) -> str:
    """A knob's value, exactly."""
    return "(none)" if value is None else str(value)


def duration(seconds: float) -> str:
    if abs(seconds) >= 5400:
        return f"{seconds / 3600:.1f} h"
    if abs(seconds) >= 120:
        return f"{seconds / 60:.1f} min"
    return f"{seconds * 1000:.2g} ms" if abs(seconds) < 0.01 else f"{seconds:.3g} s"


def percent(share: float, digits: int = 3) -> str:
    if 0.99 < share < 1.01:
        digits = 4  # "100%" would hide which side of the bound this is
    elif 1 < abs(share) < 1e4:
        return f"{share * 100:,.0f}%"
    return f"{share * 100:.{digits}g}%"


def upper_bound(share: float) -> str:
    """Rounded up, so that the printed bound is still true."""
    return _rounded(share, ROUND_CEILING)


def _rounded(share: float, direction: str) -> str:
    return percent(
        float(Context(prec=2, rounding=direction).create_decimal(f"{share:.12g}"))
    )


def headline(test: TestResult) -> str:
    if test.verdict == "faster" and test.speedup:
        return f"{test.speedup:,.1f}x faster"
    return f"{test.verdict} ({test.reason})" if test.reason else test.verdict


def tally(report: Report) -> str:
    if not report.tests:
        return f"No test to {report.command}"
    if len(report.tests) == 1:
        return f"1 test: {headline(replace(report.tests[0], reason=None))}"
    verdicts = Counter(test.verdict for test in report.tests)
    return f"{count(len(report.tests), 'test')}: " + ", ".join(
        f"{n} {verdict}" for verdict, n in verdicts.items()
    )


def news_first(report: Report) -> list[TestResult]:
    return sorted(
        report.tests,
        key=lambda test: (
            test.verdict != "rejected",
            not test.changes,
            not test.failures,
        ),
    )


def change(edit: Change) -> str:
    narrowed = ", at this test's call only" if edit.narrowed else ""
    return f"{edit.name} {number(edit.old)} -> {number(edit.new)} ({edit.path}:{edit.line}{narrowed})"


def time(test: TestResult) -> str:
    if test.seconds is None or test.seconds_after is None:
        known = test.seconds_after if test.seconds is None else test.seconds
        when = " before the change" if test.changes and test.seconds is not None else ""
        return "" if known is None else f"{duration(known)} a run{when}"
    added = test.seconds_after - test.seconds
    cost = f", {duration(added)} more" if added > 0 else ""
    return f"{duration(test.seconds)} -> {duration(test.seconds_after)} a run{cost}"


def failures(test: TestResult) -> str:
    if not test.runs:
        return ""
    seen = f"{test.failures:,} of {count(test.runs, 'run')}"
    if not test.random:
        return f"{seen}; {NO_RANDOMNESS}"
    if test.flake_interval and (
        test.verdict == "measured" or (test.failures and not test.changes)
    ):
        low, high = test.flake_interval
        interval = f"{_rounded(low, ROUND_FLOOR)} to {upper_bound(high)}"
        return f"{seen}: {percent(test.failures / test.runs)}, 95% interval {interval}"
    if test.flake_bound is not None:
        return f"{seen}; the rate is at most {upper_bound(test.flake_bound)}, with 95% confidence"
    return seen


def facts(test: TestResult) -> list[Fact]:
    """Time and failures, for the test and for the others that its changes reach."""
    flaky_before = test.changes and test.baseline_failures
    before = (
        f"{test.baseline_failures:,} of {count(test.baseline_runs, 'run')} failed"
        if flaky_before
        else ""
    )
    found = [
        ("time", time(test)),
        ("original", before),
        ("failures", failures(test)),
        ("also reaches", _others(test)),
    ]
    return [(label, sentence) for label, sentence in found if sentence]


def _others(test: TestResult) -> str:
    others = [
        confirmation
        for confirmation in test.confirmations
        if confirmation.test != test.id
    ]
    if not others:
        return ""
    failed, runs = (
        sum(other.failures for other in others),
        sum(other.runs for other in others),
    )
    parts = [
        f"{count(len(others), 'other test')}: {failed:,} of {count(runs, 'run')} failed"
    ]
    bounds = [other.flake_bound for other in others if other.flake_bound is not None]
    if bounds:
        parts.append(f"the highest bound is {upper_bound(max(bounds))}")
    if len(bounds) < len(others):
        parts.append(f"{len(others) - len(bounds)} with no randomness")
    return "; ".join(parts)


def part(guard: Guard) -> str:
    return (
        f"part {guard.part} ({PARTS[guard.part]})"
        if guard.part in PARTS
        else f"part {guard.part}"
    )


def failed_guards(test: TestResult) -> list[str]:
    failed = [guard for guard in test.guards if not guard.passed]
    sentences = [
        f"{part(guard)}, {guard.name}{'' if guard.test == test.id else f' of {guard.test}'}: {guard.detail}"
        for guard in failed[:FAILED_GUARDS_SHOWN]
    ]
    if len(failed) > len(sentences):
        sentences.append(f"and {len(failed) - len(sentences):,} more")
    return sentences


def passed_guards(test: TestResult) -> list[Fact]:
    """One entry for each kind of guard that held on every test it was tried on, with this test's own detail."""
    by_name: dict[str, list[Guard]] = {}
    for guard in test.guards:
        by_name.setdefault(guard.name, []).append(guard)
    entries = []
    for name, guards in by_name.items():
        if all(guard.passed for guard in guards):
            shown = next(
                (guard for guard in guards if guard.test == test.id), guards[0]
            )
            whose = "" if shown.test == test.id else f" in {shown.test}"
            others = len({guard.test for guard in guards}) - 1
            also = f" (also holds for {count(others, 'other test')})" if others else ""
            entries.append((name, f"{shown.detail}{whose}{also}"))
    return entries


def spreads(assertion: Assertion) -> Iterator[tuple[str, Spread]]:
    for label, spread in (("before", assertion.before), ("after", assertion.after)):
        if spread and spread.values and spread.bounds:
            yield label, spread


def closest(test: TestResult) -> list[Assertion]:
    """The assertions that have a spread, the nearest to failing first."""
    measured = [assertion for assertion in test.assertions if any(spreads(assertion))]
    return sorted(measured, key=lambda assertion: -list(spreads(assertion))[-1][1].used)


def closeness(assertion: Assertion, spread: Spread) -> str:
    direction = "under" if assertion.side == "upper" else "over"
    digits = max(
        _digits_to_tell_apart(end(spread.values), end(spread.bounds))
        for end in (min, max)
    )
    return (
        f"{_span(spread.values, digits)}, must stay {direction} {_span(spread.bounds, digits)};"
        f" the worst run used {percent(spread.used, 2)} of the allowance"
    )


def _digits_to_tell_apart(value: float, bound: float) -> int:
    return next(
        (
            n
            for n in range(3, 17)
            if value == bound or f"{value:.{n}g}" != f"{bound:.{n}g}"
        ),
        17,
    )


def _span(values: list[float], digits: int) -> str:
    # Through float, so that 1500 is not printed as 1.5e+03.
    low, high = (
        repr(float(f"{value:.{digits}g}")).removesuffix(".0")
        for value in (min(values), max(values))
    )
    return low if low == high else f"{low} to {high}"


def totals(report: Report) -> list[str]:
    """Sentences on the call as a whole."""
    sentences = []
    if report.seconds_saved:
        effect = (
            "Saves {} per run of the suite"
            if report.seconds_saved > 0
            else "Adds {} to each run of the suite"
        )
        payback = (
            f"; the tuning pays for itself after {count(report.payback_runs, 'run')}"
            if report.payback_runs
            else ""
        )
        sentences.append(
            f"{effect.format(duration(abs(report.seconds_saved)))}{payback}."
        )
    if report.any_failure_bound is not None:
        chance = upper_bound(report.any_failure_bound)
        sentences.append(
            f"The chance that any confirmed test fails in one run of the suite is at most {chance}."
        )
    return sentences


def cost(report: Report) -> str:
    spent = report.cost
    runs = sum(spent.runs.values())
    if not runs and not spent.reused_runs:
        return ""
    reused = (
        f", with {spent.reused_runs:,} more from the store" if spent.reused_runs else ""
    )
    return f"Took {duration(spent.wall_seconds)} ({duration(spent.cpu_seconds)} of CPU) for {count(runs, 'run')}{reused}."
