"""Places the slices of data in a test function, as a maintainer would write them."""

import ast
import re
from collections.abc import Mapping, Sequence

from flakyfix.core.sites import Site
from flakyfix.core.syntax import Function
from flakyfix.edits.slice import FIRST_ROWS, SliceLineSite, SliceSite
from flakyfix.scan.additions.editing import EditedFile, Unclean

# A subscript binds tighter than anything in these.
_SUBSCRIPTABLE = ast.Name | ast.Attribute | ast.Subscript | ast.Call


def index_for(axes: Sequence[int], is_frame: bool) -> str:
    """The format of an index that shortens these axes, and keeps the others whole."""
    parts = [":{0}" if axis in axes else ":" for axis in range(max(axes) + 1)]
    return f"{'.iloc' if is_frame and parts[1:] else ''}[{', '.join(parts)}]"


def by_axis(node: ast.Subscript) -> list[ast.expr]:
    if isinstance(node.slice, ast.Tuple) and node.slice.elts:
        return node.slice.elts
    return [node.slice]


def is_whole_axis(index: ast.expr) -> bool:
    return isinstance(index, ast.Slice) and not (index.lower or index.upper)


def after_expression(
    file: EditedFile, node: ast.expr, index: str, rows: int
) -> SliceSite:
    """`digits.data[:300]`"""
    if _is_written_to(file, node):
        raise Unclean
    parent = file.parents[node]
    is_rows = index == FIRST_ROWS
    if (
        is_rows
        and isinstance(parent, ast.Subscript)
        and is_whole_axis(by_axis(parent)[0])
    ):
        node = parent  # `X[:, 0][:300]` reads better than `X[:300][:, 0]`
    end = file.end(node) - 1
    offset = file.locate(end).offset
    text = file.spelled(rows)
    last = file.text[end]
    # Edits are written in UTF-8, which the file need not be.
    if file.is_in_string(node) or not last.isascii():
        raise Unclean
    first_line, column, _ = file.locate(file.start(node))
    return SliceSite(file.path, first_line, column, offset, text, rows, last, index)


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
) -> SliceLineSite:
    """Above `line`. It runs whenever `neighbour` does, whose place the site takes."""
    indent = file.indent(neighbour.lineno)
    text = file.spelled(rows)
    _, column, _ = file.locate(file.start(neighbour))
    starts_line = column == len(indent) + 1
    if not (starts_line and "".join(names).isascii()):
        raise Unclean
    offset = file.locate(file.line_start(line)).offset
    newline = file.newline(neighbour.lineno)
    place = (file.path, neighbour.lineno, column, offset, text, rows)
    return SliceLineSite(*place, tuple(names), indent, newline, tuple(names.values()))
