"""The patch and the draft, as `tune` and `merge` write them.

An earlier call's file may hold hours of work. Unless this call has finished with its
tests, it stays where it is, or is kept under another name if this call needs its own.
"""

import itertools
import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from flakyfix.commands import outputs
from flakyfix.core.errors import UserError
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import remark
from flakyfix.core.results import Report
from flakyfix.git import patches
from flakyfix.git.checkout import Checkout
from flakyfix.report import overview, patch
from flakyfix.report.remarks import words

_DRAFT_NAME = "flakyfix.draft.patch"
# These say that the call could not judge a test, not that an earlier change is wrong.
_UNJUDGED = (Reason.BUDGET, Reason.TIMED_OUT, Reason.SKIPPED, Reason.ALWAYS_FAILS)


def draft_beside(output: Path) -> Path:
    return output.with_name(_DRAFT_NAME)


def require_usable(checkout: Checkout, output: Path) -> None:
    if output.name == _DRAFT_NAME:
        message = f"{_DRAFT_NAME} is kept for drafts."
        raise UserError("bad-output", message, "Choose another name.")
    outputs.require_writable(checkout, output)


def write_patch(
    checkout: Checkout, file: Path, report: Report, diff: bytes, stopped: bool = False
) -> Report:
    """Returns the report, naming the file if there is one."""
    finished = None if stopped else _judged(report)
    report = _make_way(checkout, file, report, diff, finished)
    if diff:
        report = replace(report, patch=outputs.shown_path(checkout, file))
        _write(checkout, file, patch.header(report), diff)
    return report


def write_draft(
    checkout: Checkout, output: Path, report: Report, diff: bytes, stopped: bool = False
) -> Report:
    """As `write_patch`, for the file beside `output`."""
    file = draft_beside(output)
    drafted = {test.id for test in overview.drafted(report.tests)}
    finished = None if stopped else _judged(report) | drafted
    report = _make_way(checkout, file, report, diff, finished)
    if diff:
        report = replace(report, draft_patch=outputs.shown_path(checkout, file))
        _write(checkout, file, patch.draft_header(report), diff)
    return report


def _judged(report: Report) -> set[str]:
    return {test.id for test in report.tests if test.reason not in _UNJUDGED}


def _make_way(
    checkout: Checkout,
    file: Path,
    report: Report,
    diff: bytes,
    finished: Collection[str] | None,
) -> Report:
    """Deal with an earlier call's `file`. `finished` is None after Ctrl-C."""
    earlier = outputs.earlier_content(checkout, file)
    if earlier is None or (diff and patch.diff_in(earlier) == diff):
        return report
    if finished is not None and _is_outdated(checkout, earlier, finished):
        if not diff:
            outputs.remove_stale(checkout, file)
        return report
    shown = outputs.shown_path(checkout, file)
    note = remark("note.earlier-stays", file=shown)
    if diff:
        names = (file.with_name(f"{file.stem}.{n}.patch") for n in itertools.count(1))
        kept = next(name for name in names if not os.path.lexists(name))
        outputs.write_whole(kept, earlier)
        new_name = outputs.shown_path(checkout, kept)
        note = remark("note.earlier-moved", file=shown, kept=new_name)
    return replace(report, notes=[*report.notes, words(note)])


def _is_outdated(checkout: Checkout, earlier: bytes, finished: Collection[str]) -> bool:
    tests, diff = patch.tests_in(earlier), patch.diff_in(earlier)
    if not diff or (tests and all(test in finished for test in tests)):
        return True
    return _applies(checkout, diff, reverse=True) and not _applies(checkout, diff)


def _applies(checkout: Checkout, diff: bytes, reverse: bool = False) -> bool:
    try:
        patches.patched(checkout.root, diff, reverse)
    except UserError:
        return False
    return True


def _write(checkout: Checkout, file: Path, header: str, diff: bytes) -> None:
    outputs.write_output(checkout, file, header.encode(errors="replace") + diff)
