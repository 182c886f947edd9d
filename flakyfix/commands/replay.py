"""`flakyfix replay`: show the witness against a change again, in fresh runs."""

import argparse
import json
from dataclasses import asdict

from flakyfix.commands import common
from flakyfix.core.results import SCHEMA
from flakyfix.lab.project import opened
from flakyfix.proof.replay import replay
from flakyfix.report import text
from flakyfix.report.progress import on_stderr


def run(options: argparse.Namespace) -> int:
    checkout, settings = common.prepare(options)
    with on_stderr() as progress, opened(checkout, settings, progress, []) as project:
        progress.stage("running the original and the change")
        found = replay(project, options.witness)
    if options.json:
        opening = {"schema": SCHEMA, "tool": "flakyfix", "command": "replay"}
        print(json.dumps({**opening, **asdict(found)}, indent=2))
        return 0
    lines = [
        found.diff,
        found.test,
        *text.rows("claim", [found.claim]),
        *text.rows("original", [found.original]),
        *text.rows("changed", [found.changed]),
        *text.rows("differs", found.differences),
    ]
    print(text.inert("\n".join(lines)))
    return 0
