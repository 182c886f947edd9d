"""Rewrites the old version of test code, so that an old test runs under its new id.

Nothing here is shown to the user or written to their files, so layout does not matter.
"""

import ast
import re
from collections.abc import Collection, Iterable

from flakyfix.core.source import span_of
from flakyfix.core.syntax import Function
from flakyfix.git.moves import Address, functions_in, parse

_Definition = Function | ast.ClassDef
# pytest applies these to a module's tests although none mentions them.
_AUTOMATIC = re.compile(r"pytestmark|pytest_.*|(?i:(?:set_?up|tear_?down)_?module)")
_AUTOMATIC_FUNCTIONS = ("setup_function", "teardown_function")


def with_function_renamed(source: bytes, test: Address, name: str) -> bytes:
    if not test.classes:
        return with_name_replaced(source, test.name, name)
    # Other classes may have a method of the same name.
    line = functions_in(test.path, parse(source))[test].lineno
    lines = source.splitlines(keepends=True)
    lines[line - 1] = with_name_replaced(lines[line - 1], test.name, name)
    return b"".join(lines)


def with_name_replaced(source: bytes, old: str, new: str) -> bytes:
    """Attributes and modules of that name are left alone."""
    word = re.escape(old.encode())
    pattern = rb"(?<![\w.])(?<!from )" + word + rb"(?!\w)"
    return re.sub(pattern, lambda _: new.encode(), source)


def without_tests(source: bytes, path: str, tests: Collection[Address]) -> bytes:
    """`source`, in which pytest no longer finds `tests`. Lines keep their numbers."""
    functions = functions_in(path, parse(source))
    lines = source.splitlines(keepends=True)
    for test in tests:
        if test in functions:
            node = functions[test]
            indent = lines[node.lineno - 1][: node.col_offset]
            _replace_lines(lines, node, indent + b"pass")
    return b"".join(lines)


def with_imports_of(source: bytes, newer: bytes, moved_modules: Iterable[str]) -> bytes:
    """`source`, importing from where `newer` does, as far as a move requires that.

    A move breaks relative imports, and imports from a module that was moved too.
    """
    stale_words = set(moved_modules)
    new_imports = [n for n in parse(newer).body if isinstance(n, ast.ImportFrom)]
    origins = {(node.level, node.module) for node in new_imports}
    lines = source.splitlines(keepends=True)
    for node in parse(source).body:
        if not isinstance(node, ast.ImportFrom) or node.col_offset:
            continue
        words = (node.module or "").split(".")
        may_be_stale = node.level or stale_words.intersection(words)
        if not may_be_stale or (node.level, node.module) in origins:
            continue
        for other in new_imports:
            if _bindings(node).keys() & _bindings(other).keys():
                repaired = ast.ImportFrom(other.module, node.names, other.level)
                _replace_lines(lines, node, ast.unparse(repaired).encode())
                break
    return b"".join(lines)


def transplanted(source: bytes, names: Collection[str], target: bytes) -> bytes | None:
    """`target` with the top-level definitions `names` of `source`, and all they need.

    None if the two files give different meanings to a name that matters.
    """
    if not target.strip():
        return source
    present: dict[str, str] = {}
    for node in parse(target).body:
        present |= _bindings(node)
    lines = source.splitlines(keepends=True)
    added = []
    for node in _needed(parse(source).body, names):
        bindings = _bindings(node)
        shared = bindings.keys() & present.keys() - {"*"}
        if any(bindings[name] != present[name] for name in shared):
            return None
        if bindings and shared == bindings.keys():
            continue
        if _is_automatic(node):
            return None  # it would change the target's own tests
        added += [*lines[_span(node)], b"\n"]
    return b"".join([target, b"\n\n", *added])


def _needed(body: list[ast.stmt], names: Collection[str]) -> list[ast.stmt]:
    """The statements that define `names`, and those that these depend on, in order."""
    wanted = {"*", *names}
    needed: set[ast.stmt] = set()
    size = None
    while size != len(needed):
        size = len(needed)
        for node in body:
            if _is_automatic(node) or wanted & _affected_names(node):
                needed.add(node)
                wanted |= _mentions(node)
    return [node for node in body if node in needed]


def _affected_names(node: ast.stmt) -> set[str]:
    """A call such as `np.random.seed(0)` belongs with whatever it mentions."""
    return _mentions(node) if isinstance(node, ast.Expr) else set(_bindings(node))


def _bindings(node: ast.stmt) -> dict[str, str]:
    """The names that a top-level statement binds, each with a text for its meaning."""
    if isinstance(node, ast.Import):
        return {
            (alias.asname or alias.name).partition(".")[0]: _imported_module(alias)
            for alias in node.names
        }
    if isinstance(node, ast.ImportFrom):
        return {
            alias.asname or alias.name: f"{node.level} {node.module} {alias.name}"
            for alias in node.names
        }
    if isinstance(node, _Definition):
        return {node.name: ast.dump(node)}
    names = []
    for part in ast.walk(node):
        if isinstance(part, _Definition):
            names.append(part.name)
        elif isinstance(part, ast.alias):
            names.append((part.asname or part.name).partition(".")[0])
        elif isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
            names.append(part.id)
        elif isinstance(part, ast.Subscript) and isinstance(part.ctx, ast.Store):
            names.append(ast.unparse(part.value))
    return dict.fromkeys(names, ast.dump(node))


def _imported_module(alias: ast.alias) -> str:
    return alias.name if alias.asname else alias.name.partition(".")[0]


def _mentions(node: ast.stmt) -> set[str]:
    """Parameters and strings count, since they may name a fixture."""
    names = set()
    for part in ast.walk(node):
        if isinstance(part, ast.Name):
            names.add(part.id)
        elif isinstance(part, ast.arg):
            names.add(part.arg)
        elif isinstance(part, ast.Constant) and isinstance(part.value, str):
            names.add(part.value)
    return names


def _is_automatic(node: ast.stmt) -> bool:
    for name in _bindings(node):
        if _AUTOMATIC.fullmatch(name) or name in _AUTOMATIC_FUNCTIONS:
            return True
    decorators = getattr(node, "decorator_list", [])
    return any("autouse=True" in ast.unparse(decorator) for decorator in decorators)


def _span(node: ast.stmt) -> slice:
    """The statement's lines, with its decorators, as indices from 0."""
    first, last = span_of(node)
    return slice(first - 1, last)


def _replace_lines(lines: list[bytes], node: ast.stmt, text: bytes) -> None:
    span = _span(node)
    lines[span] = [text + b"\n"] + [b"\n"] * (len(lines[span]) - 1)
