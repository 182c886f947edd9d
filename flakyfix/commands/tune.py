"""`flakyfix tune`: search, confirm, and write the patch and the draft."""

import argparse
import os
import shlex
from dataclasses import replace
from pathlib import Path

from flakyfix.commands import common, outputs
from flakyfix.config.settings import whole_number
from flakyfix.core.errors import UserError
from flakyfix.core.results import Report
from flakyfix.git import patches
from flakyfix.git.checkout import Checkout
from flakyfix.pipeline.adapters import opened
from flakyfix.pipeline.catalogue import Target
from flakyfix.pipeline.choosing import Selection
from flakyfix.pipeline.reporting import Reporter
from flakyfix.pipeline.suite import diff_of, total_budget, tune
from flakyfix.report import patch
from flakyfix.report.progress import on_stderr
from flakyfix.report.remarks import clock

_DRAFT_NAME = "flakyfix.draft.patch"


def run(options: argparse.Namespace) -> int:
    checkout, settings = common.prepare(options)
    output = Path(options.output)
    draft_file = output.with_name(_DRAFT_NAME)
    if output.name == _DRAFT_NAME:
        message = f"{_DRAFT_NAME} is kept for drafts."
        raise UserError("bad-output", message, "Choose another name.")
    outputs.require_writable(checkout, output)
    selection = _selection(checkout, options)
    paths = [target.path for target in selection.targets]
    total = total_budget(settings)
    with on_stderr() as progress, opened(checkout, settings, progress, paths) as space:
        tuned = tune(space, settings, selection, total, progress)
        report = Reporter(space, settings, total).of_tuning(tuned)
        diff = diff_of(space.snapshot, tuned.accepted)
        draft_diff = diff_of(space.snapshot, tuned.drafted)
    report = _with_finishing_command(common.with_command(report, options), options)
    try:
        if diff:
            report = replace(report, patch=outputs.shown_path(checkout, output))
            _write(checkout, output, patch.header(report), diff)
        else:
            outputs.remove_stale(checkout, output)
        if draft_diff:
            shown = outputs.shown_path(checkout, draft_file)
            header = patch.draft_header(replace(report, draft_patch=shown))
            _write(checkout, draft_file, header, draft_diff)
            report = replace(report, draft_patch=shown)
        else:
            outputs.remove_stale(checkout, draft_file)
        if diff and options.apply and not tuned.was_interrupted:
            _apply(checkout, diff, output)
            report = replace(report, applied=True)
    finally:
        common.finish(checkout, report, options)
    if tuned.was_interrupted:
        raise KeyboardInterrupt
    return 0


def _selection(checkout: Checkout, options: argparse.Namespace) -> Selection:
    changed = options.changed
    if changed == "HEAD":  # as a hook on a range of commits, take the whole range
        changed = os.environ.get("PRE_COMMIT_FROM_REF", "HEAD")
    most = common.MOST_TESTS_OR_RUNS
    return Selection(
        targets=[Target.parse(checkout, typed) for typed in options.tests],
        slowest=whole_number(options.slowest, "--slowest", 1, most),
        durations=Path(options.durations) if options.durations else None,
        changed=changed,
    )


def _with_finishing_command(report: Report, options: argparse.Namespace) -> Report:
    """The same command, with a budget that is enough for every draft."""
    drafts = [test.draft for test in report.tests if test.draft]
    budgets = [draft.needed_budget for draft in drafts if draft.needed_budget]
    if not budgets:
        return report
    name, *rest = common.without_options(options.typed, ["--budget", "--total-budget"])
    command = shlex.join(["flakyfix", name, "--budget", clock(max(budgets)), *rest])
    tests = []
    for test in report.tests:
        if test.draft and test.draft.needed_budget:
            test = replace(test, draft=replace(test.draft, finish=command))
        tests.append(test)
    return replace(report, tests=tests)


def _write(checkout: Checkout, file: Path, header: str, diff: bytes) -> None:
    outputs.write_output(checkout, file, header.encode(errors="replace") + diff)


def _apply(checkout: Checkout, diff: bytes, output: Path) -> None:
    try:
        files = patches.patched(checkout.root, diff)
    except UserError:
        raise UserError(
            "source-changed",
            "The lines to edit changed while flakyfix ran, so nothing was applied.",
            f"The patch is in {output}. Tune again for the new code.",
        ) from None
    for path, content in files.items():
        if content is not None:
            outputs.write_whole(checkout.root / path, content)
