"""The evidence in brief that opens a patch file."""

from flakyfix.core.results import Report, TestResult
from flakyfix.report import groups, marks, totals
from flakyfix.report.escaping import inert
from flakyfix.report.text import describe


def header(report: Report) -> str:
    """The opening of the patch that holds the confirmed changes."""
    lines = [marks.PATCH_FIRST_LINE, ""]
    lines += _results([test for test in report.tests if test.changes])
    lines += totals.sentences(report)
    if report.repeat:
        lines.append(f"Repeat the tuning: {report.repeat}")
    lines.append("Check it on your own hardware: flakyfix verify PATCH")
    return _commented(lines)


def draft_header(report: Report) -> str:
    """The opening of the patch that holds the drafts."""
    lines = [
        marks.DRAFT_FIRST_LINE,
        "Nothing speaks against it so far, but its proof is unfinished:",
        "it may make a test flaky, or make it miss a fault.",
        "",
    ]
    lines += _results([test for test in report.tests if test.draft])
    if report.quick:
        lines.append(totals.quick_draft_scope())
    lines.append("To try it at your own risk, `git apply` it from the repository root.")
    return _commented(lines)


def _results(tests: list[TestResult]) -> list[str]:
    lines = []
    for group in groups.arrange(tests):
        lines += [*describe(group), ""]
    return lines


def _commented(lines: list[str]) -> str:
    """Every line is a comment, so no id or message can pass for the start of a diff."""
    comments = [f"# {line}".rstrip() for line in inert("\n".join(lines)).split("\n")]
    return "\n".join(comments) + "\n\n"
