"""`flakyfix scan`: list knobs and the tests that they reach."""

import argparse
import atexit
import contextlib
import difflib
import functools
import gc
import json
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple, TypeVar

from flakyfix.config import settings
from flakyfix.core.errors import FileError, UserError
from flakyfix.core.knobs import Knob
from flakyfix.core.source import collector_paused
from flakyfix.git.checkout import Checkout
from flakyfix.scan import NumberDecision, Scan, Unpassed, scan, test_code
from flakyfix.scan.layout import concerns, folders_above, is_within

# A shared helper can reach hundreds of tests. `--json` lists them all.
_TESTS_SHOWN = 3
_KNOB_FIELDS = (
    "path line column name kind value tests text form low high echoes".split()
)
_CANDIDATE_FIELDS = "path line column name value tests text form is_size echoes".split()

_CANDIDATES = (
    "{count} that only a measurement can judge. --explain or --json lists them."
)
_NO_TEST_CODE = (
    "No test code was found. If yours has unusual names or git ignores it, "
    "see the test-paths setting."
)
_NO_KNOBS = "--explain says why. `# flakyfix: tune 100..5000` after a number adds it."

_Found = TypeVar("_Found", Knob, Unpassed)


class _Target(NamedTuple):
    """A path or node id from the command line."""

    path: str
    name: str | None  # what follows `::`, without parameters

    def selects(self, knob: Knob | Unpassed) -> bool:
        if self.name is None:
            return concerns(knob, [self.path])
        return self.names_one_of(knob.tests)

    def names_one_of(self, tests: Sequence[str]) -> bool:
        prefix = f"{self.path}::{self.name}::"
        return any(f"{test}::".startswith(prefix) for test in tests)


@contextlib.contextmanager
def without_collector() -> Iterator[None]:
    """Spare a short command the garbage collector, also as the interpreter exits."""
    atexit.register(gc.freeze)
    with collector_paused():
        yield
        # This counts the new objects as old, or the collector would start with them.
        gc.freeze()
        gc.unfreeze()


@without_collector()
def run(options: argparse.Namespace) -> int:
    checkout = Checkout.find(Path.cwd())
    chosen = settings.load(Path.cwd().resolve(), checkout.root, {})
    files = checkout.files()
    targets = [_target(checkout, typed, files) for typed in options.paths]
    paths = [target.path for target in targets]
    cache = cache_folder(checkout)
    result = scan(checkout.root, files, chosen, paths=paths, cache=cache)
    knobs = _selected(result.knobs, targets)
    candidates = _selected(result.candidates, targets)
    decisions: list[NumberDecision] = []
    if options.explain:
        decisions = _explained(result, [*knobs, *candidates], targets)

    if options.json:
        report = _as_json(result, knobs)
        if options.explain:
            report["numbers"] = [decision._asdict() for decision in decisions]
        unpassed = _selected(result.unpassed_counts(), targets)
        report["candidates"] = [
            *map(_candidate_json, candidates),
            *map(_unpassed_json, unpassed),
        ]
        print(json.dumps(report))
        return 0
    if options.explain:
        _print_lines(map(_explanation, decisions))
    else:
        for knob in knobs:
            _print_lines(_listing(knob))
    tests = {test for knob in knobs for test in knob.tests}
    print(f"{_count(len(knobs), 'knob')} in {_count(len(tests), 'test')}.")
    if candidates and not options.explain:
        print(_CANDIDATES.format(count=_count(len(candidates), "candidate")))
    if not any(is_within(path, paths or ["."]) for path in test_code(files, chosen)):
        print(_NO_TEST_CODE)
    elif not knobs and not options.explain:
        print(_NO_KNOBS)
    for error in result.errors:
        print(error_line(error), file=sys.stderr)
    return 0


def existing(checkout: Checkout, typed: str, files: Sequence[str]) -> str:
    """A path as the repository spells it. Raises if there is nothing at it."""
    path = checkout.relative(typed)
    if os.path.lexists(checkout.root / path):
        return path
    remedy = ""
    similar = _similar_paths(path, files)
    if similar:
        remedy = f"Did you mean {os.path.relpath(checkout.root / similar[0])}?"
    raise UserError(
        "no-such-path", f"{as_text(typed)} does not exist.", as_text(remedy)
    )


def cache_folder(checkout: Checkout) -> Path | None:
    try:
        return checkout.state_folder()
    except OSError:  # a read-only checkout can still be scanned
        return None


