"""Makes knobs and candidates of the counts and sizes in the tests' data files."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from flakyfix.core.knobs import Knob
from flakyfix.scan.data.entries import Entry, entries
from flakyfix.scan.data.mentions import Line
from flakyfix.scan.facts import Verb
from flakyfix.scan.files import Files
from flakyfix.scan.link.reach import Reach
from flakyfix.scan.names import (
    SIZE_WORDS,
    Names,
    is_counted,
    never_candidate,
    unlikely_candidate,
    words,
)
from flakyfix.scan.parse.directives import directive_in
from flakyfix.scan.rules.directives import kept_tests
from flakyfix.scan.rules.exclusions import MAX_AMOUNT

_MIN_SIZE = 5  # smaller sizes are the shapes of toy examples
# A file, folder or section with one of these words holds what a test compares with.
_RESULTS = re.compile(
    r"expect\w*|golden|snapshots?|baselines?|references?|results?|outputs?|answers?"
    r"|want\w*|desired|truth|assert\w*|checks?|metrics|responses?|cassettes?"
    r"|tolerances?|thresholds?|seeds?"
)


def data_knobs(
    named: Mapping[str, Sequence[Line]], files: Files, reach: Reach, names: Names
) -> Iterator[Knob]:
    """`named` has the lines of test code that name each file."""
    kept = dict(kept_tests(reach))
    for path, lines in sorted(named.items()):
        tests = {
            test
            for module, line in lines
            if module in reach.program.files
            for test in reach.tests_touching(module, {line})
        }
        if not tests or not tests.isdisjoint(kept) or _holds_results(path):
            continue
        content = files.read(path)
        rows = content.splitlines()
        for entry in entries(path, content):
            knob = _knob(entry, rows[entry.site.line - 1], names)
            if knob:
                yield replace(knob, tests=tuple(sorted(tests)))


def _holds_results(name: str) -> bool:
    return any(map(_RESULTS.fullmatch, words(name)))


def _knob(entry: Entry, line: bytes, names: Names) -> Knob | None:
    """A count with a telling name is a knob, and a size is a candidate."""
    *sections, name = entry.keys or ("",)
    value = entry.site.value
    meaning = names.meaning(name)
    knob = Knob((entry.site,), name, meaning.kind or "work", value, form="file")
    directive = directive_in(line.decode(errors="replace"), entry.site.line)
    if directive:
        if directive.verb is not Verb.TUNE:
            return None
        return replace(knob, low=directive.low, high=directive.high)
    if any(map(_holds_results, sections)) or never_candidate(name):
        return None
    if meaning.kind == "rate" or not 1 < value <= MAX_AMOUNT:
        return None
    if meaning.kind and value >= meaning.least and not meaning.is_vague:
        return knob
    is_size = is_counted(name) or not SIZE_WORDS.isdisjoint(words(name))
    is_ruled_out = unlikely_candidate(name) or (meaning.never and meaning.declared)
    if is_size and value >= _MIN_SIZE and not is_ruled_out:
        return replace(knob, is_candidate=True, is_size=True)
    return None
