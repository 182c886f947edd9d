"""The test modules that could use a knob: a generous guess, made without running any.

A top-level name is *dependent* if its statement holds a site of the knob, or mentions
another dependent name. Dependence spreads from file to file through imports and
fixtures until nothing changes. Only files whose text mentions a dependent module or
fixture are parsed.
"""

import fnmatch
import posixpath
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cache, partial

from flakyfix.config.pytest_names import PytestNames
from flakyfix.core.knobs import Knob
from flakyfix.core.syntax import tree_of
from flakyfix.probe.reach.mentions import IMPORTERS, NAMESPACES, RUNS_TEXT
from flakyfix.scan.data.mentions import Line, possible_readers
from flakyfix.scan.definitions import EVERYTHING, Definition, Outline, outline
from flakyfix.scan.layout import Modules, module_stem

_DEFAULT_TEST_FILES = ("test_*.py", "*_test.py")
_DEFAULT_NAMES = PytestNames()
# Code that mentions one of these can get at any name of its module.
_REFLECTION = {*NAMESPACES, *RUNS_TEXT, "sys.modules"}
# A file with one of these may use a module or a fixture without spelling its name.
_COMPUTED_NAMES = {*IMPORTERS, "getfixturevalue"}


def affected_files(
    knobs: Iterable[Knob],
    test_code: Collection[str],
    read: Callable[[str], bytes],
    names: PytestNames = _DEFAULT_NAMES,
) -> list[str]:
    """The test modules that could use a site of `knobs`, sorted by path."""
    search = _Search(test_code, read, names)
    files: set[str] = set()
    for knob in knobs:
        files.update(test.partition("::")[0] for test in knob.tests)
        for site in knob.sites:
            lines: Iterable[Line] = [(site.path, site.line)]
            if not site.path.endswith(".py"):
                lines = possible_readers(site.path, test_code, read)
            for line in lines:
                search.add_line(*line)
    search.spread()
    return sorted(files | search.test_modules())


def is_test_module(path: str, names: PytestNames) -> bool:
    name = posixpath.basename(path)
    if name == "conftest.py":
        return False
    if names.file_patterns(path):
        return True
    return any(fnmatch.fnmatchcase(name, glob) for glob in _DEFAULT_TEST_FILES)


