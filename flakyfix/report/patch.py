"""The comments that open a patch file: its evidence, and the ids of its tests."""

import json
import re
from contextlib import suppress

from flakyfix.core.results import Report, TestResult
from flakyfix.report import groups, marks, overview, totals
from flakyfix.report.escaping import inert
from flakyfix.report.text import describe

_IDS = "Tests, for flakyfix: "
_HEADER = re.compile(rb"(?:#.*\n)*\s*")


def header(report: Report) -> str:
    """The opening of the patch that holds the confirmed changes."""
    lines = [marks.PATCH_FIRST_LINE, ""]
    changed = [test for test in report.tests if test.changes]
    lines += _results(changed)
    lines += totals.sentences(report)
    if report.repeat:
        lines.append(f"Repeat the tuning: {report.repeat}")
    lines.append("Check it on your own hardware: flakyfix verify PATCH")
    return _commented(lines, changed)


def draft_header(report: Report) -> str:
    """The opening of the patch that holds the drafts."""
    lines = [
        marks.DRAFT_FIRST_LINE,
        "Nothing speaks against it so far, but its proof is unfinished:",
        "it may make a test flaky, or make it miss a fault.",
        "",
    ]
    lines += _results([test for test in report.tests if test.draft])
    lines.append("To try it at your own risk, `git apply` it from the repository root.")
    return _commented(lines, overview.drafted(report.tests))


def tests_in(content: bytes) -> list[str]:
    """The ids in a file's header. Files of 0.2.0 and before have none."""
    listed = re.search(rf"^# {_IDS}(\[.*)".encode(), content, re.MULTILINE)
    with suppress(ValueError):
        return list(map(str, json.loads(listed[1]))) if listed else []
    return []


def diff_in(content: bytes) -> bytes:
    return _HEADER.sub(b"", content, count=1)


def _results(tests: list[TestResult]) -> list[str]:
    lines = []
    for group in groups.by_function(tests):
        lines += [*describe(group, is_brief=True), ""]
    return lines


def _commented(lines: list[str], tests: list[TestResult]) -> str:
    """Every line is a comment, so no id or message can pass for the start of a diff."""
    # Without a `#`, `inert` finds nothing in the JSON to change.
    ids = json.dumps([test.id for test in tests]).replace("#", "\\u0023")
    lines = [*lines, _IDS + ids]
    comments = [f"# {line}".rstrip() for line in inert("\n".join(lines)).split("\n")]
    return "\n".join(comments) + "\n\n"
