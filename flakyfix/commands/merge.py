"""`flakyfix merge`: one patch, one draft and one report from the exports of shards."""

import argparse
import shlex
from collections.abc import Sequence
from pathlib import Path

from flakyfix.commands import common, patch_files
from flakyfix.pipeline.importing import read_exports
from flakyfix.pipeline.merging import merge
from flakyfix.report.merged import inert_command
from flakyfix.store.exports import Export


def run(options: argparse.Namespace) -> int:
    checkout, settings = common.prepare(options)
    output = Path(options.output)
    patch_files.require_usable(checkout, output)
    folders = list(map(Path, options.folders))
    exports = list(read_exports(checkout, settings, folders).values())
    found = merge(
        checkout.root, exports, finishing_command(exports[0], options.folders)
    )
    report = found.report
    try:
        report = patch_files.write_patch(checkout, output, report, found.diff)
        report = patch_files.write_draft(checkout, output, report, found.draft_diff)
    finally:
        common.finish(checkout, report, options)
    return 0


def finishing_command(export: Export, folders: Sequence[str]) -> str:
    """The export's own command, made to continue the confirmations in `folders`."""
    arguments = shlex.split(inert_command(export.repeat))[2:]
    imports = [f"--import={folder}" for folder in dict.fromkeys(folders)]
    return shlex.join(["flakyfix", "tune", *imports, *arguments])