def error_line(error: FileError) -> str:
    return as_text(f"{error.path}:{error.line or 1}:1: {error.slug} {error.message}")


def as_text(line: str) -> str:
    """One line that neither a terminal nor a CI log takes for a command."""
    # GitHub Actions obeys `##[` anywhere in a line, and `::` at its start.
    shown = "".join(map(_printable, line)).replace("##[", "## [")
    return f"./{shown.lstrip()}" if shown.lstrip().startswith("::") else shown


def _printable(character: str) -> str:
    if character.isprintable():
        return character
    return character.encode("unicode_escape").decode()


def _print_lines(lines: Iterator[str]) -> None:
    for line in lines:
        print(as_text(line))


def _target(checkout: Checkout, typed: str, files: Sequence[str]) -> _Target:
    typed_path, separator, name = typed.partition("::")
    path = existing(checkout, typed_path, files)
    return _Target(path, name.partition("[")[0]) if separator else _Target(path, None)


def _selected(knobs: list[_Found], targets: Sequence[_Target]) -> list[_Found]:
    if not targets:
        return knobs
    return [knob for knob in knobs if any(each.selects(knob) for each in targets)]


def _explained(
    result: Scan, listed: Sequence[Knob], targets: Sequence[_Target]
) -> list[NumberDecision]:
    """Of a node id, only the numbers in the code that its tests run."""
    named = [target for target in targets if target.name is not None]
    whole = [target.path for target in targets if target.name is None]
    places = {(knob.path, knob.line, knob.column) for knob in listed}

    @functools.cache
    def is_run(path: str, line: int) -> bool:
        tests = result.tests_touching({path: {line}})
        return any(target.names_one_of(tests) for target in named)

    return [
        each
        for each in result.decisions()
        if not named
        or (each.path, each.line, each.column) in places
        or is_within(each.path, whole)
        or is_run(each.path, each.line)
    ]


def _similar_paths(path: str, files: Sequence[str]) -> list[str]:
    """Python files and their folders that are spelled like `path`, or end in it."""
    known: set[str] = set()
    for file in files:
        if file.endswith(".py"):
            known.update([file, *folders_above(file)])
    misspelled = difflib.get_close_matches(path, known)
    return misspelled or sorted(each for each in known if each.endswith(f"/{path}"))


def _as_json(result: Scan, knobs: Sequence[Knob]) -> dict[str, object]:
    where = {knob.place: knob.where for knob in result.knobs}
    listed = []
    for knob in knobs:
        fields = {name: getattr(knob, name) for name in _KNOB_FIELDS}
        fields["below"] = [where[place] for place in knob.below if place in where]
        listed.append(fields)
    errors = [asdict(error) for error in result.errors]
    return {"schema": 1, "knobs": listed, "errors": errors}


def _candidate_json(candidate: Knob) -> dict[str, object]:
    return {name: getattr(candidate, name) for name in _CANDIDATE_FIELDS}


def _unpassed_json(keyword: Unpassed) -> dict[str, object]:
    """With the fields of any candidate. The source has no value for it yet."""
    fields = {"value": None, "text": None, "form": "keyword", "is_size": False}
    return {**keyword._asdict(), **fields, "echoes": []}


def _listing(knob: Knob) -> Iterator[str]:
    notes = [str(knob.kind)]
    if knob.low is not None:
        notes.append(f"{knob.low}..{knob.high}")
    elif knob.high is not None:
        notes.append(f"at most {knob.high}")
    if knob.repeats:
        notes.append(f"repeated at {knob.echoes[0]}")
    elif knob.echoes:
        notes.append(f"left alone: repeated at {knob.echoes[0]}")
    yield f"{knob.where}:{knob.column}: {knob.name} = {knob.text} ({', '.join(notes)})"
    for test in knob.tests[:_TESTS_SHOWN]:
        yield f"    {test}"
    if len(knob.tests) > _TESTS_SHOWN:
        yield f"    and {len(knob.tests) - _TESTS_SHOWN} more"


def _explanation(decision: NumberDecision) -> str:
    number = f"{decision.path}:{decision.line}:{decision.column}: {decision.text}"
    if decision.taken:
        return f"{number} is a knob: {decision.reason}"
    if decision.candidate:
        return f"{number} is a candidate: {decision.reason}"
    return f"{number} is no knob: {decision.reason}"


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"
