"""The evidence as one page, which loads nothing and runs no script."""

import base64
import re

from flakyfix.core.results import Report
from flakyfix.report import charts, facts, groups, guards, margins, totals, wording
from flakyfix.report.templates import filled

# For each test. A plot takes a fifth of a screen, so those with more room are listed.
ASSERTIONS_PLOTTED = 6

# Anywhere but at the start or after a "diff" line, "--- x" removes the line "-- x".
_FILE_HEADER = re.compile(
    r"(?:^diff .*\n(?:index .*\n)?|\A)--- .*\n\+\+\+ (?:b/)?(.*?)\t?\n", re.MULTILINE
)


def render(report: Report) -> str:
    return filled(
        "page.html.jinja",
        report=report,
        arranged=groups.arrange(report.tests),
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
