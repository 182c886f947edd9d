"""`flakyfix scan`: list knobs and the tests that they reach."""

import argparse
import difflib
import json
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from flakyfix.config import settings
from flakyfix.core.errors import FileError, UserError
from flakyfix.core.knobs import Knob
from flakyfix.git.checkout import Checkout
from flakyfix.scan import Decision, scan, test_code
from flakyfix.scan.layout import folders_above, is_within

_TESTS_SHOWN = 3
_FIELDS = (
    "path",
    "line",
    "column",
    "name",
    "kind",
    "value",
    "tests",
    "text",
    "form",
    "low",
    "high",
    "echoes",
)


def run(options: argparse.Namespace) -> int:
    checkout = Checkout.find(Path.cwd())
    chosen = settings.load(Path.cwd().resolve(), checkout.root, {})
    files = checkout.files()
    paths = [
        existing(checkout, typed.partition("::")[0], files) for typed in options.paths
    ]
    result = scan(
        checkout.root, files, chosen, paths=paths, cache=cache_folder(checkout)
    )
    knobs = [knob for knob in result.knobs if _is_asked_for(knob, paths, options.paths)]
    decisions = result.decisions() if options.explain else []
    if options.json:
        lines = {knob.place: knob.where for knob in result.knobs}
        listed = [
            {name: getattr(knob, name) for name in _FIELDS}
            | {"below": [lines[p] for p in knob.below if p in lines]}
            for knob in knobs
        ]
        explained = (
            {"numbers": [decision._asdict() for decision in decisions]}
            if options.explain
            else {}
        )
        print(
            json.dumps(
                {
                    "schema": 1,
                    "knobs": listed,
                    "errors": [*map(asdict, result.errors)],
                    **explained,
                }
            )
        )
        return 0
    for line in _explained(decisions) if options.explain else _listed(knobs):
        print(as_text(line))
    tests = {test for knob in knobs for test in knob.tests}
    print(f"{_count(len(knobs), 'knob')} in {_count(len(tests), 'test')}.")
    if not any(
        not paths or is_within(path, paths) for path in test_code(files, chosen)
    ):
        print(
            "No test code was found. If yours has unusual names or git ignores it, see the test-paths setting."
        )
    elif not knobs and not options.explain:
        print(
            "--explain says why. `# flakyfix: tune 100..5000` after a number adds it."
        )
    for error in result.errors:
        print(error_line(error), file=sys.stderr)
    return 0


def existing(checkout: Checkout, typed: str, files: Sequence[str]) -> str:
    path = checkout.relative(typed)
    if not os.path.lexists(checkout.root / path):
        known = {
            place
            for file in files
            if file.endswith(".py")
            for place in (file, *folders_above(file))
        }
        close = difflib.get_close_matches(path, known, n=1) or [
            each for each in sorted(known) if each.endswith(f"/{path}")
        ]
        remedy = (
            f"Did you mean {os.path.relpath(checkout.root / close[0])}?"
            if close
            else ""
        )
        raise UserError(
            "no-such-path", f"{as_text(typed)} does not exist.", as_text(remedy)
        )
    return path


def cache_folder(checkout: Checkout) -> Path | None:
    try:
        return checkout.state_folder()
    except OSError:  # a read-only checkout can still be scanned
        return None


def error_line(error: FileError) -> str:
    return as_text(f"{error.path}:{error.line or 1}:1: {error.slug} {error.message}")


def as_text(line: str) -> str:
    """One line that neither a terminal nor a CI log takes for a command."""
    shown = "".join(
        each if each.isprintable() else ascii(each)[1:-1] for each in line
    ).replace("##[", "## [")
    return f"./{shown.lstrip()}" if shown.lstrip().startswith("::") else shown


def _is_asked_for(knob: Knob, paths: Sequence[str], typed: Sequence[str]) -> bool:
    """A node id in place of a path narrows the list to that test."""
    for path, (_, separator, name) in zip(
        paths, (each.partition("::") for each in typed), strict=True
    ):
        wanted = f"{path}::{name.partition('[')[0]}::"
        if separator and any(f"{test}::".startswith(wanted) for test in knob.tests):
            return True
        if not separator and any(
            is_within(each.partition("::")[0], [path])
            for each in (knob.path, *knob.tests)
        ):
            return True
    return not paths


def _listed(knobs: Sequence[Knob]) -> Iterator[str]:
    for knob in knobs:
        notes = [str(knob.kind)]
        if knob.high is not None:
            notes.append(
                f"{knob.low}..{knob.high}" if knob.low else f"at most {knob.high}"
            )
        if knob.echoes:
            notes.append(f"left alone: repeated at {knob.echoes[0]}")
        yield f"{knob.where}:{knob.column}: {knob.name} = {knob.text} ({', '.join(notes)})"
        yield from (f"    {test}" for test in knob.tests[:_TESTS_SHOWN])
        if len(knob.tests) > _TESTS_SHOWN:
            yield f"    and {len(knob.tests) - _TESTS_SHOWN} more"


def _explained(decisions: Sequence[Decision]) -> Iterator[str]:
    for each in decisions:
        yield f"{each.path}:{each.line}:{each.column}: {each.text} is {'a' if each.taken else 'no'} knob: {each.reason}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
