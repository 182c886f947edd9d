"""The summary for a terminal or a CI log."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from flakyfix.core.results import Report, TestResult
from flakyfix.report import facts, groups, guards, margins, totals, wording
from flakyfix.report.escaping import inert as inert
from flakyfix.report.escaping import one_line
from flakyfix.report.groups import Group

# With these, one test's result fits on a screen. JSON and the page hold the rest.
ASSERTIONS_SHOWN = 5
REPLAYS_SHOWN = 3
DRAFT_DIFF_TITLE = "DRAFT, not confirmed:"

_LABEL_WIDTH = len("also reaches ")
# The other rows imply the figures of every other guard.
_GUARDS_WITH_DETAIL = ("headroom", "faults")


def render(report: Report) -> str:
    """The whole summary, safe to print."""
    blocks = ["\n".join(describe(group)) for group in groups.arrange(report.tests)]
    if report.command == "tune":
        blocks.append(report.diff.rstrip("\n"))
    if report.draft_diff:
        blocks.append(f"{DRAFT_DIFF_TITLE}\n" + report.draft_diff.rstrip("\n"))
    blocks.append("\n".join(_ending(report)))
    return inert("\n\n".join(block for block in blocks if block))


def describe(group: Group) -> Iterator[str]:
    """The lines about one result, not yet made inert."""
    test = group.shown
    changes = [one_line(wording.change(change)) for change in groups.proposed(test)]

    yield f"{one_line(group.name)}{group.extent}: {facts.headline(test)}"
    yield from rows(facts.message_label(test), [test.message])
    yield from rows(facts.change_label(test), changes)
    if test.verdict == "rejected":
        yield from rows("FAILS", guards.failed(test))
    for fact in facts.of(group):
        yield from rows(fact.label, [fact.text])
    yield from rows("guards", _passed_guards(test))
    yield from rows("no evidence", _further_gaps(test))
    if test.verdict == "measured" or test.failures:
        yield from rows("margins", _margins(test))
    yield from rows("replay", _replays(test))
    yield from rows("note", test.notes)
    yield from rows("next", [test.remedy])


def rows(label: str, entries: list[str]) -> Iterator[str]:
    """Indented lines, of which only the first has the label."""
    for entry in filter(None, entries):
        for line in entry.rstrip().split("\n"):
            yield f"  {label:<{_LABEL_WIDTH}}{line}".rstrip()
            label = ""


def _passed_guards(test: TestResult) -> list[str]:
    details = dict(guards.passed(test))
    if not details:
        return []
    lines = [f"passed {', '.join(details)}"]
    for name in _GUARDS_WITH_DETAIL:
        if name in details:
            lines.append(f"{name}: {details[name]}")
    return lines


def _further_gaps(test: TestResult) -> list[str]:
    """The guards without evidence, but for those that the message has explained."""
    said = test.message.partition("\n")[2]
    unsaid = [guard for guard in test.guards if guard.detail not in said]
    return guards.without_evidence(replace(test, guards=unsaid))


def _margins(test: TestResult) -> list[str]:
    assertions = margins.closest(test)
    lines = []
    for assertion in assertions[:ASSERTIONS_SHOWN]:
        source = " ".join(assertion.text.split())
        lines.append(f"{assertion.where}  {source}")
        lines += [f"  {sentence}" for sentence in margins.sentences(assertion)]
    if len(assertions) > ASSERTIONS_SHOWN:
        lines.append(f"and {len(assertions) - ASSERTIONS_SHOWN:,} more with more room")
    return lines


def _replays(test: TestResult) -> list[str]:
    if not test.replays:
        return []
    shown = test.replays
    if test.verdict != "measured":  # `measure` is asked for all the failing seeds
        shown = shown[:REPLAYS_SHOWN]
    lines = [replay.command for replay in shown]
    left_out = len(test.replays) - len(shown)
    if left_out:
        lines.append(f"and {left_out:,} more in --json and --html")
    error = shown[0].message.strip()
    if error not in test.message:
        lines.append(f"seed {shown[0].seed} failed with: {error}")
    return lines


def _ending(report: Report) -> Iterator[str]:
    if len(report.tests) != 1:
        yield f"{totals.tally(report)}."
    yield from report.notes
    yield from totals.sentences(report)
    cost = totals.cost(report)
    if cost:
        yield cost
    if report.command == "tune":
        yield from _files_written(report)


def _files_written(report: Report) -> Iterator[str]:
    if report.draft_patch and not report.patch:
        yield "No change is confirmed yet."
    if report.draft_patch:
        yield f"A draft, which is not confirmed, is in {report.draft_patch}."
    if report.patch and report.applied:
        yield (
            f"The change is applied to your checkout. The patch is in {report.patch}."
        )
    elif report.patch:
        subject = "it"
        if report.draft_patch:
            subject = "the confirmed change"
        command = f"git apply {_as_argument(report.patch)}"
        yield f"To apply {subject}, run this from the repository root: {command}"
    elif not report.draft_patch:
        yield "No patch was written."


def _as_argument(path: str) -> str:
    """Quoted for the shell, and not to be taken for an option."""
    if path.startswith("-"):
        path = f"./{path}"
    return shlex.quote(path)
