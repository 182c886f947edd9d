"""`flakyfix check`: the commit hook. It reads the change and runs no test."""

import argparse
import json
import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from flakyfix.commands.scan import (
    as_text,
    cache_folder,
    error_line,
    existing,
    without_collector,
)
from flakyfix.config import settings
from flakyfix.core.errors import FileError
from flakyfix.git.branch import HistoryMissing
from flakyfix.git.checkout import Checkout
from flakyfix.hook.change import Changeset
from flakyfix.hook.findings import Inspection, Slug, WorkFinding

_KNOB_FIELDS = ("path", "line", "column", "name", "value", "tests")
_HOW_TO_SILENCE = "or add `# flakyfix: keep` to the line"
_HISTORY_MISSING = FileError(
    ".",
    None,
    "history-missing",
    "nothing was checked, since this shallow clone does not show which numbers are "
    "the branch's own; run `git fetch --unshallow`",
)


@without_collector()
def run(options: argparse.Namespace) -> int:
    checkout = Checkout.find(Path.cwd())
    chosen = settings.load(Path.cwd().resolve(), checkout.root, {})
    try:
        change = Changeset.current(checkout)
    except HistoryMissing:
        _show({}, [_HISTORY_MISSING], options)
        return 0

    files = checkout.files()
    if change.tip is None:
        asked = [existing(checkout, typed, files) for typed in options.files]
    else:  # a file of the range may have gone from the working tree since
        asked = [checkout.relative(typed) for typed in options.files]
    inspection = Inspection(change, files, chosen, cache_folder(checkout))
    findings = inspection.findings(asked or ["."])

    messages = {finding: _message(finding, change) for finding in findings}
    _show(messages, inspection.errors, options)
    return int(any(_fails(finding, options) for finding in findings))


def _fails(finding: WorkFinding, options: argparse.Namespace) -> bool:
    return bool(options.strict) or finding.slug is not Slug.CUT


def _show(
    messages: dict[WorkFinding, str],
    errors: Sequence[FileError],
    options: argparse.Namespace,
) -> None:
    if options.json:
        findings = [_as_json(each, text, options) for each, text in messages.items()]
        listed_errors = [asdict(error) for error in errors]
        print(json.dumps({"schema": 1, "findings": findings, "errors": listed_errors}))
        return
    for finding, message in messages.items():
        knob = finding.knob
        print(as_text(f"{knob.where}:{knob.column}: {finding.slug} {message}"))
    for error in errors:
        print(error_line(error), file=sys.stderr)


def _as_json(
    finding: WorkFinding, message: str, options: argparse.Namespace
) -> dict[str, object]:
    return {
        **{name: getattr(finding.knob, name) for name in _KNOB_FIELDS},
        "slug": finding.slug,
        "old": finding.old,
        "fails": _fails(finding, options),
        "message": message,
    }


def _message(finding: WorkFinding, change: Changeset) -> str:
    slug, knob, old, base = finding
    if slug is Slug.CUT:
        command = "flakyfix verify"
        if change.tip is not None:
            command += f" --base {base}"
        advice = f"Run `{command}` to see that its tests stay reliable and strong"
    else:
        test = _as_argument(knob.tests[0], change.checkout.root)
        advice = f"Run `flakyfix tune {test}`"

    if old is None:
        fact = f"= {knob.value} is a lot of new work"
    elif slug is Slug.OUTSIZED:
        fact = (
            f"= {knob.value} is a lot of new work, where other tests use at most {old}"
        )
    elif slug is Slug.RAISED:
        fact = f"was raised from {old} to {knob.value} ({knob.value / old:.3g} times)"
    else:
        fact = f"was cut from {old} to {knob.value}"
    return f"{knob.name} {fact}. {advice}, {_HOW_TO_SILENCE}."


def _as_argument(test: str, root: Path) -> str:
    """A test's id as it is typed in a shell in the current folder."""
    path, separator, name = test.partition("::")
    relative = Path(os.path.relpath(root / path)).as_posix()
    if relative.startswith("-"):  # or it would be taken for an option
        relative = f"./{relative}"
    return shlex.quote(relative + separator + name)
