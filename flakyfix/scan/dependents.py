"""The test modules that could use a knob: a generous guess, made without running any.

`link/reach.py` goes from each test to the code that it names. This goes the other way
through the same `Program`, and also counts the uses that the source only hints at, such
as `getattr(helpers, name)`. Only files whose text mentions a dependent module or
fixture are loaded.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Literal

from flakyfix.config.pytest_names import PytestNames
from flakyfix.core.ids import path_of
from flakyfix.core.knobs import Knob
from flakyfix.probe.reach.mentions import (
    IMPORTERS,
    MUTATING_METHODS,
    NAMESPACES,
    RUNS_TEXT,
)
from flakyfix.scan.cache import Cache
from flakyfix.scan.data.mentions import Line, possible_readers
from flakyfix.scan.facts import ANY_FIXTURE, Facts, Scope, first_part, last_part
from flakyfix.scan.files import Files
from flakyfix.scan.layout import Modules, is_collected, module_stem
from flakyfix.scan.link.collection import Collector
from flakyfix.scan.link.program import Program
from flakyfix.scan.selection import imported_names, load_with_imports

# What can depend on a knob: a top-level scope with all that is in it, or an aspect of a
# file. That is any of its "names", what its "import" sets off, or any of its "tests".
_Node = Scope | tuple[Literal["names", "import", "tests"], str]

_DOTTED_NAME = re.compile(r"\.*[^\W\d]\w*(?:\.\w+)*")
# A string of nothing but names. They may be those of modules or fixtures.
_QUOTED_NAMES = re.compile(r"""(?<=["'])[\w., ]+(?=["'])""")
_COMPUTED_IMPORT = re.compile(
    rf"""\b(?:{"|".join(IMPORTERS)})\((?!\s*["'][\w.]+["']\s*\))"""
)
# Code that mentions one of these can get at any name of its module.
_REFLECTION = {*NAMESPACES, *RUNS_TEXT, "sys.modules"}
# pytest acts on these names although no test mentions them.
_AUTOMATIC_NAME = re.compile(
    r"pytest_(?!plugins).*|pytestmark|(?i:set_?up|tear_?down).*"
)


def affected_files(
    knobs: Sequence[Knob], files: Files, names: PytestNames, facts_cache: Cache
) -> list[str]:
    """The test modules that could use a site of `knobs`, sorted by path."""
    lines: set[Line] = set()
    for site in (site for knob in knobs for site in knob.sites):
        if site.path.endswith(".py"):
            lines.add((site.path, site.line))
        else:
            lines.update(possible_readers(site.path, files.tests, files.read))

    modules = Modules(files.tests)
    loaded: dict[str, Facts] = {}
    suspects = {path for path, _ in lines}
    while True:
        load_with_imports(suspects, loaded, files, modules, facts_cache)
        graph = _Graph(Program(loaded, modules), files, names)
        graph.spread(lines, unreadable=[p for p in suspects if loaded[p].error])
        further = set(graph.possible_users(files.tests - suspects))
        if not further:
            known = {path_of(test) for knob in knobs for test in knob.tests}
            return sorted(known.union(graph.test_modules()))
        suspects |= further


class _Graph:
    """What depends on what, among the loaded files."""

    def __init__(self, program: Program, files: Files, names: PytestNames) -> None:
        self._program = program
        self._files = files
        self._names = names
        self._is_test_module = cache(partial(is_collected, names=names))
        self._is_named = cache(self._find_if_named)
        self._users: dict[_Node, set[_Node]] = defaultdict(set)
        self._dependent: set[_Node] = set()
        self._plugins = {
            plugin
            for path, facts in program.files.items()
            for name in facts.plugins
            for plugin in program.modules.find(name, path)
        }
        self._helpers = [
            path
            for path in program.files
            if path in self._plugins or not self._is_test_module(path)
        ]
        # By name, what may be a fixture for other files, and the file that offers it.
        self._fixtures: dict[str, list[tuple[str, Scope]]] = defaultdict(list)
        for path in self._helpers:
            for name, scope in self._fixtures_in(path):
                self._fixtures[name].append((path, scope))
        for path in program.files:
            self._add_file(path)

    def spread(self, lines: Iterable[Line], unreadable: Iterable[str]) -> None:
        """An `unreadable` file may be valid in a newer Python, and do anything."""
        pending: list[_Node] = [("import", path) for path in unreadable]
        for path, line in lines:
            scopes = self._program.files[path].scopes
            around = [each for each in scopes if each.holds(path, line)]
            # The first scope has the heads of top-level blocks, but no span of lines.
            pending += map(self._top, around or scopes[:1])
        while pending:
            node = pending.pop()
            if node not in self._dependent:
                self._dependent.add(node)
                pending += self._users[node]

    def possible_users(self, paths: Iterable[str]) -> Iterator[str]:
        """Those whose text suggests that they use something dependent."""
        sources = [p for p in self._program.files if ("names", p) in self._dependent]
        words = set(map(_module_name, sources))
        if not set(sources).isdisjoint(self._helpers):
            words.update(IMPORTERS, ["getfixturevalue"])
        for name, offers in self._fixtures.items():
            if any(scope in self._dependent for _, scope in offers):
                words.add(name)
        # A relative import does not name the package.
        packages = tuple(_folder_of(p) for p in sources if p.endswith("__init__.py"))
        for path in paths:
            if path.startswith(packages) or self._mentions(path, words):
                yield path

    def test_modules(self) -> Iterator[str]:
        active = [path for path in self._helpers if ("import", path) in self._dependent]
        folders = tuple(_folder_of(path) for path in active if self._acts_unasked(path))
        for path in filter(self._is_test_module, self._files.tests):
            if ("tests", path) in self._dependent or path.startswith(folders):
                yield path

    def _add(self, user: _Node, used: Iterable[_Node]) -> None:
        for node in used:
            self._users[self._top(node)].add(self._top(user))

    def _top(self, node: _Node) -> _Node:
        if isinstance(node, Scope) and node.is_member:
            return self._program.owners(node)[0]
        return node

    def _add_file(self, path: str) -> None:
        program, facts = self._program, self._program.files[path]
        visible = program.visible(path)
        automatic = [scope for scope in facts.scopes if self._is_automatic(scope)]
        self._add(("import", path), automatic)
        for origin in imported_names(facts):
            sources, _ = program.modules.split(origin, path)
            self._add(("import", path), [("import", each) for each in sources])
        own: list[_Node] = [("import", path), *facts.scopes]
        self._add(("names", path), own)
        self._add(("tests", path), own)
        for name in {*visible, *facts.imports}:
            self._add(("names", path), self._meanings(path, name))
            is_test = self._names.is_function(name) or self._names.is_class(name)
            if is_test or name in facts.imports:
                self._add(("tests", path), program.lookup(path, name))
        for test in Collector(program, self._names).tests_in(path):
            self._add(("tests", path), [test.function, *test.classes])

        lines = self._files.read(path).splitlines()
        fixtures = list(self._fixtures_in(path))
        for scope in facts.scopes:
            code = b"\n".join(lines[max(scope.first - 1, 0) : scope.last])
            self._add_scope(scope, code.decode(errors="replace"), fixtures)

    def _add_scope(
        self, scope: Scope, code: str, own_fixtures: Sequence[tuple[str, Scope]]
    ) -> None:
        program, path = self._program, scope.path
        quoted = set(_DOTTED_NAME.findall(" ".join(_QUOTED_NAMES.findall(code))))
        mentioned = {*scope.references, *scope.bases, *quoted}
        if ">>>" in code or not RUNS_TEXT.isdisjoint(scope.references):
            mentioned.update(_DOTTED_NAME.findall(code))
        for name in mentioned:
            self._add(scope, self._meanings(path, name))
        if not _REFLECTION.isdisjoint(scope.references):
            self._add(scope, [("names", path)])
        if _COMPUTED_IMPORT.search(code):
            self._add(scope, [("names", helper) for helper in self._helpers])

        asked = {*scope.parameters, *scope.keyword_only, *scope.requests, *quoted}
        if ANY_FIXTURE in asked:
            asked = {*self._fixtures, *dict(own_fixtures)}
        self._add(scope, [fixture for name, fixture in own_fixtures if name in asked])
        for name in asked.intersection(self._fixtures):
            offers = self._fixtures[name]
            self._add(
                scope, [each for home, each in offers if self._serves(home, path)]
            )

        # A decorator like `@register`, or a call at import, may keep what it is given.
        called = scope.decorators
        if scope.is_statement:
            called = [call.callee for call in scope.calls]
        keepers = [each for name in called for each in program.lookup(path, name)]
        for keeper in (scope, *keepers):
            for container in self._changed_by(keeper):
                self._add(container, [scope])

    def _meanings(self, path: str, name: str) -> Sequence[_Node]:
        """A module, or an unknown name in it, may lead to all of its names."""
        program = self._program
        if found := program.lookup(path, name):
            return found
        head, dot, rest = name.partition(".")
        meanings: list[_Node] = []
        for origin in program.files[path].imports.get(head, [head]):
            sources, inner = program.modules.split(origin + dot + rest, path)
            for source in sources:
                named = program.lookup(source, ".".join(inner)) if inner else ()
                meanings += named or [("names", source)]
        return meanings

    def _changed_by(self, scope: Scope) -> Iterator[Scope]:
        """The definitions of the module-level objects that it changes in place."""
        callees = [call.callee for call in scope.calls]
        filled = [first_part(c) for c in callees if last_part(c) in MUTATING_METHODS]
        outer = set(map(first_part, scope.references))
        for name in outer.intersection([*scope.mutates, *filled]):
            for each in self._program.lookup(scope.path, name):
                # A statement's `mutates` also has the function that it merely calls.
                if not (scope.is_statement and each.is_function):
                    yield each

    def _fixtures_in(self, path: str) -> Iterator[tuple[str, Scope]]:
        """An alias, a factory or an unknown decorator may make a fixture too."""
        for name, definitions in self._program.visible(path).items():
            for scope in definitions:
                if scope.decorators or (scope.is_statement and scope.references):
                    yield from ((each, scope) for each in {name, scope.fixture} if each)

    def _is_automatic(self, scope: Scope) -> bool:
        """Whether it acts on tests that do not name it, as `lib.steps = 5` does."""
        if scope.is_member:
            return False
        if scope.autouse or any(map(_AUTOMATIC_NAME.fullmatch, scope.binds)):
            return True
        members = self._program.members(scope.path)
        changes_others = any(scope not in members.get(n, ()) for n in scope.mutates)
        return scope.is_statement and (changes_others or not scope.first)

    def _acts_unasked(self, helper: str) -> bool:
        """A helper that no file names can only be loaded by `-p` or an entry point."""
        is_declared = _is_for_folder(helper) or helper in self._plugins
        return is_declared or not self._is_named(helper)

    def _serves(self, helper: str, path: str) -> bool:
        """Code that other files import runs with their fixtures, wherever they are."""
        if path.startswith(_folder_of(helper)) or not self._is_test_module(path):
            return True
        return self._is_named(path)

    def _find_if_named(self, path: str) -> bool:
        name = [_module_name(path)]
        return any(self._mentions(other, name) for other in self._files.tests - {path})

    def _mentions(self, path: str, words: Iterable[str]) -> bool:
        text = self._files.read(path)
        encoded = (word.encode(errors="replace") for word in words)
        # The plain search is much quicker, and rules out most.
        return any(
            word in text and re.search(rb"(?<!\w)%b(?!\w)" % re.escape(word), text)
            for word in encoded
        )


def _module_name(path: str) -> str:
    return posixpath.basename(module_stem(path))


def _is_for_folder(helper: str) -> bool:
    return posixpath.basename(helper) in ("conftest.py", "__init__.py")


def _folder_of(helper: str) -> str:
    """What the paths start with to which a helper's hooks and fixtures may apply."""
    is_local = _is_for_folder(helper)
    return helper.removesuffix(posixpath.basename(helper)) if is_local else ""
