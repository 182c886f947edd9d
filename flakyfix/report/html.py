"""The evidence as one page, which loads nothing and runs no script."""

import base64
from typing import NamedTuple

from flakyfix.core.results import Report
from flakyfix.report import (
    charts,
    facts,
    groups,
    guards,
    margins,
    marks,
    totals,
    wording,
)
from flakyfix.report.escaping import printable
from flakyfix.report.templates import template

# For each test. A plot takes a fifth of a screen, so those with more room are listed.
ASSERTIONS_PLOTTED = 6

_LINE_STYLES = {"+": "added", "-": "removed", "@": "hunk"}


class DiffLine(NamedTuple):
    """A line of a diff, and its class in page.css."""

    style: str
    text: str


def render(report: Report) -> str:
    """The whole page. It can always be encoded as UTF-8."""
    page = template("page.html.jinja", picture=_picture, diff_lines=_diff_lines).render(
        opening=marks.PAGE_OPENING,
        report=report,
        arranged=groups.arrange(report.tests),
        plotted=ASSERTIONS_PLOTTED,
        charts=charts,
        facts=facts,
        groups=groups,
        guards=guards,
        margins=margins,
        totals=totals,
        wording=wording,
    )
    return printable(page)


def _picture(svg: bytes) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


def _diff_lines(diff: str) -> list[DiffLine]:
    """Of a file's header, only the line that names the file is kept."""
    lines = []
    # Outside a header, "--- x" is the removal of the line "-- x".
    in_header = True
    for line in diff.replace("\r\n", "\n").removesuffix("\n").split("\n"):
        if line.startswith("diff "):
            in_header = True
        elif line.startswith("@@"):
            in_header = False

        if in_header and line.startswith("+++ "):
            path = line.removeprefix("+++ ").removeprefix("b/").rstrip("\t")
            lines.append(DiffLine("file", path))
        elif not in_header or not line.startswith(("diff ", "index ", "--- ")):
            lines.append(DiffLine(_LINE_STYLES.get(line[:1], "context"), line))
    return lines
