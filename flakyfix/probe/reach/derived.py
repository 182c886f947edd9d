"""Follows names through the imported test code, where no marker can follow a value.

After `HALF = STEPS // 2`, any code that mentions `HALF` is taken to use `STEPS`. Names
are compared across files without regard to scope, which errs towards more tests.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from ..rewriting import FUNCTIONS, Function
from .mentions import ANY_NAME, filled_by, lines_of, mentions, without_main_guard

Line = tuple[str, int]  # a repository path and a line number

_CACHE = re.compile(r"(?i)cache|memo")
_HOOK = re.compile(r"(?i)pytest_|set_?up|tear_?down|__")
# Any other decorator may register a function, rename it or apply it to every test.
_PLAIN_FIXTURE = re.compile(r"(pytest\.)?fixture(\((scope='\w+')?\))?")
_LISTS_NAMES = re.compile(rb"(?<![\w.])(dir|globals|locals|exec|eval)\(|getmembers")
_START_OF_TEST_NAME = re.compile(rb"""["']\^?(test\w*)[^\w\s]""")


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
    is_method: bool = False


def derive(
    sources: Mapping[str, bytes], origins: Iterable[Line], called: Iterable[str]
) -> Derived:
    """What depends on the statements at `origins`, in the test code `sources`.

    `called` names the functions through which those statements got at the number.
    """
    derived = Derived()
    statements = _all_statements(sources)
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


def possible_callers(
    sources: Mapping[str, bytes], sites: Iterable[Line]
) -> set[str] | None:
    """The names of the functions around `sites`, and of all that could call them.

    Most sites lie in a test that little else calls, so most tests need not be run.
    None if code outside any function could call one, or hand it on.
    """
    try:
        statements = _all_statements(sources)
    except SyntaxError:  # an import hook of the project reads it
        return None
    functions = [(s, s.body) for s in statements if isinstance(s.body, FUNCTIONS)]
    names: set[str] = set()
    for path, line in sites:
        around = {
            f.name for s, f in functions if s.path == path and line in lines_of(f)
        }
        if not around:
            return None
        names |= around
    size, wanted = None, names
    while size != len(names):
        size, wanted = len(names), names | _wildcard(names, sources)
        names |= {f.name for s, f in functions if s.reads_later & wanted}

    # A decorator of the project's own may hand the function to other tests.
    defined = {name for each in statements if each.body for name in each.binds}
    decorators = {
        ast.unparse(decorator).partition("(")[0].rpartition(".")[2]
        for _, function in functions
        if function.name in names
        for decorator in function.decorator_list
    }
    # A test that is exported keeps its name.
    outside = {n for s in statements if "__all__" not in s.binds for n in s.reads_now}
    outside.update(_in_doctests(sources))
    return None if decorators & defined or outside & wanted else names


def called_by_name_only(sources: Mapping[str, bytes]) -> set[str]:
    """The functions that nothing calls unless test code mentions them.

    pytest calls hooks and some fixtures of its own accord, and anything may call a
    method of an object that it is given.
    """
    named: set[str] = set()
    unasked: set[str] = set()
    for statement in _all_statements(sources):
        if isinstance(statement.body, FUNCTIONS):
            name, decorators = statement.body.name, statement.body.decorator_list
            is_plain = all(_PLAIN_FIXTURE.fullmatch(ast.unparse(d)) for d in decorators)
            is_named = is_plain and not (statement.is_method or _HOOK.match(name))
            (named if is_named else unasked).add(name)
    return named - unasked


def _wildcard(names: set[str], sources: Mapping[str, bytes]) -> set[str]:
    """ANY_NAME, if code that computes a name may come to one of `names`.

    Many helpers call `getattr(model, name)`. To come to a test that way, some code has
    to list names, or to spell the start of the test's.
    """
    text = b"\n".join(sources.values())
    starts = tuple(start.decode() for start in _START_OF_TEST_NAME.findall(text))
    is_open = any(n.startswith(starts) or not n.startswith("test") for n in names)
    return {ANY_NAME} if is_open or _LISTS_NAMES.search(text) else set()


def _in_doctests(sources: Mapping[str, bytes]) -> set[str]:
    """pytest runs them as tests of their own."""
    return mentions(
        node
        for source in sources.values()
        if b">>>" in source
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Constant) and ">>>" in str(node.value)
    )


def _remembering(statements: list[_Statement]) -> set[str]:
    """The functions that seem to keep a result, and so may not compute it again."""
    names = set()
    for statement in statements:
        function = statement.body
        if not isinstance(function, FUNCTIONS):
            continue
        has_cache = any(map(_CACHE.search, statement.reads_later))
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


def _all_statements(sources: Mapping[str, bytes]) -> list[_Statement]:
    return [
        statement
        for path, source in sources.items()
        for statement in _statements(path, ast.parse(source).body, holder="")
    ]


def _statements(path: str, body: list[ast.stmt], holder: str) -> Iterator[_Statement]:
    for node in without_main_guard(body):
        if isinstance(node, ast.ImportFrom):
            # An alias is as derived as the name that it stands for.
            for alias in node.names:
                if alias.asname:
                    names = {alias.name}
                    yield _Statement(path, range(0), {alias.asname}, names)
        elif isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            yield _definition(path, node, is_method=bool(holder))
            if isinstance(node, ast.ClassDef):
                yield from _statements(path, node.body, node.name)
        else:
            yield _plain_statement(path, node, holder)


def _definition(
    path: str, node: Function | ast.ClassDef, is_method: bool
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
        reads_now=mentions(header),
        reads_later=mentions([node]),
        body=node,
        is_method=is_method,
    )


def _plain_statement(path: str, node: ast.stmt, holder: str) -> _Statement:
    statement = _Statement(path, lines_of(node), set(), mentions([node]), holder)
    for part in ast.walk(node):
        if isinstance(part, (*FUNCTIONS, ast.ClassDef)):
            statement.binds.add(part.name)
        elif isinstance(part, ast.Expr) and isinstance(part.value, ast.Call):
            _bind(filled_by(part.value) or part, statement)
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
