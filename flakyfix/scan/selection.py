"""Loads just the files that can matter to some paths: what they import, and what imports their knobs."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence

from flakyfix.config.settings import Settings
from flakyfix.scan.cache import Cache
from flakyfix.scan.facts import Facts
from flakyfix.scan.files import Files
from flakyfix.scan.finder import Finder
from flakyfix.scan.layout import (
    Modules,
    folders_above,
    holds_tests,
    is_within,
    module_stem,
)
from flakyfix.scan.library import Library
from flakyfix.scan.loading import load
from flakyfix.scan.names import Names
from flakyfix.scan.program import Program
from flakyfix.scan.reach import Reach

_IMPORT = re.compile(
    rb"^[ \t]*(?:from|import|pytest_plugins)\b(?:[^\r\n(\[\\]|\\\r?\n)*(?:[(\[][^)\]]*)?",
    re.MULTILINE,
)


def analyse(
    files: Files, settings: Settings, paths: Sequence[str], cache: Cache
) -> Finder:
    modules = Modules(files.tests)
    library = Library(files)
    collected = {path for path in files.tests if holds_tests(path, settings)}
    loaded: dict[str, Facts] = {}
    wanted = {path for path in files.tests if not paths or is_within(path, paths)}
    wanted |= _dependents(wanted, files)
    while True:
        while wanted := wanted - loaded.keys():
            loaded.update(load(wanted, files, cache))
            wanted = {
                needed
                for path in wanted
                for needed in _needs(path, loaded[path], files, modules)
            }
        reach = Reach(
            Program(dict(sorted(loaded.items())), modules),
            collected,
            settings.pytest_names,
        )
        finder = Finder(reach, library, Names(settings))
        # A knob's reach has to be complete, also beyond the paths.
        wanted = (
            _dependents({found.knob.path for found in finder.selected(paths)}, files)
            - loaded.keys()
        )
        if not wanted:
            return finder


def _needs(path: str, facts: Facts, files: Files, modules: Modules) -> Iterator[str]:
    for folder in folders_above(path):
        if (conftest := posixpath.join(folder, "conftest.py")) in files.tests:
            yield conftest
    origins = [origin for origins in facts.imports.values() for origin in origins]
    for origin in (*origins, *facts.star_imports, *facts.plugins):
        yield from modules.split(origin, path)[0]
    for scope in facts.scopes:  # `import tests`, then `tests.helpers.train`
        for name in scope.references:
            head, _, rest = name.partition(".")
            for origin in facts.imports.get(head, ()) if "." in rest else ():
                yield from modules.split(f"{origin}.{rest}", path)[0]


def _dependents(paths: Collection[str], files: Files) -> set[str]:
    """Test code that may use `paths`, directly or not, judged by the words of its imports."""
    others = files.tests - {*paths}
    imported = {
        path: {*re.findall(rb"\w+", b" ".join(_IMPORT.findall(files.read(path))))}
        for path in others
    }
    found: set[str] = set()
    fresh = {*paths}
    while fresh and others:
        stems = {
            posixpath.basename(module_stem(path)).encode(errors="replace")
            for path in fresh
        }
        served = [
            posixpath.dirname(path) or "."
            for path in fresh
            if posixpath.basename(path) == "conftest.py"
        ]
        served += [
            module_stem(path)
            for path in fresh
            if path.endswith("/__init__.py") and files.read(path).strip()
        ]
        fresh = {
            path
            for path in others
            if not stems.isdisjoint(imported[path]) or is_within(path, served)
        }
        others -= fresh
        found |= fresh
    return found