class _Search:
    """The dependent names of each file, as far as they are known."""

    def __init__(
        self,
        test_code: Collection[str],
        read: Callable[[str], bytes],
        names: PytestNames,
    ) -> None:
        self._files = sorted(test_code)
        self._read = cache(read)
        self._names = names
        self._modules = Modules(test_code)
        self._outlines: dict[str, Outline | None] = {}
        self._dependent: defaultdict[str, set[str]] = defaultdict(set)
        # The dependent names that pytest acts on unasked, such as autouse fixtures.
        self._automatic: defaultdict[str, set[str]] = defaultdict(set)
        # The names that `@fixture(name=...)` gives to dependent fixtures.
        self._renamed_fixtures: set[str] = set()
        self._users: set[str] = set()  # files with a dependent statement or import
        # Each answer takes a pass over all files, and is wanted for each pair of them.
        self._is_plugin = cache(self._find_if_plugin)
        self._is_named = cache(self._find_if_named)
        self._is_test_module = cache(partial(is_test_module, names=names))

    def add_line(self, path: str, line: int) -> None:
        parsed = self._outline(path)
        if parsed is None:
            self._add_whole_file(path)
            return
        for definition in parsed.definitions:
            if line in definition.lines:
                self._add(path, definition, parsed)

    def spread(self) -> None:
        size = None
        while size != self._size():
            size = self._size()
            for path in self._candidates():
                self._visit(path)

    def test_modules(self) -> set[str]:
        scopes = [self._scope(path) for path, names in self._automatic.items() if names]
        folders = tuple(scope for scope in scopes if scope is not None)
        return {
            path
            for path in self._files
            if is_test_module(path, self._names)
            and (path in self._users or path.startswith(folders))
        }

    def _size(self) -> int:
        sets = [*self._dependent.values(), *self._automatic.values()]
        return sum(map(len, sets)) + len(self._users) + len(self._renamed_fixtures)

    def _dependent_files(self) -> list[str]:
        return [path for path, names in self._dependent.items() if names]

    def _candidates(self) -> list[str]:
        """The files whose text suggests that they may use a dependent name."""
        words = set()
        for path in self._dependent_files():
            words.add(posixpath.basename(module_stem(path)))
            if path.endswith("__init__.py"):
                words.add("from .")
            if self._shares_fixtures(path):
                words.update(self._dependent[path], _COMPUTED_NAMES)
        words.update(self._renamed_fixtures)
        words.discard(EVERYTHING)
        encoded = [word.encode(errors="replace") for word in words]
        return [
            path
            for path in self._files
            if self._dependent[path]
            or any(word in self._read(path) for word in encoded)
        ]

    def _visit(self, path: str) -> None:
        parsed = self._outline(path)
        if parsed is None:
            self._add_whole_file(path)
            return
        self._follow_imports(path, parsed)
        fixtures = self._visible_fixtures(path)
        for definition in parsed.definitions:
            if self._depends(path, definition, parsed, fixtures):
                self._add(path, definition, parsed)

    def _follow_imports(self, path: str, parsed: Outline) -> None:
        for imported in parsed.imports:
            sources, rest = self._modules.split(imported.origin, path)
            for source in sources:
                if source == path:
                    continue
                if EVERYTHING in self._dependent[source]:
                    self._add_whole_file(path)
                elif imported.name == "*" and not rest:
                    self._dependent[path] |= self._dependent[source]
                    self._add_automatic(path, self._automatic[source])
                elif rest and rest[0] in self._dependent[source]:
                    self._dependent[path].add(imported.name)
                    self._users.add(path)
                    if rest[0] in self._automatic[source]:
                        self._add_automatic(path, {imported.name})

    def _depends(
        self, path: str, definition: Definition, parsed: Outline, fixtures: set[str]
    ) -> bool:
        own = self._dependent[path]
        roots = {mention.partition(".")[0] for mention in definition.mentions}
        if own & (roots | definition.words) or fixtures & definition.words:
            return True
        if own and definition.mentions & _REFLECTION:
            return True
        if definition.computes_fixture and (fixtures or own):
            return True
        if definition.computes_import and self._has_dependent_helper():
            return True
        origins = set(definition.words)
        for imported in parsed.imports:
            if imported.name in roots:
                origins.update(_through(imported.name, imported.origin, definition))
        return any(self._is_dependent(origin, path) for origin in origins)

    def _is_dependent(self, origin: str, importer: str) -> bool:
        """Whether a dotted name is a dependent name, or a module that has one."""
        sources, rest = self._modules.split(origin, importer)
        for source in sources:
            names = self._dependent[source]
            if names and (not rest or rest[0] == "__dict__"):
                return True
            if rest and (rest[0] in names or EVERYTHING in names):
                return True
            if rest and self._is_dependent_import(source, rest):
                return True
        return False

    def _is_dependent_import(self, path: str, parts: list[str]) -> bool:
        """Whether `parts` lead through a module that `path` imports to a dependent."""
        parsed = self._outlines.get(path)
        if parsed is None:
            return False
        for imported in parsed.imports:
            if imported.name == parts[0]:
                origin = ".".join([imported.origin, *parts[1:]])
                sources, rest = self._modules.split(origin, path)
                for source in sources:
                    names = self._dependent[source]
                    if names and (not rest or rest[0] in names):
                        return True
        return False

    def _add(self, path: str, definition: Definition, parsed: Outline) -> None:
        changed = set(definition.changes)
        module_names: set[str] = set()
        for other in parsed.definitions:
            module_names |= other.defines - other.changes
            # A decorator such as `@register` may keep what it is given.
            if other.defines & definition.calls_at_import:
                changed |= other.changes
        self._users.add(path)
        self._dependent[path] |= definition.defines | (changed & module_names)
        self._renamed_fixtures |= definition.fixture_names
        if definition.is_automatic:
            self._add_automatic(path, definition.defines)
        # Setting another module's attribute at import, as in `lib.config.steps = N`.
        if EVERYTHING in definition.defines or definition.defines - module_names:
            self._add_whole_file(path)

    def _add_automatic(self, path: str, names: set[str]) -> None:
        if names:
            self._automatic[path] |= names
            self._users.add(path)

    def _add_whole_file(self, path: str) -> None:
        self._dependent[path].add(EVERYTHING)
        self._add_automatic(path, {EVERYTHING})

    def _visible_fixtures(self, path: str) -> set[str]:
        """The dependent names that code in `path` could request as fixtures."""
        # A helper's fixture or base class is used wherever it is imported.
        is_used_elsewhere = not self._is_test_module(path) or self._is_named(path)
        visible = set(self._renamed_fixtures)
        for source in self._dependent_files():
            if not self._shares_fixtures(source):
                continue
            if is_used_elsewhere or path.startswith(self._scope(source) or ""):
                visible |= self._dependent[source]
        return visible

    def _shares_fixtures(self, path: str) -> bool:
        return not self._is_test_module(path) or self._is_plugin(path)

    def _scope(self, path: str) -> str | None:
        """What the paths start with to which a file's hooks and fixtures apply."""
        name = posixpath.basename(path)
        if name in ("conftest.py", "__init__.py"):
            return path.removesuffix(name)
        if self._is_plugin(path):
            return ""
        return None

    def _find_if_plugin(self, path: str) -> bool:
        for other in self._files:
            if b"pytest_plugins" not in self._read(other):
                continue
            parsed = self._outline(other)
            if parsed is None:
                return True
            if any(path in self._modules.find(name, other) for name in parsed.plugins):
                return True
        # A helper that no file names can only be loaded by `-p` or an entry point.
        return not is_test_module(path, self._names) and not self._is_named(path)

    def _find_if_named(self, path: str) -> bool:
        name = posixpath.basename(module_stem(path)).encode(errors="replace")
        return any(name in self._read(other) for other in self._files if other != path)

    def _has_dependent_helper(self) -> bool:
        return not all(is_test_module(p, self._names) for p in self._dependent_files())

    def _outline(self, path: str) -> Outline | None:
        """None for a file that this Python cannot parse. The project's own may."""
        if path not in self._outlines:
            tree = tree_of(self._read(path))
            self._outlines[path] = outline(tree, self._names) if tree else None
        return self._outlines[path]


def _through(alias: str, origin: str, definition: Definition) -> list[str]:
    """The full names of what `definition` gets from the import that binds `alias`."""
    return [
        origin + mention.removeprefix(alias)
        for mention in definition.mentions
        if mention.partition(".")[0] == alias
    ]
