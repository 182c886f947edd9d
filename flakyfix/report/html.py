"""The evidence as one page, which loads nothing and runs no script."""

import base64

import jinja2

from flakyfix.core.results import Report
from flakyfix.report import charts, wording
from flakyfix.report.text import printable

ASSERTIONS_PLOTTED = 6  # for each test; those with more room are listed


def render(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("flakyfix.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(picture=_picture, diff_lines=_diff_lines)
    page = environment.get_template("page.html.jinja")
    return printable(
        page.render(
            report=report, wording=wording, charts=charts, plotted=ASSERTIONS_PLOTTED
        )
    )


def _picture(svg: bytes) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


def _diff_lines(diff: str) -> list[tuple[str, str]]:
    """Each line with its style. Of a file's header, only the line that names it is kept."""
    lines = []
    in_header = True
    for line in diff.replace("\r\n", "\n").removesuffix("\n").split("\n"):
        in_header = (in_header or line.startswith("diff ")) and not line.startswith(
            "@@"
        )
        if in_header and line.startswith("+++ "):
            lines.append(
                ("file", line.removeprefix("+++ ").removeprefix("b/").rstrip("\t"))
            )
        elif not (in_header and line.startswith(("diff ", "index ", "--- "))):
            lines.append(
                (
                    {"+": "added", "-": "removed", "@": "hunk"}.get(
                        line[:1], "context"
                    ),
                    line,
                )
            )
    return lines
