"""The evidence in brief that opens a patch file."""

from flakyfix.core.results import Report
from flakyfix.report import wording
from flakyfix.report.text import describe, inert


def header(report: Report) -> str:
    """Every line is a comment, so nothing in a test's id or message can pass for the start of a diff."""
    lines = [
        "flakyfix wrote this patch. Apply it from the repository root with `git apply`.",
        "",
    ]
    for test in report.tests:
        if test.changes:
            lines += [*describe(test), ""]
    lines += wording.totals(report)
    if report.repeat:
        lines.append(f"Repeat the tuning: {report.repeat}")
    lines.append("Check it on your own hardware: flakyfix verify PATCH")
    return (
        "".join(
            f"# {line}".rstrip() + "\n" for line in inert("\n".join(lines)).split("\n")
        )
        + "\n"
    )
