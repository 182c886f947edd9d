"""A pull-request description or comment. Every string of a report is taken as someone else's text.

GitHub finds mentions, references and links after it has undone backslash escapes, so only code spans and fences
keep text inert.
"""

import re
from collections.abc import Iterator, Sequence

from flakyfix.core.results import Assertion, Report, TestResult
from flakyfix.report import wording
from flakyfix.report.text import REPLAYS_SHOWN, inert

COMMENT_BYTES = 65_536  # GitHub counts characters; counting bytes stays under that too
_ENTRIES_SHOWN = 10
_LINE_CHARACTERS = 600
_MESSAGE_CHARACTERS = 3000
_CLOSING_BYTES = 200  # kept free for the sentences that say what was left out

_WORD = re.compile(r"(?:`([^`]+)`|(\S+?))([.,;:]?)(?!\S)")
_PLAIN_WORD = re.compile(
    r"\(?(?:[A-Za-z]+(?:['/-][A-Za-z]+)*|[-+]?[0-9][0-9.,]*(?:e[-+][0-9]+)?[%x]?)\)?\??|->"
)
# GitHub's parser stops counting backticks at 80, so a longer run could not be enclosed.
_LONG_BACKTICKS = re.compile(r"`{40,}")


def code(text: str) -> str:
    """A code span, on one line."""
    text = (
        _enclosable(_clip(text, _LINE_CHARACTERS)).replace("\n", "\\n").strip() or " "
    )
    ticks = "`" * (_longest_backticks(text) + 1)
    padding = " " if "`" in text else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"


def fence(text: str, language: str = "text") -> str:
    text = _enclosable(text).removesuffix("\n")
    ticks = "`" * max(3, _longest_backticks(text) + 1)
    return f"{ticks}{language}\n{text}\n{ticks}"


def prose(text: str) -> str:
    """Ordinary words and numbers as they are, and any other word as code. Further lines, being an error, are code."""

    def word(found: re.Match[str]) -> str:
        quoted, bare, punctuation = found.groups()
        return (
            found[0]
            if bare and _PLAIN_WORD.fullmatch(bare)
            else code(quoted or bare) + punctuation
        )

    sentence, _, rest = (
        " ".join(part.split())
        for part in _clip(text, _LINE_CHARACTERS).strip().partition("\n")
    )
    return _WORD.sub(word, sentence) + (f" {code(rest)}" if rest else "")


def render(
    report: Report,
    *,
    title: str = "flakyfix",
    limit: int = COMMENT_BYTES,
    apply_hint: str = "",
) -> str:
    """At most `limit` bytes. `title` and `apply_hint` are our own Markdown; the hint follows the diff."""
    heading = f"## {title}\n\n{wording.tally(report)}. {' '.join(wording.totals(report))}".rstrip()
    room = limit - _size(heading) - _size(apply_hint) - _CLOSING_BYTES

    # A cut diff would not apply, so it is whole or absent, and it may not crowd out the evidence.
    diff = [_diff(report)] if report.diff else []
    if diff and _size(diff[0]) > room * 3 // 4:
        diff = ["The diff is too large to show here."]
    room -= sum(map(_size, diff))

    tests = []
    for test in wording.news_first(report):
        block = "\n\n".join(_test(test))
        if _size(block) > room:
            break
        tests.append(block)
        room -= _size(block)
    if left_out := len(report.tests) - len(tests):
        tests.append(
            f"{wording.count(left_out, 'more test')} did not fit here. The HTML report has them all."
        )

    footer = "\n\n".join(_footer(report))
    blocks = [
        heading,
        *tests,
        *diff,
        apply_hint,
        footer if _size(footer) <= room else "",
    ]
    return "\n\n".join(block for block in blocks if block) + "\n"


