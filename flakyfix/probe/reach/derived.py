"""Follows a value by name, where no marker can: once it was used at import.

After `HALF = STEPS // 2`, any code that mentions `HALF` is taken to use `STEPS`. Names
are compared across files without regard to scope, which errs towards more tests.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

Line = tuple[str, int]  # a repository path and a line number

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_CACHE = re.compile(r"(?i)cache|memo")
_MUTATING_METHODS = {"add", "append", "extend", "insert", "setdefault", "update"}


@dataclass
class Derived:
    # Names of values that were computed from the number, and of functions and classes
    # whose decorators or defaults were.
    names: set[str] = field(default_factory=set)
    holders: set[str] = field(default_factory=set)  # classes with such an attribute
    # Files in which the number had an effect at import that no name stands for.
    opaque_files: set[str] = field(default_factory=set)
    lines: set[Line] = field(default_factory=set)  # in functions, and holding a site


@dataclass
class _Statement:
    """A statement of a module or of a class body."""

    path: str
    lines: range  # those that run at import
    binds: set[str]
    reads_now: set[str]
    holder: str = ""  # the class whose attribute it sets
    reads_later: set[str] = field(default_factory=set)  # in the body that it defines
    body: ast.AST | None = None
    is_opaque: bool = False


def derive(
    sources: Mapping[str, bytes], origins: Iterable[Line], called: Iterable[str]
) -> Derived:
    """What depends on the statements at `origins`, in the test code `sources`.

    `called` names the functions through which those statements got at the number.
    """
    derived = Derived()
    statements: list[_Statement] = []
    for path, source in sources.items():
        statements += _statements(path, ast.parse(source).body, holder="")
    # Functions and classes that yield a derived value if they are called at import.
    carriers: set[str] = set()
    for path, line in origins:
        if path not in sources:
            derived.opaque_files.add(path)
        for statement in statements:
            if statement.path == path:
                _start_from(statement, line, derived, carriers)
    remembering = _remembering(statements)
    derived.names |= remembering.intersection(called)
    size = None
    while size != len(derived.names) + len(carriers):
        size = len(derived.names) + len(carriers)
        derived.names |= remembering & carriers
        for statement in statements:
            known = derived.names | carriers
            if not known.isdisjoint(statement.reads_now):
                _add(statement, derived)
            elif not known.isdisjoint(statement.reads_later):
                carriers |= statement.binds
    return derived


def _remembering(statements: list[_Statement]) -> set[str]:
    """The functions that seem to keep a result, and so may not compute it again."""
    names = set()
    for statement in statements:
        function = statement.body
        if not isinstance(function, FUNCTIONS):
            continue
        has_cache = any(_CACHE.search(name) for name in statement.reads_later)
        sets_global = any(isinstance(node, ast.Global) for node in ast.walk(function))
        if has_cache or sets_global:
            names.add(function.name)
    return names


def _start_from(
    statement: _Statement, line: int, derived: Derived, carriers: set[str]
) -> None:
    if line in statement.lines:
        _add(statement, derived)
    elif statement.body and line in lines_of(statement.body):
        carriers |= statement.binds
        if isinstance(statement.body, FUNCTIONS):
            first = _innermost(statement.body, line).lineno
            for number in range(min(first, line), line + 1):
                derived.lines.add((statement.path, number))


def _innermost(function: ast.AST, line: int) -> ast.stmt:
    """A tracer may not stop at every line of a statement, but it does at the first."""
    around = [
        node
        for node in ast.walk(function)
        if isinstance(node, ast.stmt) and line in lines_of(node)
    ]
    return around[-1]


def _add(statement: _Statement, derived: Derived) -> None:
    derived.names |= statement.binds
    if statement.holder:
        derived.holders.add(statement.holder)
    if statement.is_opaque or "pytestmark" in statement.binds:
        derived.opaque_files.add(statement.path)


def _statements(path: str, body: list[ast.stmt], holder: str) -> Iterator[_Statement]:
    for node in body:
        if isinstance(node, ast.ImportFrom):
            # An alias is as derived as the name that it stands for.
            for alias in node.names:
                if alias.asname:
                    names = {alias.name}
                    yield _Statement(path, range(0), {alias.asname}, names)
        elif isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            yield _definition(path, node)
            if isinstance(node, ast.ClassDef):
                yield from _statements(path, node.body, node.name)
        elif not is_main_guard(node):
            yield _plain_statement(path, node, holder)


def _definition(
    path: str, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
) -> _Statement:
    header: list[ast.AST] = [*node.decorator_list]
    if isinstance(node, ast.ClassDef):
        header += node.keywords
    else:
        header += node.args.defaults
        header += filter(None, node.args.kw_defaults)
    # With the body on the line of the `def`, that line counts as the header's.
    body_start = max(lines_of(node.body[0]).start, node.lineno + 1)
    lines = range(lines_of(node).start, body_start)
    return _Statement(
        path,
        lines,
        binds={node.name},
        reads_now=_mentions(header),
        reads_later=_mentions([node]),
        body=node,
    )


def _plain_statement(path: str, node: ast.stmt, holder: str) -> _Statement:
    statement = _Statement(path, lines_of(node), set(), _mentions([node]), holder)
    for part in ast.walk(node):
        if isinstance(part, (*FUNCTIONS, ast.ClassDef)):
            statement.binds.add(part.name)
        elif isinstance(part, ast.Expr) and isinstance(part.value, ast.Call):
            method = part.value.func
            if isinstance(method, ast.Attribute) and method.attr in _MUTATING_METHODS:
                _bind(method.value, statement)
            else:
                statement.is_opaque = True
        elif isinstance(getattr(part, "ctx", None), ast.Store):
            _bind(part, statement)
    return statement


def _bind(target: ast.AST, statement: _Statement) -> None:
    while isinstance(target, ast.Subscript):
        target = target.value
    if isinstance(target, ast.Name):
        statement.binds.add(target.id)
    elif not isinstance(target, (ast.Tuple, ast.List, ast.Starred)):
        # As `globals()[name]` or `lib.config.steps`, which any code may read.
        statement.is_opaque = True


def _mentions(nodes: Iterable[ast.AST]) -> set[str]:
    names = set()
    for node in nodes:
        for part in ast.walk(node):
            if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Load):
                names.add(part.id)
            elif isinstance(part, ast.Attribute):
                names.add(part.attr)
            elif isinstance(part, ast.Constant) and isinstance(part.value, str):
                names.add(part.value)
    return names


def lines_of(node: ast.AST) -> range:
    """A statement's lines, with those of its decorators."""
    parts = [node, *getattr(node, "decorator_list", [])]
    first = min(getattr(part, "lineno", 1) for part in parts)
    return range(first, getattr(node, "end_lineno", first) + 1)


def is_main_guard(node: ast.stmt) -> bool:
    if not isinstance(node, ast.If) or node.orelse:
        return False
    return ast.unparse(node.test) == "__name__ == '__main__'"
