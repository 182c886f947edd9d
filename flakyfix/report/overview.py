"""A report for a reader with one minute: one row for each test function.

The terminal, Markdown and the page lay out the same rows, and each escapes their text.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from flakyfix.core.ids import function_of
from flakyfix.core.remarks import remark
from flakyfix.core.results import Report, TestResult
from flakyfix.report import facts, guards, wording
from flakyfix.report.escaping import clip, gist
from flakyfix.report.facts import Fact
from flakyfix.report.groups import Group
from flakyfix.report.remarks import words

_SLOWEST_SHOWN = 5
_FAILING_SHOWN = 10  # flaky tests and rejected edits, however quick they are


class Row(NamedTuple):
    group: Group
    lead: TestResult  # the case that tells most
    before: float | None  # the seconds of all its cases
    after: float | None
    verdict: str  # empty if the table that the row is in says it
    lines: list[Fact]  # what a reader has to know or do


class Overview(NamedTuple):
    confirmed: list[Row]  # the greatest saving first
    drafts: list[Row]
    finish: list[str]  # the commands that finish the drafts
    others: list[Row]  # without a change that is confirmed or drafted
    unlisted: str  # a sentence about the rest of those


def of(report: Report) -> Overview:
    leaders = _leaders(report.tests)
    confirmed, drafts, others = defaultdict(list), defaultdict(list), defaultdict(list)
    for test in report.tests:
        leader = leaders.get(test.id, test)
        if test.verdict in facts.CONFIRMED:
            confirmed[function_of(test.id)].append(test)
        elif leader.draft:
            drafts[function_of(leader.id)].append(test)
        else:
            witnessed = replace(test, replays=test.replays or leader.replays)
            others[function_of(test.id)].append(witnessed)

    rest = sorted(map(_other, others.values()), key=lambda row: -(row.before or 0))
    failing = [row for row in rest if any(map(_fails, row.group.tests))]
    failing.sort(key=lambda row: not row.verdict.startswith("rejected"))
    shown = {row.group.name: row for row in failing[:_FAILING_SHOWN]}
    shown |= {row.group.name: row for row in rest[:_SLOWEST_SHOWN]}
    if report.command == "tune":  # its heading promises the slowest first
        shown = {row.group.name: row for row in rest if row.group.name in shown}
    finish = (test.draft.finish for test in report.tests if test.draft)
    return Overview(
        sorted(map(_confirmed, confirmed.values()), key=_added_seconds),
        sorted(map(_draft, drafts.values()), key=_added_seconds),
        list(dict.fromkeys(filter(None, finish))),
        list(shown.values()),
        _unlisted([row for row in rest if row.group.name not in shown]),
    )


def drafted(tests: Sequence[TestResult]) -> list[TestResult]:
    """The tests with a draft, and those that were tuned beside them."""
    leaders = _leaders(tests)
    return [test for test in tests if leaders.get(test.id, test).draft]


def evidence(tests: Sequence[TestResult]) -> str:
    """One line on the confirmed change of a function's cases."""
    ids = {test.id for test in tests}
    own = [each for test in tests for each in test.confirmations if each.test in ids]
    failures, runs = facts.counted_once(own)
    if not own:
        failures, runs = sum(t.failures for t in tests), sum(t.runs for t in tests)
    bounds = [test.flake_bound for test in tests if test.flake_bound is not None]
    seen = f"{facts.out_of(failures, runs)} failed"
    if bounds and any(test.random for test in tests):
        is_pooled = any(each.pooled_cases > 1 for each in own)
        rate = "average rate" if is_pooled else "rate"
        parts = [f"{seen} ({rate} at most {wording.upper_bound(max(bounds))})"]
    elif failures:
        parts = [f"{seen}, no more often than before"]
    else:
        parts = ["passes, and its runs did not differ"]
    faults = [g for test in tests for g in test.guards if g.name == "faults"]
    if tests[0].verdict == "stabilised":
        failed = sum(test.baseline_failures for test in tests)
        made = sum(test.baseline_runs for test in tests)
        parts += [f"{facts.out_of(failed, made)} failed before"] if failed else []
    elif any(test.checks_little for test in tests):
        parts.append("checks little")
    elif faults and all(guard.passed for guard in faults):
        parts.append("no injected fault is newly missed")
    return "; ".join(parts)


def _leaders(tests: Sequence[TestResult]) -> dict[str, TestResult]:
    """For each test whose message only points to another's result, that result."""
    leading = (test for test in tests if test.draft or test.replays)
    by_pointer = {words(remark("tune.see", test=test.id)): test for test in leading}
    last_lines = {test.id: test.message.rpartition("\n")[2] for test in tests}
    return {
        id: by_pointer[line] for id, line in last_lines.items() if line in by_pointer
    }


def _fails(test: TestResult) -> bool:
    return bool(test.failures) or test.verdict == "rejected"


def _confirmed(tests: list[TestResult]) -> Row:
    notes = list(dict.fromkeys(note for test in tests for note in test.cautions))
    lines = [Fact("note", note) for note in wording.first_few(notes, 3)]
    unvaried = sorted({seed for test in tests for seed in test.unvaried})
    if unvaried:
        lines.append(Fact("seeds", facts.unvaried(unvaried)))
    is_cure = tests[0].verdict == "stabilised"
    return _row(tests, Group(tests).shown, "stabilised" if is_cure else "", lines)


def _draft(tests: list[TestResult]) -> Row:
    test = next(test for test in tests if test.draft)
    assert test.draft
    lines = list(_why(test))
    if test.draft.finish:
        lines = [Fact("so far", facts.draft_failures(test, test.draft))]
    return _row(tests, test, test.reason or "", lines)


def _other(tests: list[TestResult]) -> Row:
    """A function without a change is shown by its most informative case."""

    def rank(test: TestResult) -> tuple[float, ...]:
        is_rejected = test.verdict == "rejected"
        return is_rejected, test.failures, len(test.guards), test.seconds or 0

    test = max(tests, key=rank)
    lines = list(_why(test))
    if len({each.reason for each in tests}) > 1:
        lines.insert(0, Fact("case", test.id))
    return _row(tests, test, facts.headline(test), lines)


def _why(test: TestResult) -> Iterator[Fact]:
    sentence, _, detail = test.message.strip().partition("\n")
    # Results that an earlier release stored have no short detail.
    details = [sentence, *(test.detail or gist(detail)).split("\n")]
    if test.verdict == "rejected":
        details += map(gist, guards.sentences(test, "failed")[:1])
    for line in filter(None, details):
        yield Fact("why", clip(line))
    if test.failures:
        yield Fact("failures", facts.failures(test))
    for replay in test.replays[:1]:
        yield Fact("replay", replay.command, is_command=True)
    if test.remedy:
        yield Fact("next", test.remedy)


def _row(
    tests: list[TestResult], lead: TestResult, verdict: str, lines: list[Fact]
) -> Row:
    group = Group(tests)
    return Row(group, lead, *group.seconds, verdict, lines)


def _added_seconds(row: Row) -> float:
    return 0 if row.after is None else row.after - (row.before or 0)


def _unlisted(rows: Sequence[Row]) -> str:
    if not rows:
        return ""
    reasons = Counter(row.group.shown.reason or row.verdict for row in rows)
    counts = ", ".join(f"{count:,} {name}" for name, count in reasons.most_common())
    functions = wording.count(len(rows), "more test function")
    seconds = sum(row.before or 0 for row in rows)
    time = f", {wording.duration(seconds)} in all" if seconds else ""
    return f"Not listed: {functions} ({counts}){time}."