def _test(test: TestResult) -> Iterator[str]:
    yield f"### {code(test.id)}: {prose(wording.headline(test))}"
    sentence, _, seen = test.message.strip().partition("\n")
    if sentence:
        yield f"**{'Why' if test.reason else 'Result'}:** {prose(sentence)}"
    if seen:
        yield fence(_clip(seen, _MESSAGE_CHARACTERS))
    changes = [
        f"**Change:** {code(change.name)} {wording.number(change.old)} → {wording.number(change.new)}"
        f" in {code(f'{change.path}:{change.line}')}"
        + (", at this test's call only" if change.narrowed else "")
        for change in test.changes
    ]
    rows = [
        *_some(changes),
        *(f"**Fails:** {prose(sentence)}" for sentence in wording.failed_guards(test)),
        *(
            f"**{label.capitalize()}:** {sentence.replace('->', '→')}"
            for label, sentence in wording.facts(test)
        ),
        *([f"**Next:** {prose(test.remedy)}"] if test.remedy else []),
    ]
    if rows:
        yield _bullets(rows)
    if evidence := list(_evidence(test)):
        yield from _details("Evidence", evidence)


def _evidence(test: TestResult) -> Iterator[str]:
    guards = [
        f"Passed {prose(name)}: {prose(detail)}"
        for name, detail in wording.passed_guards(test)
    ]
    assertions = [_assertion(assertion) for assertion in wording.closest(test)]
    notes = [f"Note: {prose(note)}" for note in test.notes]
    if rows := [*_some(guards), *_some(assertions), *_some(notes)]:
        yield _bullets(rows)
    if test.replays:
        yield "Replay a failing seed:"
        commands = [
            _clip(replay.command, _LINE_CHARACTERS)
            for replay in test.replays[:REPLAYS_SHOWN]
        ]
        yield fence("\n".join(commands), "sh")


def _assertion(assertion: Assertion) -> str:
    lines = [f"{code(' '.join(assertion.text.split()))} at {code(assertion.where)}"]
    for when, spread in wording.spreads(assertion):
        lines.append(
            f"  - {f'{when}: ' if assertion.after else ''}{wording.closeness(assertion, spread)}"
        )
    return "\n".join(lines)


def _diff(report: Report) -> str:
    # A Markdown parser ends a line at a carriage return, and U+FFFD stands for bytes that are not UTF-8.
    exact = _enclosable(report.diff) == report.diff and "\ufffd" not in report.diff
    warning = (
        ""
        if exact
        else "\n\nThis diff holds bytes that cannot be shown. Apply the patch file, not a copy of it."
    )
    return fence(report.diff, "diff") + warning


def _footer(report: Report) -> Iterator[str]:
    if report.notes:
        yield _bullets(_some([f"Note: {prose(note)}" for note in report.notes]))
    blocks = []
    if report.repeat:
        blocks.append(fence(_clip(report.repeat, _MESSAGE_CHARACTERS), "sh"))
    rows = _some(
        [f"{code(name)}: {code(value)}" for name, value in report.environment.items()]
    )
    if cost := wording.cost(report):
        rows.append(cost)
    if rows:
        blocks.append(_bullets(rows))
    if blocks:
        yield from _details("How to repeat this", blocks)


def _details(summary: str, blocks: Sequence[str]) -> list[str]:
    return [f"<details><summary>{summary}</summary>", *blocks, "</details>"]


def _bullets(rows: Sequence[str]) -> str:
    return "\n".join(f"- {row}" for row in rows)


def _some(entries: list[str]) -> list[str]:
    more = len(entries) - _ENTRIES_SHOWN
    return entries[:_ENTRIES_SHOWN] + ([f"and {more:,} more"] if more > 0 else [])


def _clip(text: str, characters: int) -> str:
    return text if len(text) <= characters else text[:characters] + "…"


def _enclosable(text: str) -> str:
    return _LONG_BACKTICKS.sub(lambda run: f"[{len(run[0])} backticks]", inert(text))


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _size(block: str) -> int:
    return len(block.encode()) + len("\n\n")
