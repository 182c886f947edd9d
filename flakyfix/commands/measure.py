"""`flakyfix measure`: failure rate, time and margins."""

import argparse

from flakyfix.commands import common
from flakyfix.config.settings import whole_number
from flakyfix.lab.catalogue import Target
from flakyfix.lab.project import opened
from flakyfix.lab.reporter import Reporter
from flakyfix.proof.measure import measure
from flakyfix.report.progress import on_stderr

_LARGEST_SEED = 10**18  # beyond any that a report prints


def run(options: argparse.Namespace) -> int:
    checkout, settings = common.prepare(options)
    targets = [Target.parse(checkout, typed) for typed in options.tests]
    runs = whole_number(options.runs, "--runs", 1, common.MOST_TESTS_OR_RUNS) or 1
    replay = whole_number(options.replay, "--replay", 0, _LARGEST_SEED)
    paths = [target.path for target in targets]
    total = common.total_budget(settings)
    with (
        on_stderr() as progress,
        opened(checkout, settings, progress, paths, total) as project,
    ):
        found = measure(project, targets, runs, replay, total)
        report = Reporter(project, total).of_measurements(found)
    common.finish(checkout, common.with_command(report, options), options)
    return 0
