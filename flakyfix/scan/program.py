"""The loaded test code as one program: what a name means, and what a class inherits."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from flakyfix.scan.facts import Facts, Scope, first_part, last_part
from flakyfix.scan.layout import Modules, folders_above

_PLAIN_BASES = frozenset(
    {"object", "ABC", "Generic", "Protocol", "TestCase", "IsolatedAsyncioTestCase"}
)


class Program:
    def __init__(self, files: Mapping[str, Facts], modules: Modules) -> None:
        self.files = files
        self._modules = modules
        self._members: dict[
            Scope | str, dict[str, list[Scope]]
        ] = {}  # of each class and each file
        for path, facts in files.items():
            names = self._members[path] = {}
            for scope in facts.scopes:
                if scope.kind == "class":
                    self._members[scope] = {}
                if scope.kind == "script":
                    continue
                home = self._members[self.owner(scope) or path]
                if scope.kind != "statement" and not any(
                    "." in name for name in scope.decorators
                ):
                    home.pop(scope.name, None)  # a second definition hides the first
                for name in scope.binds:
                    home.setdefault(name, []).append(scope)
            for scope in facts.scopes:
                if scope.kind == "statement" and scope.owner < 0:
                    for name in scope.mutates:
                        if name in names and names[name][0].kind == "statement":
                            names[name].append(scope)
        self.lookup = cache(self._lookup)
        self.ancestry = cache(self._ancestry)
        self.visible = cache(self._visible)

    def owner(self, scope: Scope) -> Scope | None:
        return self.files[scope.path].scopes[scope.owner] if scope.owner >= 0 else None

    def members(self, home: Scope | str) -> dict[str, list[Scope]]:
        return self._members[home]

    def resolve(
        self, scope: Scope, name: str, instance: Scope | None
    ) -> Sequence[Scope]:
        """The definitions that a dotted name may mean in `scope`, when `self` is of the class `instance`."""
        head, _, rest = name.partition(".")
        owner = self.owner(scope)
        if owner and head in ("self", "cls", "super()"):
            classes = self.ancestry(instance or owner)
            if head == "super()" and owner in classes:
                classes = classes[classes.index(owner) + 1 :]
            return self.member(classes, first_part(rest.removeprefix("__class__.")))
        sibling = owner and scope.kind == "statement" and self._members[owner].get(head)
        return (
            [*(sibling or ()), *self.lookup(scope.path, name)]
            if sibling
            else self.lookup(scope.path, name)
        )

    def member(self, classes: Sequence[Scope], name: str) -> list[Scope]:
        return next(
            (
                self._members[each][name]
                for each in classes
                if name in self._members[each]
            ),
            [],
        )

    def all_members(self, cls: Scope) -> dict[str, list[Scope]]:
        return {
            name: found
            for each in reversed(self.ancestry(cls))
            for name, found in self._members[each].items()
        }

    def foreign_bases(self, cls: Scope) -> list[str]:
        """Bases from outside the test code."""
        return [
            last_part(base)
            for each in self.ancestry(cls)
            for base in each.bases
            if not self.lookup(each.path, base)
        ]

    def has_unknown_base(self, cls: Scope) -> bool:
        return not _PLAIN_BASES.issuperset(self.foreign_bases(cls))

    def conftests(self, path: str) -> list[str]:
        """The loaded conftest.py files and plugins that serve `path`, nearest first."""
        above = [f"{folder}/conftest.py".lstrip("/") for folder in folders_above(path)]
        serving = [each for each in above if each in self.files]
        plugins = [
            plugin
            for each in (path, *serving)
            for name in self.files[each].plugins
            for plugin in self._modules.find(name, each)
        ]
        return [
            each for each in (*serving, *plugins) if each in self.files and each != path
        ]

    def _visible(self, path: str) -> dict[str, Sequence[Scope]]:
        """Every name at the top of a module that means test code, imported ones too."""
        names: set[str] = set()
        for each in self._star_sources(path):
            names.update(self._members[each], self.files[each].imports)
        return {
            name: found for name in sorted(names) if (found := self.lookup(path, name))
        }

    def _star_sources(self, path: str) -> list[str]:
        sources = [path]
        for each in sources:
            for module in self.files[each].star_imports:
                sources += [
                    new
                    for new in self._modules.find(module, each)
                    if new in self.files and new not in sources
                ]
        return sources

    def _lookup(self, path: str, name: str) -> tuple[Scope, ...]:
        return tuple(dict.fromkeys(self._search(path, name.split("."), set())))

    def _search(
        self, path: str, parts: list[str], seen: set[tuple[str, str]]
    ) -> Iterator[Scope]:
        if path not in self.files or (path, parts[0]) in seen:
            return
        seen.add((path, parts[0]))
        facts = self.files[path]
        defined = self._members[path].get(parts[0], [])
        for scope in defined:
            inherited = (
                scope.kind == "class"
                and len(parts) > 1
                and self.member(self.ancestry(scope), parts[1])
            )
            yield from inherited or [scope]
        for length in range(1, len(parts) + 1):
            for origin in facts.imports.get(".".join(parts[:length]), ()):
                paths, rest = self._modules.split(
                    ".".join([origin, *parts[length:]]), path
                )
                for each in paths:
                    if rest:
                        yield from self._search(each, rest, seen)
        if not defined:
            for module in facts.star_imports:
                for each in self._modules.find(module, path):
                    yield from self._search(each, parts, seen)

    def _ancestry(self, cls: Scope) -> list[Scope]:
        """The class and its bases in test code. Keeping each one's last mention gives Python's order for diamonds."""
        order: list[Scope] = []

        def visit(each: Scope, below: tuple[Scope, ...]) -> None:
            if each in order:
                order.remove(each)
            order.append(each)
            owner = self.owner(each)
            for base in each.bases:
                head, _, attribute = base.rpartition(".")
                found = [*self._members[owner].get(base, ())] if owner else []
                # `Outer.Base` is looked up without inheritance, which is what is being worked out.
                outers = (
                    [
                        outer
                        for outer in self.lookup(each.path, head)
                        if outer.kind == "class"
                    ]
                    if head
                    else []
                )
                found += (
                    self.member(outers, attribute)
                    if outers
                    else self.lookup(each.path, base)
                )
                for parent in found:
                    if (
                        parent.kind == "class"
                        and parent is not each
                        and parent not in below
                    ):
                        visit(parent, (*below, each))

        visit(cls, ())
        return order
