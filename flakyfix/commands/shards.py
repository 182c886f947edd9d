"""The options `--shard` and `--export` of `tune`."""

import argparse
from contextlib import suppress
from pathlib import Path

from flakyfix.commands import common, outputs
from flakyfix.core.errors import UserError
from flakyfix.core.shards import MOST_SHARDS, WHOLE, Shard
from flakyfix.git.checkout import is_tracked
from flakyfix.lab.project import Project
from flakyfix.lab.reporter import Reporter
from flakyfix.shards.export import Exporter
from flakyfix.store import export_files
from flakyfix.store.exports import Export


def parse(typed: str | None) -> Shard:
    if typed is None:
        return WHOLE
    index, _, count = typed.partition("/")
    try:
        return Shard(int(index), int(count))
    except ValueError:
        raise UserError(
            "bad-setting",
            f"--shard is {typed!r}; expected I/N, such as 1/4, with I from 1 to N"
            f" and N up to {MOST_SHARDS:,}.",
        ) from None


def require_writable(folder: Path, shard: Shard) -> None:
    """Make the folder before any run, so that a slip does not waste the runs."""
    file = export_files.file_in(folder, shard)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        problem = str(error.strerror).lower()
    else:
        if not is_tracked(file) and export_files.may_replace(file):
            return
        problem = "git tracks it, or flakyfix did not write it"
    message = f"Cannot write {file}: {problem}."
    raise UserError("bad-output", message, "Choose another folder.")


def exporter(
    project: Project,
    reporter: Reporter,
    shard: Shard,
    options: argparse.Namespace,
) -> Exporter:
    """Without `--export`, it writes no file."""

    def save(export: Export) -> None:
        if options.export:
            # Added runs must not replace the export that they add to.
            call = export.call if options.imports else ""
            file = export_files.file_in(Path(options.export), shard, call)
            outputs.write_whole(file, export_files.encode(export))

    repeat = common.command_of(options, without=["--shard", "--import"])
    made = Exporter(project, reporter, shard, repeat, save)
    if options.export:
        earlier = export_files.file_in(Path(options.export), shard)
        with suppress(UserError):  # there is none, or it is of another format
            made.inherit(export_files.read(earlier))
    return made
