"""A pull-request description or comment.

Every string of a report is taken as someone else's text, and escaped.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from flakyfix.core.results import Assertion, Change, Report, TestResult
from flakyfix.report import facts, groups, guards, margins, totals, wording
from flakyfix.report.escaping import clip, code, enclosable, fence, prose
from flakyfix.report.groups import Group
from flakyfix.report.text import REPLAYS_SHOWN

# GitHub's limit is in characters. Counting bytes stays under it too.
COMMENT_BYTES = 65_536

# Of changes, guards, assertions or notes, so that one test cannot fill the comment.
_ENTRIES_SHOWN = 10
# A test's error is cut to 2,000 characters, and our own sentence comes before it.
_MESSAGE_CHARACTERS = 3000
# Kept free for the sentences that say what was left out.
_CLOSING_BYTES = 200
# A diff may not crowd out the evidence for it.
_DIFF_SHARE = 0.75

_DRAFT_WARNING = (
    "**Draft, not confirmed.** Nothing speaks against this change so far, but its"
    " proof is unfinished."
)
_INEXACT_WARNING = (
    "This diff holds bytes that cannot be shown. Apply the patch file, not a copy"
    " of it."
)


def render(
    report: Report,
    *,
    title: str = "flakyfix",
    limit: int = COMMENT_BYTES,
    apply_hint: str = "",
) -> str:
    """At most `limit` bytes.

    `title` and `apply_hint` are our own Markdown. The hint follows the diff.
    """
    opening = " ".join([f"{totals.tally(report)}.", *totals.sentences(report)])
    heading = f"## {title}\n\n{opening}"
    room = limit - _size(heading, apply_hint, _DRAFT_WARNING) - _CLOSING_BYTES

    room_for_diffs = int(room * _DIFF_SHARE)
    diff = _diff(report.diff, room_for_diffs)
    draft = _diff(report.draft_diff, room_for_diffs - _size(diff))
    room -= _size(diff, draft)
    results = _results(report, room)
    room -= _size(*results)

    blocks = [heading, *results, diff, apply_hint]
    if draft:
        blocks += [_DRAFT_WARNING, draft]
    footer = "\n\n".join(_footer(report))
    if _size(footer) <= room:
        blocks.append(footer)
    return "\n\n".join(block for block in blocks if block) + "\n"


def summary_table(tests: Sequence[TestResult], room: int) -> str:
    """The changes and seconds of each test function, the greatest saving first."""
    by_function = defaultdict(list)
    for test in tests:
        by_function[groups.function_of(test.id)].append(test)
    lines = ["| Test | Change | Before (s) | After (s) |", "|---|---|--:|--:|"]
    left_out = len(by_function)
    room -= _size(*lines) + _CLOSING_BYTES
    for cases in sorted(by_function.values(), key=_saving, reverse=True):
        row = _summary_row(cases)
        room -= _size(row)
        if room < 0:
            lines.append(f"| {wording.count(left_out, 'more test')} | | | |")
            break
        lines.append(row)
        left_out -= 1
    return "\n".join(lines)


def _summary_row(cases: Sequence[TestResult]) -> str:
    group = Group(list(cases))
    changes = dict.fromkeys(
        f"{code(change.name)} {_values(change)}"
        for case in cases
        for change in case.changes
    )
    name = code(group.name) + group.extent
    if any(case.checks_little for case in cases):
        name += " (checks little)"
    cells = [
        name,
        ", ".join(_some(list(changes))),
        _seconds([case.seconds for case in cases]),
        _seconds([case.seconds_after for case in cases]),
    ]
    # A bar ends the cell even inside a code span.
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _saving(cases: Sequence[TestResult]) -> float:
    return sum((case.seconds or 0) - (case.seconds_after or 0) for case in cases)


def _seconds(times: Sequence[float | None]) -> str:
    """Their sum; empty unless all were measured."""
    if None in times:
        return ""
    return f"{sum(filter(None, times)):,.2f}"


def _results(report: Report, room: int) -> list[str]:
    """As many whole results as fit, the most important first."""
    blocks = []
    left_out = len(report.tests)
    for group in groups.arrange(report.tests):
        block = "\n\n".join(_result(group))
        room -= _size(block)
        if room < 0:
            break
        blocks.append(block)
        left_out -= len(group.tests)
    if left_out:
        tests = wording.count(left_out, "more test")
        blocks.append(f"{tests} did not fit here. The HTML report has them all.")
    return blocks


def _result(group: Group) -> Iterator[str]:
    test = group.shown
    yield f"### {code(group.name)}{group.extent}: {prose(facts.headline(test))}"
    sentence, _, error = test.message.strip().partition("\n")
    if sentence:
        yield _labelled(facts.message_label(test), prose(sentence))
    if error:
        yield fence(clip(error, _MESSAGE_CHARACTERS))
    rows = _rows(group)
    if rows:
        yield _bullets(rows)
    yield from details("Evidence", list(_evidence(test)))


def _rows(group: Group) -> list[str]:
    test = group.shown
    label = facts.change_label(test)
    rows = _some([_labelled(label, _change(each)) for each in groups.proposed(test)])
    for sentence in guards.failed(test):
        rows.append(_labelled("fails", prose(sentence)))
    for fact in facts.of(group):
        if fact.is_command:
            rows.append(_labelled(fact.label, code(fact.text)))
        else:
            rows.append(_labelled(fact.label, prose(fact.text).replace(" -> ", " → ")))
    for sentence in guards.without_evidence(test):
        rows.append(_labelled("no evidence", prose(sentence)))
    if test.remedy:
        rows.append(_labelled("next", prose(test.remedy)))
    return rows


def _change(change: Change) -> str:
    place = code(f"{change.path}:{change.line}")
    return (
        f"{code(change.name)} {_values(change)} in {place}{wording.narrowing(change)}"
    )


def _values(change: Change) -> str:
    return f"{wording.number(change.old)} → {wording.number(change.new)}"


def _evidence(test: TestResult) -> Iterator[str]:
    passed = [
        f"Passed {prose(name)}: {prose(detail)}" for name, detail in guards.passed(test)
    ]
    assertions = [_assertion(assertion) for assertion in margins.closest(test)]
    # There are about a dozen kinds of guard, and a reviewer wants to see each.
    rows = wording.first_few(passed, 2 * _ENTRIES_SHOWN)
    rows += _some(assertions) + _notes(test.notes)
    if rows:
        yield _bullets(rows)
    if test.replays:
        commands = [clip(replay.command) for replay in test.replays[:REPLAYS_SHOWN]]
        yield "Replay a failing seed:"
        yield fence("\n".join(commands), "sh")


def _assertion(assertion: Assertion) -> str:
    source = " ".join(assertion.text.split())
    lines = [f"{code(source)} at {code(assertion.where)}"]
    lines += [f"  - {sentence}" for sentence in margins.sentences(assertion)]
    return "\n".join(lines)


def _diff(diff: str, room: int) -> str:
    """Whole or absent, since a cut diff would not apply."""
    if not diff:
        return ""
    block = fence(diff, "diff")
    # A Markdown parser ends a line at a carriage return, and U+FFFD stands for
    # bytes that are not UTF-8.
    if enclosable(diff) != diff or "\ufffd" in diff:
        block += f"\n\n{_INEXACT_WARNING}"
    if _size(block) > room:
        return "The diff is too large to show here."
    return block


def _footer(report: Report) -> Iterator[str]:
    if report.notes:
        yield _bullets(_notes(report.notes))
    blocks = []
    if report.repeat:
        blocks.append(fence(clip(report.repeat, _MESSAGE_CHARACTERS), "sh"))
    environment = report.environment.items()
    rows = _some([f"{code(name)}: {code(value)}" for name, value in environment])
    cost = totals.cost(report)
    if cost:
        rows.append(cost)
    if rows:
        blocks.append(_bullets(rows))
    yield from details("How to repeat this", blocks)


def _notes(notes: list[str]) -> list[str]:
    return _some([f"Note: {prose(note)}" for note in notes])


def _labelled(label: str, markdown: str) -> str:
    return f"**{label.capitalize()}:** {markdown}"


def details(summary: str, blocks: Sequence[str]) -> list[str]:
    """A section that is folded until it is clicked; nothing if it would be empty."""
    if not blocks:
        return []
    return [f"<details><summary>{summary}</summary>", *blocks, "</details>"]


def _bullets(rows: Sequence[str]) -> str:
    return "\n".join(f"- {row}" for row in rows)


def _some(entries: list[str]) -> list[str]:
    return wording.first_few(entries, _ENTRIES_SHOWN)


def _size(*blocks: str) -> int:
    """The bytes that the blocks take, each with the blank line after it."""
    return sum(len(f"{block}\n\n".encode()) for block in blocks)
