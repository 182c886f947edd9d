"""`flakyfix tune`: search, confirm, and write the patch and the draft."""

import argparse
import os
from dataclasses import replace
from functools import partial
from pathlib import Path

from flakyfix.commands import common, outputs, patch_files, shards
from flakyfix.commands.finishing import tests_to_finish, with_finishing_command
from flakyfix.commands.merge import merged
from flakyfix.config.settings import Settings, whole_number
from flakyfix.core.budget import Budget
from flakyfix.core.errors import UserError
from flakyfix.core.shards import Shard
from flakyfix.git import patches
from flakyfix.git.checkout import Checkout
from flakyfix.lab.catalogue import Target
from flakyfix.lab.project import diff_of, opened
from flakyfix.lab.reporter import Patches, Reporter
from flakyfix.report.progress import on_stderr
from flakyfix.shards.imports import read_exports, require_origin
from flakyfix.shards.seed_slices import run_slices
from flakyfix.shards.split import choose_share
from flakyfix.tune.selection import Selection
from flakyfix.tune.suite import tune


def run(options: argparse.Namespace) -> int:
    checkout, settings = common.prepare(options)
    output = Path(options.output)
    patch_files.require_usable(checkout, output)
    selection, shard = _selection(checkout, options), shards.parse(options.shard)
    if options.export:
        shards.require_writable(Path(options.export), shard)
    total = common.total_budget(settings)
    work = _continue if options.imports else _tune
    found = work(checkout, settings, selection, shard, total, options)
    report = common.with_command(found.report, options)
    stopped = total.was_interrupted
    try:
        report = patch_files.write_patch(checkout, output, report, found.diff, stopped)
        report = patch_files.write_draft(
            checkout, output, report, found.draft_diff, stopped
        )
        if found.diff and options.apply and not stopped:
            _apply(checkout, found.diff, output)
            report = replace(report, applied=True)
    finally:
        common.finish(checkout, report, options)
    if stopped:
        raise KeyboardInterrupt
    return 0


def _tune(
    checkout: Checkout,
    settings: Settings,
    selection: Selection,
    shard: Shard,
    total: Budget,
    options: argparse.Namespace,
) -> Patches:
    paths = [target.path for target in selection.targets]
    with (
        on_stderr() as progress,
        opened(checkout, settings, progress, paths, total) as project,
    ):
        reporter = Reporter(project, total)
        choice, split = choose_share(project, selection, shard, total)
        export = None
        if options.export:
            exporter = shards.exporter(project, reporter, shard, options)
            export = partial(exporter.of_tuning, split=split.name)
        tuned = tune(project, choice, total, export)
        if export:
            export(tuned, finished=not total.was_interrupted)
        snapshot = project.workspace.snapshot
        report = reporter.of_tuning(tuned)
        draft = patch_files.draft_beside(Path(options.output))
        python = project.workspace.interpreter.executable
        return Patches(
            with_finishing_command(report, options.typed, checkout.root, draft),
            diff_of(snapshot, tuned.accepted, python),
            diff_of(snapshot, tuned.drafted, python),
        )


def _continue(
    checkout: Checkout,
    settings: Settings,
    selection: Selection,
    shard: Shard,
    total: Budget,
    options: argparse.Namespace,
) -> Patches:
    """`--import`: the result is the merge of the imports and this call's runs."""
    imported = read_exports(checkout, settings, list(map(Path, options.imports)))
    exports = list(imported.values())
    paths = [target.path for target in selection.targets]
    with (
        on_stderr() as progress,
        opened(checkout, settings, progress, paths, total) as project,
    ):
        exporter = shards.exporter(project, Reporter(project, total), shard, options)
        require_origin(imported, exporter.origin, "this call")
        own = run_slices(project, exports, selection.targets, exporter, total)
    folders = [*options.imports, *filter(None, [options.export])]
    found = merged(checkout, [*exports, own], folders)
    return replace(found, report=replace(found.report, cost=own.cost))


def _selection(checkout: Checkout, options: argparse.Namespace) -> Selection:
    changed = options.changed
    if changed == "HEAD":  # as a hook on a range of commits, take the whole range
        changed = os.environ.get("PRE_COMMIT_FROM_REF", "HEAD")
    most = common.MOST_TESTS_OR_RUNS
    tests, durations = common.tests_and_durations(options)
    if options.finish:
        tests += tests_to_finish(checkout, Path(options.finish), Path(options.output))
    return Selection(
        targets=[Target.parse(checkout, typed) for typed in tests],
        slowest=whole_number(options.slowest, "--slowest", 1, most),
        durations=durations,
        changed=changed,
    )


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
