"""Slices to add, which keep the first rows of data that the test takes whole."""

import ast
import re
from collections.abc import Mapping, Sequence
from itertools import starmap
from typing import TypeGuard

from flakyfix.core.sites import Site
from flakyfix.core.syntax import Function
from flakyfix.edits.buffer import VALUE, EditedFile, Splice, Unclean
from flakyfix.edits.literal import is_number

_FIRST_ROWS = f"[:{VALUE}]"
# A subscript binds tighter than anything in these.
_SUBSCRIPTABLE = ast.Name | ast.Attribute | ast.Subscript | ast.Call


def index_for(axes: Sequence[int], is_frame: bool) -> str:
    """The template of an index that shortens these axes, and keeps the others whole."""
    parts = [f":{VALUE}" if axis in axes else ":" for axis in range(max(axes) + 1)]
    return f"{'.iloc' if is_frame and parts[1:] else ''}[{', '.join(parts)}]"


def by_axis(node: ast.Subscript) -> list[ast.expr]:
    if isinstance(node.slice, ast.Tuple) and node.slice.elts:
        return node.slice.elts
    return [node.slice]


def is_whole_axis(index: ast.expr) -> bool:
    return isinstance(index, ast.Slice) and not (index.lower or index.upper)


def after_expression(file: EditedFile, node: ast.expr, index: str, rows: int) -> Site:
    """`digits.data[:300]`"""
    if _is_written_to(file, node):
        raise Unclean
    parent = file.parents[node]
    is_rows = index == _FIRST_ROWS
    if is_rows and _keeps_all_rows(parent):
        node = parent  # `X[:, 0][:300]` reads better than `X[:300][:, 0]`
    if file.is_in_string(node):
        raise Unclean
    # The edit replaces the expression's last character, and so comes before a keyword
    # that is inserted right after the expression.
    end = file.end(node)
    splice = Splice(end - 1, end, file.text[end - 1] + index)
    return file.spliced(node, file.spelled(rows), rows, [splice])


def _keeps_all_rows(node: ast.AST) -> TypeGuard[ast.Subscript]:
    return isinstance(node, ast.Subscript) and is_whole_axis(by_axis(node)[0])


def _is_written_to(file: EditedFile, node: ast.expr) -> bool:
    targets = (node, *file.ancestors(node))
    contexts = [getattr(each, "ctx", None) for each in targets]
    return any(isinstance(each, ast.Store | ast.Del) for each in contexts)


def after_binding(
    file: EditedFile, statement: ast.stmt, names: Mapping[str, str], rows: int
) -> Site:
    """`X = load()[:300]`, or a new line just after the variables are bound.

    `names` has the index of each variable.
    """
    if isinstance(statement, Function):
        return _at_start(file, statement, names, rows)
    if not isinstance(statement, ast.Assign) or len(statement.targets) > 1:
        raise Unclean
    (target,), value = statement.targets, statement.value
    is_plain = isinstance(target, ast.Name) and isinstance(value, _SUBSCRIPTABLE)
    if is_plain and value.lineno == value.end_lineno:
        return after_expression(file, value, next(iter(names.values())), rows)
    last = statement.end_lineno or statement.lineno
    after = file.text[file.end(statement) :].partition("\n")
    if not re.fullmatch(r"\s*(#.*)?", after[0]) or not after[1]:
        raise Unclean
    in_order = [node.id for node in ast.walk(target) if isinstance(node, ast.Name)]
    indices = {name: names[name] for name in in_order if name in names}
    return _new_line(file, statement, last + 1, indices, rows)


def _at_start(
    file: EditedFile, function: Function, names: Mapping[str, str], rows: int
) -> Site:
    """After the docstring and the imports, and above the next statement's comment."""
    first = next(each for each in function.body if not _is_preamble(each))
    if isinstance(first, Function | ast.ClassDef):
        raise Unclean  # a formatter would add a blank line
    line = first.lineno
    # Without a docstring, a comment at the top describes the test.
    if first is not function.body[0]:
        while file.line(line - 1).lstrip().startswith("#"):
            line -= 1
    in_order = [
        each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)
    ]
    indices = {name: names[name] for name in in_order if name in names}
    return _new_line(file, first, line, indices, rows)


def _is_preamble(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Expr):
        return isinstance(statement.value, ast.Constant)
    return isinstance(statement, ast.Import | ast.ImportFrom)


def _new_line(
    file: EditedFile,
    neighbour: ast.stmt,
    line: int,
    names: Mapping[str, str],
    rows: int,
) -> Site:
    """`X, y = X[:300], y[:300]` above `line`. It runs whenever `neighbour` does."""
    if not file.starts_line(neighbour):
        raise Unclean
    slices = ", ".join(name + index for name, index in names.items())
    new = f"{file.indent(neighbour.lineno)}{', '.join(names)} = {slices}\n"
    start = file.line_start(line)
    return file.spliced(
        neighbour, file.spelled(rows), rows, [Splice(start, start, new)]
    )


def undo(old: ast.AST, new: ast.AST) -> ast.AST:
    for tree in (old, new):
        for field in ("body", "orelse", "finalbody"):
            block = getattr(tree, field, None)
            if isinstance(block, list):
                block[:] = [each for each in block if not _only_slices(each)]
    is_longer = _subscripts(new) > _subscripts(old)
    if is_longer and _index_form(new) != _index_form(old):
        return _unsliced(new) or new
    return new


def _unsliced(node: ast.AST) -> ast.expr | None:
    """`X` for `X[:300]` or `X.iloc[:300]`. None for anything but a slice by numbers."""
    match node:
        case ast.Subscript(ast.Attribute(data, "iloc") | data, index):
            return data if _is_plain_slice(index) else None
    return None


def _is_plain_slice(node: ast.expr) -> bool:
    match node:
        case ast.Tuple(axes):
            return all(map(_is_plain_slice, axes))
        case ast.Slice():
            return all(map(is_number, ast.iter_child_nodes(node)))
    return isinstance(node, ast.Constant) and node.value is ...


def _subscripts(node: ast.AST) -> int:
    """How many the expression has in a row: two for `X[0].iloc[:9]`."""
    if isinstance(node, ast.Subscript | ast.Attribute):
        return isinstance(node, ast.Subscript) + _subscripts(node.value)
    return 0


def _index_form(node: ast.AST) -> str | None:
    """It tells a slice that was added at the end from one that was added before it."""
    if isinstance(node, ast.Subscript):
        return re.sub(r"\d+", "0", ast.unparse(node.slice))
    return None


def _only_slices(statement: object) -> bool:
    """Such as `X, y = X[:300], y[:300]`."""
    match statement:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
            pairs = zip(targets, values, strict=False)
            return len(targets) == len(values) and all(starmap(_is_slice_of, pairs))
        case ast.Assign([target], value):
            return _is_slice_of(target, value)
    return False


def _is_slice_of(target: ast.expr, value: ast.expr) -> bool:
    match target, _unsliced(value):
        case ast.Name(name), ast.Name(sliced):
            return name == sliced
    return False
