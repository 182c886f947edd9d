"""Reads the test code around a changed number."""

import ast
from collections.abc import Iterator

from flakyfix.core.knobs import Knob
from flakyfix.core.syntax import Function, parsed
from flakyfix.core.trials import Case
from flakyfix.proof.change import Change


def open_cuts(change: Change, case: Case) -> list[Knob]:
    """Those in the case that no `# flakyfix: tune` has declared free to change."""
    cuts = (knob for knob in change.cuts if knob.low is None)
    return [knob for knob in cuts if change.suite.reaches(knob, case)]


def functions(change: Change, case: Case, knob: Knob) -> Iterator[tuple[str, Function]]:
    """The test function and those that spell the number, each with its path."""
    name = case.function.rpartition("::")[2]
    for path in dict.fromkeys([case.path, knob.path]):
        tree = parsed(path, change.suite.read)
        lines = [site.line for site in knob.sites if site.path == path]
        for node in ast.walk(tree) if tree else ():
            if isinstance(node, Function) and (
                (path, node.name) == (case.path, name)
                or any(node.lineno <= line <= (node.end_lineno or 0) for line in lines)
            ):
                yield path, node


def whole_number(node: ast.AST | None) -> int | None:
    if isinstance(node, ast.Constant) and type(node.value) is int:
        return node.value
    return None
