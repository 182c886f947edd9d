"""`flakyfix measure`: failure rate, time and margins."""

import argparse

from flakyfix.commands import common
from flakyfix.pipeline.catalogue import Target
from flakyfix.pipeline.lab import open_lab
from flakyfix.pipeline.measuring import measure
from flakyfix.report import progress


def run(options: argparse.Namespace) -> int:
    checkout, settings = common.prepare(options)
    targets = [Target.parse(checkout, typed) for typed in options.tests]
    runs, replay = (
        common.count(options.runs, "--runs") or 1,
        common.count(options.replay, "--replay", 0, 10**18),
    )
    with (
        progress.on_stderr() as shown,
        open_lab(checkout, settings, shown, [t.path for t in targets]) as lab,
    ):
        report = measure(lab, targets, runs, replay)
    common.finish(checkout, common.with_command(report, options), options)
    return 0
