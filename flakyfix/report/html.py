"""The evidence as one page, which loads nothing and runs no script."""

import base64
import re

from flakyfix.core.results import Report
from flakyfix.report import (
    charts,
    facts,
    groups,
    guards,
    margins,
    overview,
    totals,
    wording,
)
from flakyfix.report.templates import filled

# For each test. A plot takes a fifth of a screen, so those with more room are listed.
ASSERTIONS_PLOTTED = 6

# Anywhere but at the start or after a "diff" line, "--- x" removes the line "-- x".
_FILE_HEADER = re.compile(
    r"(?:^diff .*\n(?:index .*\n)?|\A)--- .*\n\+\+\+ (?:b/)?(.*?)\t?\n", re.MULTILINE
)


def render(report: Report) -> str:
    arranged, found = groups.arrange(report.tests), overview.of(report)
    listed = [(group, group.shown) for group in arranged]
    if is_brief := report.command == "tune":
        rows = (*found.confirmed, *found.drafts, *found.others)
        listed = [(row.group, row.lead) for row in rows]
    sections = {t.id: at for at, group in enumerate(arranged, 1) for t in group.tests}
    return filled(
        "page.html.jinja",
        report=report,
        arranged=arranged,
        index=[(group, test, sections[test.id]) for group, test in listed],
        unlisted=found.unlisted if is_brief else "",
        plotted=ASSERTIONS_PLOTTED,
        picture=_picture,
        split_diff=_split_diff,
        charts=charts,
        facts=facts,
        groups=groups,
        guards=guards,
        margins=margins,
        totals=totals,
        wording=wording,
    )


def _picture(svg: bytes) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


def _split_diff(diff: str) -> list[str]:
    """What precedes the first file, and then each file's name and its hunks in turn."""
    return _FILE_HEADER.split(diff.replace("\r\n", "\n"))
