"""The patch and the draft, as `tune` and `merge` write them."""

from dataclasses import replace
from pathlib import Path

from flakyfix.commands import outputs
from flakyfix.core.errors import UserError
from flakyfix.core.results import Report
from flakyfix.git.checkout import Checkout
from flakyfix.report import patch

_DRAFT_NAME = "flakyfix.draft.patch"


def require_usable(checkout: Checkout, output: Path) -> None:
    if output.name == _DRAFT_NAME:
        message = f"{_DRAFT_NAME} is kept for drafts."
        raise UserError("bad-output", message, "Choose another name.")
    outputs.require_writable(checkout, output)


def write_patch(checkout: Checkout, file: Path, report: Report, diff: bytes) -> Report:
    """Returns the report, naming the file if there is one."""
    if not diff:
        outputs.remove_stale(checkout, file)
        return report
    report = replace(report, patch=outputs.shown_path(checkout, file))
    _write(checkout, file, patch.header(report), diff)
    return report


def write_draft(
    checkout: Checkout, output: Path, report: Report, diff: bytes
) -> Report:
    """As `write_patch`, for the file beside `output`."""
    file = output.with_name(_DRAFT_NAME)
    if not diff:
        outputs.remove_stale(checkout, file)
        return report
    report = replace(report, draft_patch=outputs.shown_path(checkout, file))
    _write(checkout, file, patch.draft_header(report), diff)
    return report


def _write(checkout: Checkout, file: Path, header: str, diff: bytes) -> None:
    outputs.write_output(checkout, file, header.encode(errors="replace") + diff)
