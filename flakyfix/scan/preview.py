"""A quick list of where a file has numbers, for comparing two versions of it.

It applies the scanner's rules for constants and options (constants.py) to the tree of
`ast`, which is ready long before libcst is imported. It holds every number that the
full scan may take, and leaves it to that scan to say which of them are knobs.
"""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from flakyfix.core.knobs import Number
from flakyfix.core.source import Source, lines_of, span_of
from flakyfix.core.syntax import defaults_of, last_name
from flakyfix.scan import constants

# The start of a line is enough to recognise it, and generated lines can be huge.
_SHAPE_LENGTH = 300
# A longer string is a text, whose numbers would be listed once for each of its lines.
_MAX_COMMAND_LINES = 20
_NUMBERS_AND_SPACES = re.compile(r"(?<![\w.])\d[\w.]*|\s+")

_Labels = dict[ast.AST | None, str]


class WrittenNumber(NamedTuple):
    """A number, with what recognises it in another version of its file."""

    path: str
    line: int
    value: Number
    function: str  # dotted, with its classes
    label: str  # the keyword, variable or key; else like `fit(0)` for a position
    shape: str  # its line without numbers and spaces

    @property
    def is_positional(self) -> bool:
        return self.label.endswith(")")


class _Unit(NamedTuple):
    """A function, a class's decorator, or one statement of a module or class."""

    name: str
    text: str
    node: ast.AST


class Preview:
    """One version of one file."""

    def __init__(self, path: str, data: bytes) -> None:
        """Raises Unreadable where the full scan would report the file."""
        source = Source(data)
        self._path = path
        self._lines = source.text.split("\n")
        self._units = list(self._units_in(source.tree, ""))

    def numbers_apart_from(self, other: "Preview") -> list[WrittenNumber]:
        """The numbers outside the units that `other` has letter for letter."""
        unchanged = {(unit.name, unit.text) for unit in other._units}
        found = []
        for name, text, node in self._units:
            if (name, text) in unchanged:
                continue
            for line, value, label in _numbers(node, ""):
                shape = _NUMBERS_AND_SPACES.sub(
                    "", self._lines[line - 1][:_SHAPE_LENGTH]
                )
                found.append(WrittenNumber(self._path, line, value, name, label, shape))
        return found

    def _units_in(
        self, parent: ast.Module | ast.ClassDef, prefix: str
    ) -> Iterator[_Unit]:
        for node in parent.body:
            name = prefix + getattr(node, "name", "")
            if isinstance(node, ast.ClassDef):
                yield from self._units_in(node, f"{name}.")
                yield from (self._unit(name, each) for each in node.decorator_list)
            else:
                yield self._unit(name, node)

    def _unit(self, name: str, node: ast.stmt | ast.expr) -> _Unit:
        first, last = span_of(node)
        return _Unit(name, "\n".join(self._lines[first - 1 : last]), node)


def _numbers(node: ast.AST, label: str) -> Iterator[tuple[int, Number, str]]:
    """The line, value and label of each number. `label` is the nearest one outside."""
    if isinstance(node, ast.expr):
        value = _evaluate(node)
        if value is not None:
            yield node.lineno, value, label
            return
    if isinstance(node, ast.Constant):
        yield from _numbers_in_string(node, label)
        return
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    if is_docstring:
        return
    if isinstance(node, ast.Assign):
        yield from _assigned_numbers(node.targets[-1], node.value)
    elif isinstance(node, ast.AnnAssign) and node.value is not None:
        yield from _assigned_numbers(node.target, node.value)
    else:
        labels = _labels_of_children(node)
        for child in ast.iter_child_nodes(node):
            yield from _numbers(child, labels.get(child) or label)


def _assigned_numbers(
    target: ast.expr, value: ast.expr
) -> Iterator[tuple[int, Number, str]]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        names = dict(zip(value.elts, map(_name, target.elts), strict=False))
        for item in value.elts:
            yield from _numbers(item, names.get(item, ""))
    else:
        yield from _numbers(value, _name(target))


def _numbers_in_string(
    node: ast.Constant, label: str
) -> Iterator[tuple[int, Number, str]]:
    text = node.value
    if not isinstance(text, str):
        return
    options = [(each.digits, each.name) for each in constants.options_in(f'"{text}"')]
    # `ast` joins adjacent strings, so the number may be on any of their lines.
    lines = lines_of(node)[:_MAX_COMMAND_LINES]
    for digits, name in options or [(text, label)]:
        value = constants.option_value(digits)
        if value is not None:
            yield from ((line, value, name) for line in lines)


def _labels_of_children(node: ast.AST) -> _Labels:
    if isinstance(node, ast.keyword):
        return {node.value: node.arg or ""}
    if isinstance(node, ast.Dict):
        return dict(zip(node.values, map(_name, node.keys), strict=True))
    if isinstance(node, ast.arguments):
        return {default: name for name, default in defaults_of(node).items()}
    if isinstance(node, ast.List | ast.Tuple):  # ["--epochs", "10"]
        flags = [constants.option_name(_name(item)) for item in node.elts]
        return dict(zip(node.elts[1:], flags, strict=False))
    if isinstance(node, ast.Call):
        callee = _name(node.func)
        if callee not in constants.CASTS and callee != "str":
            return {each: f"{callee}({at})" for at, each in enumerate(node.args)}
    return {}


def _name(node: ast.AST | None) -> str:
    """`steps` for `steps`, `x.steps`, `x["steps"]` and `"steps"`."""
    if isinstance(node, ast.Name | ast.Attribute):
        return last_name(node)
    if isinstance(node, ast.Subscript):
        return _name(node.slice)
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    return ""


def _evaluate(node: ast.expr) -> Number | None:
    if isinstance(node, ast.Constant):
        return constants.checked(node.value)
    if isinstance(node, ast.BinOp):
        function = constants.OPERATORS.get(type(node.op).__name__)
        right = _evaluate(node.right)
        if function is not None and right is not None:
            left = _evaluate(node.left)
            if left is not None:
                return constants.fold(function, left, right)
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        value = _evaluate(node.operand)
        if value is not None:
            return -value
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        cast = constants.CASTS.get(node.func.id)
        if cast is not None and len(node.args) == 1:
            value = _evaluate(node.args[0])
            if value is not None:
                return cast(value)
    return None
