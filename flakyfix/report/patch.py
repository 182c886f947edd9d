"""The evidence in brief that opens a patch file."""

from flakyfix.core.results import Report
from flakyfix.report import marks, wording
from flakyfix.report.text import describe, inert


def header(report: Report) -> str:
    """The opening of the patch that holds the confirmed changes."""
    lines = [marks.PATCH_FIRST_LINE, ""]
    for test in report.tests:
        if test.changes:
            lines += [*describe(test), ""]
    lines += wording.totals(report)
    if report.repeat:
        lines.append(f"Repeat the tuning: {report.repeat}")
    lines.append("Check it on your own hardware: flakyfix verify PATCH")
    return _commented(lines)


def draft_header(report: Report) -> str:
    """The opening of the patch that holds the drafts."""
    lines = [marks.DRAFT_FIRST_LINE, ""]
    for test in report.tests:
        if test.draft:
            lines += [*describe(test), ""]
    return _commented(lines)


def _commented(lines: list[str]) -> str:
    """Every line is a comment, so no id or message can pass for the start of a diff."""
    comments = [f"# {line}".rstrip() for line in inert("\n".join(lines)).split("\n")]
    return "\n".join(comments) + "\n\n"
