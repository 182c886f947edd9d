"""The summary for a terminal or a CI log."""

import re
import shlex
from collections.abc import Iterator

from flakyfix.core.results import Report, TestResult
from flakyfix.report import wording

ASSERTIONS_SHOWN = 5
REPLAYS_SHOWN = 3
_LABEL_WIDTH = 13

# Controls but tab and newline, other line breaks, marks that reorder text, and surrogates, which cannot be encoded.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
# CI runners obey `::` at the start of a trimmed line, and `##[` or `##vso[` anywhere in it.
_LEADING_COMMAND = re.compile(r"^([^\S\n]*)::", re.MULTILINE)
_INLINE_COMMAND = re.compile(r"##(vso)?\[", re.IGNORECASE)


def printable(text: str) -> str:
    """Spell control characters as escapes."""
    return _UNPRINTABLE.sub(
        lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n")
    )


def inert(text: str) -> str:
    """Text that neither a terminal nor a CI runner will obey."""
    return _INLINE_COMMAND.sub(
        r"##\1\\[", _LEADING_COMMAND.sub(r"\1\\::", printable(text))
    )


def render(report: Report) -> str:
    blocks = ["\n".join(describe(test)) for test in report.tests]
    if report.command == "tune" and report.diff:
        blocks.append(report.diff.rstrip("\n"))
    blocks.append("\n".join(_ending(report)))
    return inert("\n\n".join(block for block in blocks if block))


def describe(test: TestResult) -> Iterator[str]:
    """The lines about one test, not yet made inert."""
    yield f"{_one_line(test.id)}: {wording.headline(test)}"
    yield from _rows("why" if test.reason else "result", [test.message])
    yield from _rows(
        "change", [_one_line(wording.change(change)) for change in test.changes]
    )
    yield from _rows(
        "FAILS", wording.failed_guards(test) if test.verdict == "rejected" else []
    )
    for label, sentence in wording.facts(test):
        yield from _rows(label, [sentence])
    yield from _rows("guards", _guards(test))
    if test.verdict == "measured" or test.failures or test.replays:
        yield from _rows("margins", _margins(test))
    yield from _rows("replay", _replays(test))
    yield from _rows("note", test.notes)
    yield from _rows("next", [test.remedy])


def _one_line(text: str) -> str:
    return text.replace("\n", "\\n")


def _rows(label: str, entries: list[str]) -> Iterator[str]:
    lines = [line for entry in entries if entry for line in entry.rstrip().split("\n")]
    for index, line in enumerate(lines):
        yield f"  {'' if index else label:<{_LABEL_WIDTH}}{line}".rstrip()


def _guards(test: TestResult) -> list[str]:
    """Names only, but for the two guards whose figures the other rows do not imply."""
    passed = dict(wording.passed_guards(test))
    details = [
        f"{name}: {passed[name]}" for name in ("headroom", "faults") if name in passed
    ]
    return [f"passed {', '.join(passed)}", *details] if passed else []


def _margins(test: TestResult) -> list[str]:
    assertions = wording.closest(test)
    lines = []
    for assertion in assertions[:ASSERTIONS_SHOWN]:
        lines.append(f"{assertion.where}  {' '.join(assertion.text.split())}")
        for label, spread in wording.spreads(assertion):
            lines.append(
                f"  {f'{label}: ' if assertion.after else ''}{wording.closeness(assertion, spread)}"
            )
    if len(assertions) > ASSERTIONS_SHOWN:
        lines.append(f"and {len(assertions) - ASSERTIONS_SHOWN:,} more with more room")
    return lines


def _replays(test: TestResult) -> list[str]:
    """`measure` is asked for the failing seeds, so it lists them all."""
    shown = test.replays if test.verdict == "measured" else test.replays[:REPLAYS_SHOWN]
    lines = [replay.command for replay in shown]
    if len(test.replays) > len(shown):
        lines.append(
            f"and {len(test.replays) - len(shown):,} more in --json and --html"
        )
    error = shown[0].message.strip() if shown else ""
    if error and error not in test.message:
        lines.append(f"seed {shown[0].seed} failed with: {error}")
    return lines


def _ending(report: Report) -> Iterator[str]:
    if len(report.tests) != 1:
        yield f"{wording.tally(report)}."
    yield from report.notes
    yield from wording.totals(report)
    if cost := wording.cost(report):
        yield cost
    if report.command != "tune":
        return
    if not report.patch:
        yield "No patch was written."
    elif report.applied:
        yield f"The change is applied to your checkout. The patch is in {report.patch}."
    else:
        path = f"./{report.patch}" if report.patch.startswith("-") else report.patch
        yield f"To apply it, run this from the repository root: git apply {shlex.quote(path)}"
