"""The loaded test code as one program: what names mean, and what classes inherit."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from flakyfix.scan.facts import Facts, Scope, ScopeKind, first_part, last_part
from flakyfix.scan.layout import Modules, conftests_above

# Each name of a module or class, with the scopes that may define it.
Namespace = dict[str, list[Scope]]

# Bases that are known to read none of a test class's attributes.
_PLAIN_BASES = frozenset(
    {"object", "ABC", "Generic", "Protocol", "TestCase", "IsolatedAsyncioTestCase"}
)


class Program:
    """Resolves names. Where a name may mean several things, it gives all of them."""

    def __init__(self, files: Mapping[str, Facts], modules: Modules) -> None:
        self.files = files
        self.modules = modules
        self._namespaces: dict[Scope | str, Namespace] = {}
        for path, facts in files.items():
            self._namespaces[path] = {}
            for scope in facts.scopes:
                self._define(scope)
            for scope in facts.scopes:
                self._extend_definitions(scope)
        self.lookup = cache(self._lookup)
        self.ancestry = cache(self._ancestry)
        self.visible = cache(self._visible)

    def owner(self, scope: Scope) -> Scope | None:
        """The class in whose body `scope` stands."""
        return self.files[scope.path].scopes[scope.owner] if scope.is_member else None

    def owners(self, scope: Scope) -> list[Scope]:
        """The classes around `scope`, the outermost first."""
        owner = self.owner(scope)
        return [] if owner is None else [*self.owners(owner), owner]

    def members(self, home: Scope | str) -> Namespace:
        """What a class, or the module at a path, defines itself."""
        return self._namespaces[home]

    def member(self, classes: Sequence[Scope], name: str) -> list[Scope]:
        """The definitions of `name` in the first of `classes` that has it."""
        for cls in classes:
            if name in self._namespaces[cls]:
                return self._namespaces[cls][name]
        return []

    def all_members(self, cls: Scope) -> Namespace:
        """A class's own and inherited members."""
        members: Namespace = {}
        for ancestor in reversed(self.ancestry(cls)):
            members.update(self._namespaces[ancestor])
        return members

    def resolve(
        self, scope: Scope, name: str, instance: Scope | None = None
    ) -> Sequence[Scope]:
        """What a dotted name may mean in `scope`. `instance` is the class of `self`."""
        owner = self.owner(scope)
        if owner is None:
            return self.lookup(scope.path, name)
        head, _, rest = name.partition(".")
        if head in ("self", "cls", "super()"):
            classes = self.ancestry(instance or owner)
            if head == "super()" and owner in classes:
                classes = classes[classes.index(owner) + 1 :]
            return self.member(classes, first_part(rest.removeprefix("__class__.")))
        found = self.lookup(scope.path, name)
        if scope.is_statement:  # unlike a method, it sees the class's other members
            return [*self._namespaces[owner].get(head, ()), *found]
        return found

    def origin(self, scope: Scope, name: str) -> str:
        """A name with its import spelled out: `numpy.zeros` for `np.zeros`."""
        head, dot, rest = name.partition(".")
        origins = self.files[scope.path].imports.get(head)
        return origins[0] + dot + rest if origins else name

    def foreign_bases(self, cls: Scope) -> list[str]:
        """The names of the bases from outside the test code."""
        names = []
        for ancestor in self.ancestry(cls):
            for base in ancestor.bases:
                if not self.lookup(ancestor.path, base):
                    names.append(last_part(base))
        return names

    def has_unknown_base(self, cls: Scope) -> bool:
        return not _PLAIN_BASES.issuperset(self.foreign_bases(cls))

    def conftests(self, path: str) -> list[str]:
        """The loaded conftest.py files and plugins that serve `path`, nearest first."""
        serving = [each for each in conftests_above(path) if each in self.files]
        for declaring in (path, *serving):
            for plugin in self.files[declaring].plugins:
                serving += self.modules.find(plugin, declaring)
        return [each for each in serving if each in self.files and each != path]

    def _define(self, scope: Scope) -> None:
        if scope.kind is ScopeKind.SCRIPT:
            return
        if scope.is_class:
            self._namespaces[scope] = {}
        namespace = self._namespaces[self.owner(scope) or scope.path]
        # A second definition hides the first, but one under `@name.setter` adds to it.
        may_extend = any("." in decorator for decorator in scope.decorators)
        if not scope.is_statement and not may_extend:
            namespace.pop(scope.name, None)
        for name in scope.binds:
            namespace.setdefault(name, []).append(scope)

    def _extend_definitions(self, scope: Scope) -> None:
        """`CONFIG["steps"] = 5` at the top of a module is a part of CONFIG."""
        if not scope.is_statement or scope.is_member:
            return
        for name in scope.mutates:
            definitions = self._namespaces[scope.path].get(name)
            if definitions and definitions[0].is_statement:
                definitions.append(scope)

    def _visible(self, path: str) -> dict[str, Sequence[Scope]]:
        """Every name at the top of a module that means test code, imported ones too."""
        names: set[str] = set()
        for source in self._star_sources(path):
            names.update(self._namespaces[source], self.files[source].imports)
        meanings = {name: self.lookup(path, name) for name in sorted(names)}
        return {name: scopes for name, scopes in meanings.items() if scopes}

    def _star_sources(self, path: str) -> list[str]:
        """The module, and all that it imports with `*`, directly or not."""
        sources = [path]
        for source in sources:  # the list grows meanwhile
            for module in self.files[source].star_imports:
                for found in self.modules.find(module, source):
                    if found in self.files and found not in sources:
                        sources.append(found)
        return sources

    def _lookup(self, path: str, name: str) -> tuple[Scope, ...]:
        """What a dotted name may mean at the top of the module at `path`."""
        return tuple(dict.fromkeys(self._search(path, name.split("."), set())))

    def _search(
        self, path: str, parts: list[str], seen: set[tuple[str, str]]
    ) -> Iterator[Scope]:
        """`seen` ends the search where modules import each other."""
        head, *attributes = parts
        if path not in self.files or (path, head) in seen:
            return
        seen.add((path, head))
        facts = self.files[path]

        defined = self._namespaces[path].get(head, [])
        for scope in defined:
            members = []
            if scope.is_class and attributes:
                members = self.member(self.ancestry(scope), attributes[0])
            yield from members or [scope]

        # `import a.b` is recorded under its whole dotted name, so try each start.
        for length in range(1, len(parts) + 1):
            for origin in facts.imports.get(".".join(parts[:length]), ()):
                full_name = ".".join([origin, *parts[length:]])
                modules, rest = self.modules.split(full_name, path)
                if rest:
                    for module in modules:
                        yield from self._search(module, rest, seen)

        if not defined:
            for starred in facts.star_imports:
                for module in self.modules.find(starred, path):
                    yield from self._search(module, parts, seen)

    def _ancestry(self, cls: Scope) -> list[Scope]:
        """The class and its bases in test code, in the order of attribute lookup."""
        order: list[Scope] = []

        def visit(current: Scope, subclasses: tuple[Scope, ...]) -> None:
            # Keeping each class's last mention gives Python's order for diamonds.
            if current in order:
                order.remove(current)
            order.append(current)
            # With `class A(A)`, a class seems to derive from itself.
            subclasses = (*subclasses, current)
            for base in current.bases:
                for parent in self._resolve_base(current, base):
                    if parent.is_class and parent not in subclasses:
                        visit(parent, subclasses)

        visit(cls, ())
        return order

    def _resolve_base(self, cls: Scope, base: str) -> list[Scope]:
        found: list[Scope] = []
        owner = self.owner(cls)
        if owner is not None:
            found += self._namespaces[owner].get(base, ())
        head, _, attribute = base.rpartition(".")
        if head:
            # `Outer.Base` is looked up without inheritance, which is not yet known.
            outers = [each for each in self.lookup(cls.path, head) if each.is_class]
            if outers:
                return found + self.member(outers, attribute)
        return [*found, *self.lookup(cls.path, base)]
