"""`flakyfix merge`: one patch, one draft and one report from the exports of shards."""

import argparse
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from flakyfix.commands import common, patch_files
from flakyfix.commands.finishing import with_finishing_command
from flakyfix.git.checkout import Checkout
from flakyfix.lab.reporter import Patches
from flakyfix.report.merged import inert_command
from flakyfix.shards.imports import read_exports
from flakyfix.shards.merge import merge
from flakyfix.store.exports import Export


def run(options: argparse.Namespace) -> int:
    checkout, settings = common.prepare(options)
    output = Path(options.output)
    patch_files.require_usable(checkout, output)
    folders = list(map(Path, options.folders))
    exports = list(read_exports(checkout, settings, folders).values())
    found = merged(checkout, exports, options.folders)
    report = found.report
    try:
        report = patch_files.write_patch(checkout, output, report, found.diff)
        report = patch_files.write_draft(checkout, output, report, found.draft_diff)
    finally:
        common.finish(checkout, report, options)
    return 0


def merged(
    checkout: Checkout, exports: Sequence[Export], folders: Sequence[str]
) -> Patches:
    """Each draft gets a command: `--import` if it lacks only runs, else the first."""
    first = min(exports, key=lambda export: export.started)
    arguments = shlex.split(inert_command(first.repeat))[2:]
    imports = [f"--import={folder}" for folder in dict.fromkeys(folders)]
    finish = shlex.join(["flakyfix", "tune", *imports, *arguments])
    found = merge(checkout.root, exports, finish)
    report = with_finishing_command(found.report, ["tune", *arguments], checkout.root)
    return replace(found, report=report)
