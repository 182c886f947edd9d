"""`flakyfix measure`: failure rate, time and margins."""

import argparse

from flakyfix.commands import common
from flakyfix.config.settings import whole_number
from flakyfix.pipeline.adapters import opened
from flakyfix.pipeline.catalogue import Target
from flakyfix.pipeline.measuring import measure
from flakyfix.pipeline.reporting import Reporter
from flakyfix.pipeline.suite import total_budget
from flakyfix.report.progress import on_stderr

_LARGEST_SEED = 10**18  # beyond any that a report prints


def run(options: argparse.Namespace) -> int:
    checkout, settings = common.prepare(options)
    targets = [Target.parse(checkout, typed) for typed in options.tests]
    runs = whole_number(options.runs, "--runs", 1, common.MOST_TESTS_OR_RUNS) or 1
    replay = whole_number(options.replay, "--replay", 0, _LARGEST_SEED)
    paths = [target.path for target in targets]
    total = total_budget(settings)
    with on_stderr() as progress, opened(checkout, settings, progress, paths) as space:
        found = measure(space, settings, targets, runs, replay, total, progress)
        report = Reporter(space, settings, total).of_measurements(found)
    common.finish(checkout, common.with_command(report, options), options)
    return 0
