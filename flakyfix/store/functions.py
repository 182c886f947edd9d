"""Tells whether a function has really changed since a test executed it."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass

from flakyfix.core import parsing
from flakyfix.core.syntax import Function
from flakyfix.store.identity import digest

_NUMBER_IN_TEXT = re.compile(r"\d[\d_.]*(e[-+]?\d+)?", re.IGNORECASE)
_USED_TEST = re.compile(r"(?<!def )\btest\w*")


@dataclass(frozen=True, order=True)
class ExecutedFunction:
    """A function as it was when a test executed it."""

    path: str
    name: str  # with the names of the classes and functions around it
    in_tests: bool  # if so, `digest` leaves out all that a patch may edit
    digest: str


@dataclass(frozen=True)
class _Parsed:
    name: str
    body_lines: range
    digest: str


class Functions:
    """The functions of the project as it stands."""

    def __init__(
        self, read: Callable[[str], bytes], test_code: Collection[str]
    ) -> None:
        self._read = read
        self._test_code = test_code
        self._files: dict[tuple[str, bool], list[_Parsed] | None] = {}

    def holding(self, lines: Iterable[tuple[str, int]]) -> list[ExecutedFunction]:
        """The functions in whose bodies the (path, line) pairs lie."""
        by_path: defaultdict[str, set[int]] = defaultdict(set)
        for path, line in lines:
            by_path[path].add(line)
        found = set()
        for path, numbers in by_path.items():
            in_tests = path in self._test_code
            remaining = set(numbers)
            # Inner functions come first, and so claim their lines.
            for parsed in self._parsed(path, in_tests) or []:
                if not remaining.isdisjoint(parsed.body_lines):
                    remaining.difference_update(parsed.body_lines)
                    found.add(
                        ExecutedFunction(path, parsed.name, in_tests, parsed.digest)
                    )
        return sorted(found)

    def has_changed(self, function: ExecutedFunction) -> bool:
        """True also if it is gone. A file that we cannot parse shows no change."""
        parsed = self._parsed(function.path, function.in_tests)
        if parsed is None:
            return False
        present = {(each.name, each.digest) for each in parsed}
        return (function.name, function.digest) not in present

    def tests_used_in(self, path: str) -> set[str]:
        """The names of tests that a file mentions other than to define them."""
        try:
            source = self._read(path)
        except OSError:
            return set()
        return set(_USED_TEST.findall(source.decode(errors="replace")))

    def _parsed(self, path: str, in_tests: bool) -> list[_Parsed] | None:
        key = (path, in_tests)
        if key not in self._files:
            try:
                self._files[key] = _parse(self._read(path), in_tests)
            except OSError:
                self._files[key] = []
            except (SyntaxError, ValueError, RecursionError, MemoryError):
                self._files[key] = None
        return self._files[key]


def _parse(source: bytes, in_tests: bool) -> list[_Parsed]:
    module = parsing.parse(source)
    normaliser = _Normaliser()
    if in_tests:
        normaliser = _TestNormaliser()
    parsed = []
    for name, node in list(_definitions(module, "")):
        # The `def` line runs at import, so only the body shows a call.
        lines = range(node.body[0].lineno, (node.end_lineno or node.lineno) + 1)
        normaliser.normalise(node)
        # Unlike ast.dump, this text is the same under every version of Python.
        parsed.append(_Parsed(name, lines, digest(ast.unparse(node))))
    return parsed


def _definitions(node: ast.AST, prefix: str) -> Iterator[tuple[str, Function]]:
    """Every function under `node`, each after those inside it."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, Function | ast.ClassDef):
            yield from _definitions(child, f"{prefix}{child.name}.")
        elif not isinstance(child, ast.expr):
            yield from _definitions(child, prefix)
        if isinstance(child, Function):
            yield prefix + child.name, child


class _Normaliser(ast.NodeTransformer):
    """Takes out of a function what does not change its own behaviour."""

    def normalise(self, function: Function) -> None:
        function.returns = None
        self.generic_visit(function)

    def visit_FunctionDef(self, node: Function) -> None:
        """An inner function has a digest of its own."""

    def visit_AsyncFunctionDef(self, node: Function) -> None:
        """An inner function has a digest of its own."""

    def visit_arg(self, node: ast.arg) -> ast.arg:
        node.annotation = None
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        if isinstance(node.value, ast.Constant):  # a docstring
            return None
        return self.generic_visit(node)


class _TestNormaliser(_Normaliser):
    """Also takes out all that a patch may edit: `verify` sees the patched source."""

    def normalise(self, function: Function) -> None:
        function.decorator_list = []  # marks, and the parameters of other cases
        super().normalise(function)

    def visit_Constant(self, node: ast.Constant) -> ast.Constant:
        if _is_number(node):
            return ast.Constant(0)
        if isinstance(node.value, str):  # such as "--steps 400"
            return ast.Constant(_NUMBER_IN_TEXT.sub("0", node.value))
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST | None:
        """Without its slices, `X, y = X[:300], y[:300]` does nothing."""
        self.generic_visit(node)
        if list(map(ast.unparse, node.targets)) == [ast.unparse(node.value)]:
            return None
        return node

    def visit_keyword(self, node: ast.keyword) -> ast.AST | None:
        return None if _is_number(node.value) else self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        match node.slice:
            case ast.Slice(lower=None, upper=upper, step=None) if _is_number(upper):
                return node.value
        return node


def _is_number(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) in (int, float)
