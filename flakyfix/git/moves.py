"""Finds the test files and test functions that a change renamed or moved."""

import ast
import posixpath
from collections.abc import Iterator, Mapping, Set
from difflib import SequenceMatcher
from typing import NamedTuple, TypeVar

from flakyfix.config.pytest_names import PytestNames
from flakyfix.core import parsing
from flakyfix.core.syntax import Function

T = TypeVar("T", str, "Address")

# git's own default for calling a file renamed.
_SAME_FILE = 0.5
# Unrelated tests of one file share many words, so a function needs more than a file.
_SAME_FUNCTION = 0.7


class Address(NamedTuple):
    """Where a test function is defined."""

    path: str
    classes: tuple[str, ...]  # from the outermost
    name: str

    @property
    def id(self) -> str:
        return "::".join([self.path, *self.classes, self.name])


def parse(source: bytes | None) -> ast.Module:
    """A missing or unreadable file counts as empty."""
    try:
        return parsing.parse(source or b"")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module([], [])


def functions_in(path: str, tree: ast.Module) -> dict[Address, Function]:
    """The module's functions and methods, also those under an `if`, `with` or `try`."""
    return dict(_functions(path, (), tree))


def tests_in(
    files: Mapping[str, bytes | None], names: PytestNames
) -> dict[Address, Function]:
    return {
        address: node
        for path, source in files.items()
        for address, node in functions_in(path, parse(source)).items()
        if names.is_function(address.name)
    }


def moved_files(
    removed: Mapping[str, bytes], added: Mapping[str, bytes], names: PytestNames
) -> dict[str, str]:
    """New path -> old path, for files with much the same lines or the same tests."""
    files = {**removed, **added}
    lines = {path: _significant_lines(source) for path, source in files.items()}
    tests = {
        path: {test[1:] for test in tests_in({path: source}, names)}
        for path, source in files.items()
    }
    scored = []
    for new in added:
        for old in removed:
            by_lines = _overlap(lines[old], lines[new])
            by_tests = _overlap(tests[old], tests[new])
            same_name = posixpath.basename(old) == posixpath.basename(new)
            if max(by_lines, by_tests) >= _SAME_FILE:
                scored.append((by_lines + by_tests + same_name, new, old))
    return _best_pairs(scored)


def moved_tests(
    before: Mapping[str, bytes | None],
    after: Mapping[str, bytes | None],
    names: PytestNames,
) -> dict[Address, Address]:
    """New address -> old address, for tests that kept their name or their code."""
    old_tests, new_tests = tests_in(before, names), tests_in(after, names)
    removed = {
        address: _words(node)
        for address, node in old_tests.items()
        if address not in new_tests
    }
    scored = []
    for new, node in new_tests.items():
        if new in old_tests:
            continue
        matcher = SequenceMatcher(None, b=_words(node), autojunk=False)
        for old, words in removed.items():
            matcher.set_seq1(words)
            same_name = old.name == new.name
            if not same_name and matcher.quick_ratio() < _SAME_FUNCTION:
                continue
            similarity = matcher.ratio()
            if same_name or similarity >= _SAME_FUNCTION:
                # Of equally similar tests, the one with the most similar id is meant.
                closeness = SequenceMatcher(None, old.id, new.id).ratio()
                scored.append((same_name + similarity + closeness / 10, new, old))
    return _best_pairs(scored)


def _functions(
    path: str, classes: tuple[str, ...], parent: ast.AST
) -> Iterator[tuple[Address, Function]]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, Function):
            yield Address(path, classes, node.name), node
        elif isinstance(node, ast.ClassDef):
            yield from _functions(path, (*classes, node.name), node)
        elif not isinstance(node, ast.expr):
            yield from _functions(path, classes, node)


def _significant_lines(source: bytes) -> set[bytes]:
    return {line.strip() for line in source.splitlines() if line.strip()}


def _overlap(first: Set[object], second: Set[object]) -> float:
    """The share of the larger set that both have."""
    return len(first & second) / max(len(first), len(second), 1)


def _words(function: Function) -> list[str]:
    """The names that a function's code uses. Its own name and numbers play no part."""
    words = []
    for part in [*function.decorator_list, *function.body]:
        for node in ast.walk(part):
            if isinstance(node, ast.Name):
                words.append(node.id)
            elif isinstance(node, ast.Attribute):
                words.append(node.attr)
            elif isinstance(node, ast.keyword):
                words.append(node.arg or "**")
    return words


def _best_pairs(scored: list[tuple[float, T, T]]) -> dict[T, T]:
    """New -> old, from the highest score down. Each is in one pair at most."""
    pairs: dict[T, T] = {}
    taken = set()
    for _, new, old in sorted(scored, reverse=True):
        if new not in pairs and old not in taken:
            pairs[new] = old
            taken.add(old)
    return pairs
