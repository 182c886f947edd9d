"""Pairs the numbers of a file's old and new version. It uses `ast` alone, as most commits need no more than that."""

import ast
import operator
import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from flakyfix.core.knobs import Number
from flakyfix.scan.source import Source

_OPERATORS: dict[type, Callable[..., Number]] = {
    ast.Mult: operator.mul,
    ast.Pow: operator.pow,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.LShift: operator.lshift,
}
_IN_STRING = re.compile(
    r"(?:^|([\w.-]+)[= ])(\d[\d_]{0,18}(?:\.\d*)?(?:e\d\d?)?)(?!\S)"
)
_DIGITS = re.compile(r"(?<![\w.])\d[\w.]*|\s+")


class Written(NamedTuple):
    """A number as it stands in one version."""

    path: str
    line: int
    value: Number
    function: str  # dotted, with its classes
    label: str  # the keyword, variable or key, else the callee and position
    shape: str  # its line without numbers and spaces


class Pair(NamedTuple):
    old: Written | None
    new: Written


def differing(path: str, source: Source | None, other: Source | None) -> list[Written]:
    """The numbers of `source`, without the functions and statements that `other` has letter for letter."""
    if source is None:
        return []
    same = (
        {
            (name, text)
            for name, text, _ in _units(other.tree, other.text.split("\n"), "")
        }
        if other
        else set()
    )
    lines = source.text.split("\n")
    return [
        Written(path, line, value, name, label, _DIGITS.sub("", lines[line - 1][:300]))
        for name, text, node in _units(source.tree, lines, "")
        if (name, text) not in same
        for line, value, label in _numbers(node, "")
    ]


def pair(old: Sequence[Written], new: Sequence[Written]) -> list[Pair]:
    """Each new or changed number with what it replaced. What only moved, even to another file, is left out."""
    olds, news = dict(enumerate(old)), dict(enumerate(new))
    pairs = []

    def match(key: Callable[[Written], Hashable], *, only_sole: bool = False) -> None:
        waiting = defaultdict[Hashable, deque[int]](deque)
        for index, number in olds.items():
            waiting[key(number)].append(index)
        for index, number in list(news.items()):
            candidates = waiting.get(key(number))
            if candidates and not (only_sole and len(candidates) > 1):
                pairs.append(Pair(olds.pop(candidates.popleft()), news.pop(index)))

    match(lambda each: (each.path, each.function, each.label, each.shape, each.value))
    match(lambda each: (each.path, each.function, each.label, each.value))
    match(lambda each: (each.path, each.function, each.label, each.shape))
    match(lambda each: (each.label, each.value))  # moved, or in a renamed function
    match(lambda each: (each.path, each.function, each.label))
    match(lambda each: (each.path, each.value))  # given a name
    match(
        lambda each: (each.function, each.label, each.shape)
    )  # changed in a renamed file
    match(
        lambda each: (each.path, each.label, each.shape)
    )  # changed in a renamed function
    match(lambda each: (each.path, each.label), only_sole=True)
    changed = [each for each in pairs if each.old and each.old.value != each.new.value]
    return changed + [Pair(None, number) for number in news.values()]


def _units(
    parent: ast.Module | ast.ClassDef, lines: list[str], prefix: str
) -> Iterator[tuple[str, str, ast.AST]]:
    for node in parent.body:
        name = prefix + getattr(node, "name", "")
        parts: Sequence[ast.stmt | ast.expr] = [node]
        if isinstance(node, ast.ClassDef):
            yield from _units(node, lines, f"{name}.")
            parts = node.decorator_list
        for part in parts:
            first = min(
                each.lineno for each in (part, *getattr(part, "decorator_list", ()))
            )
            yield name, "\n".join(lines[first - 1 : part.end_lineno]), part


def _numbers(node: ast.AST, label: str) -> Iterator[tuple[int, Number, str]]:
    if isinstance(node, ast.expr) and (value := _evaluate(node)) is not None:
        yield node.lineno, value, label
    elif isinstance(node, ast.Constant):
        for found in (
            _IN_STRING.finditer(node.value)
            if isinstance(node.value, str) and len(node.value) < 2000
            else ()
        ):
            digits = found[2].replace("_", "")
            for line in range(node.lineno, (node.end_lineno or node.lineno) + 1)[
                :20
            ]:  # it may be on any of them
                yield (
                    line,
                    int(digits) if digits.isdecimal() else float(digits),
                    found[1] or label,
                )
    elif not (
        isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    ):  # a docstring
        for child, name in _labelled(node):
            yield from _numbers(child, name or label)


def _labelled(node: ast.AST) -> Iterator[tuple[ast.AST, str]]:
    names: dict[ast.AST | None, str] = {}
    if isinstance(node, ast.keyword):
        names = {node.value: node.arg or ""}
    elif isinstance(node, ast.Assign | ast.AnnAssign):
        target = node.targets[-1] if isinstance(node, ast.Assign) else node.target
        names = {node.value: _name(target)}
        if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
            yield from zip(node.value.elts, map(_name, target.elts), strict=False)
            return
    elif isinstance(node, ast.Dict):
        names = {
            value: _name(key) for key, value in zip(node.keys, node.values, strict=True)
        }
    elif isinstance(node, ast.arguments):
        given = zip(
            node.defaults[::-1], (*node.posonlyargs, *node.args)[::-1], strict=False
        )
        names = {
            value: each.arg
            for value, each in (
                *given,
                *zip(node.kw_defaults, node.kwonlyargs, strict=True),
            )
        }
    elif isinstance(node, ast.Call) and _name(node.func) not in ("int", "float", "str"):
        names = {
            argument: f"{_name(node.func)}({index})"
            for index, argument in enumerate(node.args)
        }
    elif isinstance(node, ast.List | ast.Tuple):
        options = zip(node.elts[1:], map(_name, node.elts), strict=False)
        names = {value: option for value, option in options if option.startswith("-")}
    for child in ast.iter_child_nodes(node):
        yield child, names.get(child, "")


def _name(node: ast.AST | None) -> str:
    if isinstance(node, ast.Subscript):
        return _name(node.slice)
    if isinstance(node, ast.Constant):
        return node.value if isinstance(node.value, str) else ""
    return (
        node.id
        if isinstance(node, ast.Name)
        else node.attr
        if isinstance(node, ast.Attribute)
        else ""
    )


def _evaluate(node: ast.expr) -> Number | None:
    value: object = None
    try:
        if isinstance(node, ast.Constant):
            value = node.value
        elif isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
            if (right := _evaluate(node.right)) is not None and (
                left := _evaluate(node.left)
            ) is not None:
                explodes = isinstance(node.op, ast.Pow | ast.LShift) and abs(right) > 64
                value = None if explodes else _OPERATORS[type(node.op)](left, right)
        elif (
            isinstance(node, ast.Call)
            and _name(node.func) in ("int", "float")
            and len(node.args) == 1
        ):
            value = _evaluate(node.args[0])
            value = (
                int(value) if value is not None and _name(node.func) == "int" else value
            )
    except (ArithmeticError, TypeError, ValueError):
        return None
    return (
        value
        if (type(value) is int or type(value) is float) and abs(value) < 1e300
        else None
    )
