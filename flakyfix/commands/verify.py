"""`flakyfix verify`: judge a patch, or the uncommitted change."""

import argparse
from dataclasses import replace
from pathlib import Path

from flakyfix.commands import common, outputs
from flakyfix.core.errors import UserError
from flakyfix.pipeline.lab import open_lab
from flakyfix.pipeline.revision import Revision
from flakyfix.pipeline.verifying import verify
from flakyfix.report import progress


def run(options: argparse.Namespace) -> int:
    checkout, settings = common.prepare(options)
    if options.patch and options.base:
        raise UserError("bad-setting", "Give a patch or --base, not both.")
    file = Path(options.patch) if options.patch else None
    revision = (
        Revision.of_patch(checkout, file)
        if file
        else Revision.of_checkout(checkout, options.base)
    )
    overlay = revision.after if file else None
    with (
        progress.on_stderr() as shown,
        open_lab(checkout, settings, shown, revision.differing(), overlay) as lab,
    ):
        report = verify(lab, revision, options.knobs_only)
    report = replace(
        common.with_command(report, options),
        patch=outputs.shown_path(checkout, file) if file else None,
    )
    common.finish(checkout, report, options)
    # What could not be shown has not passed.
    return 0 if all(test.verdict == "accepted" for test in report.tests) else 1
