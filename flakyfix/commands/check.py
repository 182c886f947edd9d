"""`flakyfix check`: the commit hook. It reads the change and runs no test."""

import argparse
import json
import os
import shlex
import sys
from dataclasses import asdict
from pathlib import Path

from flakyfix.commands.scan import as_text, cache_folder, error_line, existing
from flakyfix.config import settings
from flakyfix.git.checkout import Checkout
from flakyfix.hook.change import Change
from flakyfix.hook.findings import Finding, Inspection
from flakyfix.scan.source import collector_paused


def run(options: argparse.Namespace) -> int:
    with collector_paused():
        checkout = Checkout.find(Path.cwd())
        chosen = settings.load(Path.cwd().resolve(), checkout.root, {})
        change = Change.current(checkout)
        files = checkout.files()
        # In a range, a file may have gone from the working tree since.
        asked = [
            checkout.relative(each) if change.tip else existing(checkout, each, files)
            for each in options.files
        ]
        inspection = Inspection(change, files, chosen, cache_folder(checkout))
        findings = inspection.findings(asked or ["."])
    failing = [
        finding for finding in findings if options.strict or finding.slug != "work-cut"
    ]
    if options.json:
        listed = [
            {
                name: getattr(finding.knob, name)
                for name in ("path", "line", "column", "name", "value", "tests")
            }
            | {"slug": finding.slug, "old": finding.old, "fails": finding in failing}
            | {"message": _message(finding, change)}
            for finding in findings
        ]
        print(
            json.dumps(
                {
                    "schema": 1,
                    "findings": listed,
                    "errors": [*map(asdict, inspection.errors)],
                }
            )
        )
    else:
        for finding in findings:
            knob = finding.knob
            print(
                as_text(
                    f"{knob.where}:{knob.column}: {finding.slug} {_message(finding, change)}"
                )
            )
        for error in inspection.errors:
            print(error_line(error), file=sys.stderr)
    return 1 if failing else 0


def _message(finding: Finding, change: Change) -> str:
    slug, knob, old = finding
    silence = "or add `# flakyfix: keep` to the line"
    if slug == "work-cut":
        base = f" --base {change.base}" if change.tip else ""
        advice = f"Run `flakyfix verify{base}` to see that its tests stay reliable and strong, {silence}."
        return f"{knob.name} was cut from {old} to {knob.value}. {advice}"
    path, separator, name = knob.tests[0].partition("::")
    relative = Path(os.path.relpath(change.checkout.root / path)).as_posix()
    test = ("./" if relative.startswith("-") else "") + relative + separator + name
    advice = f"Run `flakyfix tune {shlex.quote(test)}`, {silence}."
    if slug == "work-raised" and old:
        return f"{knob.name} was raised from {old} to {knob.value} ({knob.value / old:.3g} times). {advice}"
    beside = f", where other tests use at most {old}" if old else ""
    return f"{knob.name} = {knob.value} is a lot of new work{beside}. {advice}"
