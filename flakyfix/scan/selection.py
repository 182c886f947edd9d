"""Analyses just the files that can matter to some paths.

Those are the paths, what they import, and what imports their knobs.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from flakyfix.config.settings import Settings
from flakyfix.scan.cache import Cache
from flakyfix.scan.data.mentions import Line, naming_lines
from flakyfix.scan.facts import Facts
from flakyfix.scan.files import Files
from flakyfix.scan.finder import Finder
from flakyfix.scan.layout import (
    Modules,
    conftests_above,
    holds_tests,
    is_conftest,
    is_within,
    module_stem,
)
from flakyfix.scan.link.library import Library
from flakyfix.scan.link.program import Program
from flakyfix.scan.link.reach import Reach
from flakyfix.scan.loading import load
from flakyfix.scan.names import Names

_IMPORT = re.compile(
    rb"""
    ^[ \t]* (?:from|import|pytest_plugins)\b
    (?: [^\r\n(\[\\] | \\\r?\n )*  # the rest of the line, and its continuations
    (?: [(\[] [^)\]]* )?  # a list in brackets, over any number of lines
    """,
    re.MULTILINE | re.VERBOSE,
)


def analyse(
    files: Files,
    settings: Settings,
    paths: Sequence[str],
    cache: Cache,
    *,
    with_candidates: bool,
) -> Finder:
    """Without `paths`, all test code is analysed."""
    modules = Modules(files.tests)
    library = Library(files)
    names = Names(settings)
    collected = {path for path in files.tests if holds_tests(path, settings)}
    loaded: dict[str, Facts] = {}
    wanted = {path for path in files.tests if not paths or is_within(path, paths)}
    # The commit hook does without candidates, and reads no data file either.
    named = naming_lines(files.data, files.tests, files.read) if with_candidates else {}
    wanted |= _modules_naming([path for path in named if is_within(path, paths)], named)
    wanted |= _possible_users(wanted, files)
    while True:
        load_with_imports(wanted, loaded, files, modules, cache)
        program = Program(dict(sorted(loaded.items())), modules)
        reach = Reach(program, collected, settings.pytest_names)
        finder = Finder(reach, library, names, with_candidates=with_candidates)
        if named:
            from flakyfix.scan.data.knobs import data_knobs  # YAML is slow to import

            finder.data_knobs = list(data_knobs(named, files, reach, names))

        # A knob's list of tests has to be complete, also beyond the paths.
        homes = {knob.path for knob in finder.knobs(paths) + finder.candidates(paths)}
        homes = (homes - named.keys()) | _modules_naming(homes, named)
        wanted = (homes | _possible_users(homes, files)) - loaded.keys()
        if not wanted:
            return finder


def load_with_imports(
    wanted: set[str],
    loaded: dict[str, Facts],
    files: Files,
    modules: Modules,
    cache: Cache,
) -> None:
    """Add to `loaded` the `wanted` files, and all the test code that they need."""
    while wanted := wanted - loaded.keys():
        new = load(wanted, files, cache)
        loaded.update(new)
        wanted = _needed_by(new, files, modules)


def _modules_naming(paths: Iterable[str], named: Mapping[str, list[Line]]) -> set[str]:
    return {module for path in paths for module, _ in named.get(path, ())}


def _needed_by(loaded: dict[str, Facts], files: Files, modules: Modules) -> set[str]:
    """The test code that these files import, and the conftest.py files above them."""
    needed: set[str] = set()
    for path, facts in loaded.items():
        needed.update(files.tests.intersection(conftests_above(path)))
        for origin in imported_names(facts):
            imported, _ = modules.split(origin, path)
            needed.update(imported)
    return needed


def imported_names(facts: Facts) -> Iterator[str]:
    for origins in facts.imports.values():
        yield from origins
    yield from facts.star_imports
    yield from facts.plugins
    # `import tests`, and later `tests.helpers.train`
    for scope in facts.scopes:
        for name in scope.references:
            head, _, rest = name.partition(".")
            if "." in rest:
                for origin in facts.imports.get(head, ()):
                    yield f"{origin}.{rest}"


def _possible_users(paths: set[str], files: Files) -> set[str]:
    """Other test code that may use `paths`, directly or not.

    It goes by the words in each file's imports, so that no file has to be parsed.
    """
    remaining = {
        path: _words_in_imports(files.read(path)) for path in files.tests - paths
    }
    users: set[str] = set()
    newest = paths
    while newest and remaining:
        module_names = {_module_name(path) for path in newest}
        served = list(_folders_served(newest, files))
        newest = set()
        for path, imported in remaining.items():
            if imported & module_names or is_within(path, served):
                newest.add(path)
        for path in newest:
            del remaining[path]
        users |= newest
    return users


def _words_in_imports(data: bytes) -> set[bytes]:
    return set(re.findall(rb"\w+", b" ".join(_IMPORT.findall(data))))


def _module_name(path: str) -> bytes:
    return posixpath.basename(module_stem(path)).encode(errors="replace")


def _folders_served(paths: set[str], files: Files) -> Iterator[str]:
    """The folders whose files can use one of `paths` without naming it."""
    for path in paths:
        is_package = path.endswith("/__init__.py") and files.read(path).strip()
        if is_package or is_conftest(path):
            yield posixpath.dirname(path) or "."
