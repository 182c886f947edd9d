"""The counts that a test's calls leave at a default of the repository's own library."""

import re
from collections import defaultdict
from collections.abc import Iterator

from flakyfix.core.source import decoded
from flakyfix.scan.facts import Call, Scope, Unpassed, last_part
from flakyfix.scan.files import Files
from flakyfix.scan.finder import Finder

# Below this, a default leaves too little to save for a keyword to be worth adding.
_MIN_DEFAULT = 10

# Strings and comments are matched too, so that no call is found within them.
_CALL = re.compile(
    r"""
      \#[^\n]*
    | '''(?:[^'\\]++|\\.|'(?!''))*+''' | \"\"\"(?:[^"\\]++|\\.|"(?!""))*+\"\"\"
    | '(?:[^'\\\n]++|\\.)*+' | "(?:[^"\\\n]++|\\.)*+"
    | (?P<verb>\w++)(?P<opening>\()?
    """,
    re.VERBOSE | re.DOTALL,
)


def unpassed_counts(finder: Finder, files: Files) -> Iterator[Unpassed]:
    for path, facts in finder.reach.program.files.items():
        if facts.error:
            continue
        lines = decoded(files.read(path)).split("\n")
        for scope in facts.scopes:
            tests = finder.reach.tests_of(scope)
            if tests and finder.kept_tests.keys().isdisjoint(tests):
                yield from _in_scope(finder, scope, lines, tests)


def _in_scope(
    finder: Finder, scope: Scope, lines: list[str], tests: tuple[str, ...]
) -> Iterator[Unpassed]:
    counts = {call: list(_counts(finder, scope, call)) for call in scope.calls}
    if not any(counts.values()):
        return
    for call, line, column in _located(scope, lines):
        if line not in finder.pinned_lines[scope.path]:
            for name, default in counts[call]:
                yield Unpassed(scope.path, line, column, name, default, tests)


def _counts(finder: Finder, scope: Scope, call: Call) -> Iterator[tuple[str, int]]:
    if call.starred:  # it may pass anything
        return
    defaults = finder.callees.library_defaults(scope, call.callee, call.positionals)
    for name, default in defaults.items():
        is_count = finder.names.meaning(name).kind == "work"
        if is_count and default >= _MIN_DEFAULT and name not in call.keywords:
            yield name, default


def _located(scope: Scope, lines: list[str]) -> Iterator[tuple[Call, int, int]]:
    """The scope's calls with their lines and columns, which the facts do not hold."""
    text = "\n".join(lines[scope.first - 1 : scope.last])
    starts = defaultdict(list)
    for match in _CALL.finditer(text):
        if match["opening"]:
            starts[match["verb"]].append(match.start())
    calls = defaultdict(list)
    for call in scope.calls:
        calls[last_part(call.callee)].append(call)
    for verb, namesakes in calls.items():
        if len(namesakes) != len(starts[verb]):
            continue  # as with `partial(fit)`, where no `fit(` is written
        for call, start in zip(namesakes, starts[verb], strict=True):
            line = scope.first + text.count("\n", 0, start)
            yield call, line, start - text.rfind("\n", 0, start)
