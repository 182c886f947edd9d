"""A pull request's description or comment: one screen, and then folded evidence.

Every string of a report is taken as someone else's text, and escaped.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from flakyfix.core.results import Report
from flakyfix.report import groups, overview, text, totals, wording
from flakyfix.report.escaping import clip, code, enclosable, fence, prose
from flakyfix.report.overview import Row

# GitHub's limit is in characters. Counting bytes stays under it too.
COMMENT_BYTES = 65_536

_ROWS_SHOWN = 15  # fill a screen
_CHANGES_SHOWN = 4  # in one row
_NOTES_SHOWN = 5
_RESULT_CHARACTERS = 6000  # so that one test cannot fill the evidence
# Kept free for the folds, and for the sentences that say what was left out.
_OWN_BYTES = 1000
# Of the room that is left, so that neither a list nor a diff crowds out the rest.
_LIST_SHARE = 0.25
_DIFF_SHARE = 0.75

_OPENING = (
    "This changes how much work the tests below do. Their tolerances, seeds and"
    " expected results stay as they are."
)
_DRAFT_WARNING = (
    "**Draft, not confirmed.** Nothing speaks against this change so far, but its"
    " proof is unfinished."
)
_INEXACT_WARNING = (
    "This diff holds bytes that cannot be shown. Apply the patch file, not a copy"
    " of it."
)


class _Page:
    """Blocks of Markdown, and the bytes that are left for more."""

    def __init__(self, limit: int) -> None:
        self._blocks: list[str] = []
        self._room = limit - _OWN_BYTES

    def __str__(self) -> str:
        return "\n\n".join(self._blocks) + "\n"

    def add(self, *blocks: str) -> None:
        self._blocks += filter(None, blocks)
        self._room -= sum(map(_size, blocks))

    def fitting(self, entries: Sequence[str], share: float = _LIST_SHARE) -> list[str]:
        """As many of the first entries as fit into a share of the room."""
        room, kept = share * self._room, []
        for entry in entries:
            room -= _size(entry)
            if room < 0:
                break
            kept.append(entry)
        return kept

    def add_some(self, entries: Sequence[str], share: float = _LIST_SHARE) -> None:
        kept = self.fitting(entries, share)
        self.add(*kept)
        if len(kept) < len(entries):
            more = len(entries) - len(kept)
            self.add(f"{more:,} more did not fit here. The HTML report has them all.")

    def add_diff(self, diff: str) -> None:
        """Whole or absent, since a cut diff would not apply."""
        block = fence(diff, "diff")
        # A Markdown parser ends a line at a carriage return, and U+FFFD stands for
        # bytes that are not UTF-8.
        if enclosable(diff) != diff or "\ufffd" in diff:
            block += f"\n\n{_INEXACT_WARNING}"
        if diff:
            fitting = self.fitting([block], _DIFF_SHARE)
            self.add(*fitting or ["The diff is too large to show here."])


def description(report: Report, limit: int = COMMENT_BYTES) -> str:
    """The text of a pull request, which holds the confirmed changes only."""
    report = replace(report, tests=[test for test in report.tests if test.changes])
    page = _Page(limit)
    page.add(_OPENING)
    _add_confirmed(page, report, overview.of(report).confirmed)
    _add_evidence(page, report, report.diff)
    return str(page)


def render(
    report: Report,
    *,
    title: str = "flakyfix",
    limit: int = COMMENT_BYTES,
    apply_hint: str = "",
) -> str:
    """All results, in at most `limit` bytes.

    `title` and `apply_hint` are our own Markdown. The hint follows the diff.
    """
    found, page = overview.of(report), _Page(limit)
    page.add(f"## {title}", f"{totals.tally(report)}.")
    _add_confirmed(page, report, found.confirmed)
    page.add_diff(report.diff)
    page.add(apply_hint)
    if found.drafts:
        page.add(_DRAFT_WARNING)
        finish = [f"To finish the proof: {code(command)}" for command in found.finish]
        page.add_some([*map(_entry, found.drafts), *finish])
        page.add_diff(report.draft_diff)
    if report.command != "measure":
        page.add_some([*map(_entry, found.others), prose(found.unlisted)])
    page.add_some(wording.first_few(list(map(prose, report.notes)), _NOTES_SHOWN))
    _add_evidence(page, report, "")
    return str(page)


def _add_confirmed(page: _Page, report: Report, rows: Sequence[Row]) -> None:
    if not rows:
        return
    shown = rows[:_ROWS_SHOWN] if rows[_ROWS_SHOWN + 1 :] else rows
    lines = page.fitting([_table_row(row) for row in shown])
    if len(lines) < len(rows):
        lines.append(
            f"| {wording.count(len(rows) - len(lines), 'more test')} | | | | |"
        )
    head = [
        "| Test | Change | Before (s) | After (s) | Evidence |",
        "|---|---|--:|--:|---|",
    ]
    page.add("\n".join([*head, *lines]), " ".join(totals.sentences(report)))
    notes = [
        f"- {code(row.group.name)}: {prose(fact.text)}"
        for row in rows
        for fact in row.lines
    ]
    page.add("\n".join(page.fitting(wording.first_few(notes, _NOTES_SHOWN))))


def _table_row(row: Row) -> str:
    cells = [
        code(row.group.name) + row.group.extent,
        _changes(row),
        *("" if each is None else f"{each:,.2f}" for each in (row.before, row.after)),
        overview.evidence(row.group.tests),
    ]
    # A bar ends the cell even inside a code span.
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _changes(row: Row) -> str:
    changes = dict.fromkeys(
        f"{code(each.name)} {wording.number(each.old)} → {wording.number(each.new)}"
        for each in row.group.changes
    )
    return ", ".join(wording.first_few(list(changes), _CHANGES_SHOWN))


def _entry(row: Row) -> str:
    parts = [prose(row.verdict), wording.times(row.before, row.after), _changes(row)]
    title = f"{code(row.group.name)}{row.group.extent}"
    lines = [f"{title}: {'; '.join(filter(None, parts)).replace(' -> ', ' → ')}"]
    for label, content, is_command in row.lines:
        shown = code(content) if is_command else prose(content)
        lines.append(f"- **{label.capitalize()}:** {shown}")
    return "\n".join(lines)


def _add_evidence(page: _Page, report: Report, diff: str) -> None:
    is_open = " open" if report.command == "measure" else ""
    page.add(f"<details{is_open}><summary>Evidence for each test</summary>")
    page.add(*page.fitting(list(_how_to_repeat(report))))
    page.add_diff(diff)
    results = ("\n".join(text.describe(g)) for g in groups.arrange(report.tests))
    page.add_some([fence(clip(each, _RESULT_CHARACTERS)) for each in results], 1)
    page.add("</details>")


def _how_to_repeat(report: Report) -> Iterator[str]:
    if report.repeat:
        yield f"To repeat this: {code(report.repeat)}"
    versions = ", ".join(map(" ".join, report.environment.items()))
    if versions:
        yield f"Measured with {code(versions)}. {totals.cost(report)}".strip()


def _size(block: str) -> int:
    """The bytes that a block takes, with the blank line after it."""
    return len(f"{block}\n\n".encode())
