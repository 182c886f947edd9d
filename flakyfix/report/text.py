"""The summary for a terminal or a CI log."""

import shlex
from collections.abc import Iterable, Iterator

from flakyfix.core.results import Report, TestResult
from flakyfix.report import facts, groups, guards, margins, overview, totals, wording
from flakyfix.report.escaping import inert as inert
from flakyfix.report.escaping import one_line
from flakyfix.report.groups import Group

# With these, one test's result fits on a screen. JSON and the page hold the rest.
_ASSERTIONS_SHOWN = 5
_REPLAYS_SHOWN = 3
_CHANGES_SHOWN = 4
_RESULTS_SHOWN = 25

_LABEL_WIDTH = len("also reaches ")


def render(report: Report, verbose: bool = False) -> str:
    """Safe to print. `measure` is asked for figures, so it gets them in any case."""
    blocks: list[str] = []
    if report.command != "measure":
        blocks += _overview(report)
    if verbose or report.command == "measure":
        results = ["\n".join(describe(group)) for group in groups.arrange(report.tests)]
        blocks += results if verbose else wording.first_few(results, _RESULTS_SHOWN)
    if verbose and report.command == "tune":
        blocks.append(report.diff.rstrip("\n"))
    if verbose and report.draft_diff:
        blocks.append("DRAFT, not confirmed:\n" + report.draft_diff.rstrip("\n"))
    blocks.append("\n".join(_ending(report, verbose)))
    return inert("\n\n".join(block for block in blocks if block))


def table_row(first: str, second: str, lines: Iterable[str]) -> Iterator[str]:
    """Two columns of times, beside the first of the lines."""
    for line in lines:
        yield f"{first:>9} {second:>9}  {one_line(line)}"
        first = second = ""


def _overview(report: Report) -> Iterator[str]:
    found = overview.of(report)
    is_tuning = report.command == "tune"
    finish = [f"To finish the proof: {one_line(command)}" for command in found.finish]
    others = "No change, the slowest first" if is_tuning else "Not accepted"
    tables = [
        ("Confirmed" if is_tuning else "Accepted", found.confirmed, []),
        ("Drafts, not confirmed", found.drafts, finish),
        (others, found.others, [found.unlisted]),
    ]
    for title, table, closing in tables:
        has_after = any(row.after is not None for row in table)
        columns = ("before", "after") if has_after else ("time", "")
        shown = ["\n".join(_row(row, table is found.confirmed)) for row in table]
        lines = wording.first_few(shown, _RESULTS_SHOWN)
        if lines:
            yield "\n".join([*table_row(*columns, [title]), *lines, *closing]).rstrip()


def _row(row: overview.Row, is_confirmed: bool) -> Iterator[str]:
    lines = [f"{row.group.name}{row.group.extent}: {row.verdict}".removesuffix(": ")]
    lines += wording.first_few(
        list(map(wording.change, row.group.changes)), _CHANGES_SHOWN
    )
    if is_confirmed:
        lines.append(overview.evidence(row.group.tests))
    for label, content, _ in row.lines:
        lines.append(content if label == "why" else f"{label}: {content}")
    return table_row(wording.times(row.before), wording.times(row.after), lines)


def describe(group: Group, is_brief: bool = False) -> Iterator[str]:
    """The lines about one result, not yet made inert.

    If it `is_brief`, the guards that passed and the margins are left out.
    """
    test = group.shown
    changes = [one_line(wording.change(change)) for change in group.changes]

    yield f"{one_line(group.name)}{group.extent}: {facts.headline_of(group, test)}"
    yield from rows("why" if test.reason else "result", [test.message])
    yield from rows("draft change" if test.draft else "change", changes)
    if test.verdict == "rejected":
        yield from rows("FAILS", guards.sentences(test, "failed"))
    for fact in facts.of(group):
        yield from rows(fact.label, [fact.text])
    passed = {} if is_brief else guards.passed(test)
    yield from rows("passed", [": ".join(each) for each in passed.items()])
    yield from rows("no evidence", guards.sentences(test, "no-evidence"))
    yield from rows("margins", [] if is_brief else _margins(test))
    yield from rows("replay", _replays(test))
    yield from rows("note", test.notes)
    yield from rows("next", [test.remedy])


def rows(label: str, entries: list[str]) -> Iterator[str]:
    """Indented lines, of which only the first has the label."""
    for entry in filter(None, entries):
        for line in entry.rstrip().split("\n"):
            yield f"  {label:<{_LABEL_WIDTH}}{line}".rstrip()
            label = ""


def _margins(test: TestResult) -> list[str]:
    assertions = margins.closest(test)
    lines = []
    for assertion in assertions[:_ASSERTIONS_SHOWN]:
        source = " ".join(assertion.text.split())
        lines.append(f"{assertion.where}  {source}")
        lines += [f"  {sentence}" for sentence in margins.sentences(assertion)]
    if len(assertions) > _ASSERTIONS_SHOWN:
        lines.append(f"and {len(assertions) - _ASSERTIONS_SHOWN:,} more with more room")
    return lines


def _replays(test: TestResult) -> list[str]:
    if not test.replays:
        return []
    shown = test.replays
    if test.verdict != "measured":  # `measure` is asked for all the failing seeds
        shown = shown[:_REPLAYS_SHOWN]
    lines = [replay.command for replay in shown]
    left_out = len(test.replays) - len(shown)
    if left_out:
        lines.append(f"and {left_out:,} more in --json and --html")
    error = shown[0].message.strip()
    if error not in test.message:
        lines.append(f"seed {shown[0].seed} failed with: {error}")
    return lines


def _ending(report: Report, verbose: bool) -> Iterator[str]:
    if len(report.tests) != 1:
        yield f"{totals.tally(report)}."
    yield from report.notes
    yield from totals.sentences(report)
    cost = totals.cost(report)
    if cost:
        yield cost
    is_whole = report.command == "measure" and len(report.tests) <= _RESULTS_SHOWN
    if report.tests and not verbose and not is_whole:
        yield "For all results, guards and margins: flakyfix report --verbose"
    if report.command == "tune":
        yield from _files_written(report)


def _files_written(report: Report) -> Iterator[str]:
    if report.draft_patch:
        yield f"A draft, which is not confirmed, is in {report.draft_patch}."
    if not report.patch:
        yield (
            "No change is confirmed yet."
            if report.draft_patch
            else "No patch was written."
        )
    elif report.applied:
        yield f"The change is applied to your checkout. The patch is in {report.patch}."
    else:
        # The path must not be taken for an option.
        prefix = "./" if report.patch.startswith("-") else ""
        path = shlex.quote(prefix + report.patch)
        yield f"To apply the patch, run this from the repository root: git apply {path}"
