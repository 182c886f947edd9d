"""`flakyfix verify`: hold a patch, or the uncommitted change, to the promise."""

import argparse
from dataclasses import replace
from pathlib import Path

from flakyfix.commands import common, outputs
from flakyfix.core.errors import UserError
from flakyfix.git.revision import Revision
from flakyfix.lab.project import opened
from flakyfix.lab.reporter import Reporter
from flakyfix.proof.verify import verify
from flakyfix.report.progress import on_stderr


def run(options: argparse.Namespace) -> int:
    checkout, settings = common.prepare(options)
    if options.patch and options.base:
        raise UserError("bad-setting", "Give a patch or --base, not both.")
    overlay = shown_patch = None
    if options.patch:
        revision = Revision.of_patch(checkout, Path(options.patch))
        overlay = revision.after  # the patch may not be applied
        shown_patch = outputs.shown_path(checkout, Path(options.patch))
    else:
        revision = Revision.of_checkout(checkout, options.base)
    paths = revision.differing()
    total = common.total_budget(settings)
    with (
        on_stderr() as progress,
        opened(checkout, settings, progress, paths, total, overlay) as project,
    ):
        found = verify(project, revision, options.knobs_only, total)
        report = Reporter(project, total).of_verification(found)
    report = replace(common.with_command(report, options), patch=shown_patch)
    common.finish(checkout, report, options)
    # What could not be shown has not passed.
    return 0 if all(test.verdict == "accepted" for test in report.tests) else 1
