"""`flakyfix tune`: search, confirm, write the patch."""

import argparse
import os
from dataclasses import replace
from pathlib import Path

from flakyfix.commands import common, outputs
from flakyfix.core.errors import UserError
from flakyfix.git import patches
from flakyfix.git.checkout import Checkout
from flakyfix.pipeline.catalogue import Target
from flakyfix.pipeline.choosing import Wish
from flakyfix.pipeline.lab import open_lab
from flakyfix.pipeline.suite import tune
from flakyfix.report import patch, progress


def run(options: argparse.Namespace) -> int:
    checkout, settings = common.prepare(options)
    output = Path(options.output)
    outputs.require_writable(output, (".patch", ".diff"))
    wish = Wish(
        [Target.parse(checkout, typed) for typed in options.tests],
        common.count(options.slowest, "--slowest"),
        Path(options.durations) if options.durations else None,
        os.environ.get("PRE_COMMIT_FROM_REF", "HEAD")
        if options.changed == "HEAD"
        else options.changed,
    )
    paths = [target.path for target in wish.targets]
    with (
        progress.on_stderr() as shown,
        open_lab(checkout, settings, shown, paths) as lab,
    ):
        report, diff = tune(lab, wish)
    report = common.with_command(report, options)
    try:
        if diff:
            report = replace(report, patch=outputs.shown_path(checkout, output))
            outputs.write_whole(
                output, patch.header(report).encode(errors="replace") + diff
            )
            if options.apply:
                _apply(checkout, diff, output)
                report = replace(report, applied=True)
        elif output.is_file() and (
            output.name == "flakyfix.patch" or outputs.is_ours(output)
        ):
            output.unlink()  # or it would pass for this call's result
    finally:
        common.finish(checkout, report, options)
    return 0


def _apply(checkout: Checkout, diff: bytes, output: Path) -> None:
    try:
        files = patches.patched(checkout.root, diff)
    except UserError:
        message = (
            "The lines to edit changed while flakyfix ran, so nothing was applied."
        )
        raise UserError(
            "source-changed",
            message,
            f"The patch is in {output}. Tune again for the new code.",
        ) from None
    for path, content in files.items():
        if content is not None:
            outputs.write_whole(checkout.root / path, content)
