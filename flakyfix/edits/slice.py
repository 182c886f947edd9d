"""Slices to add, which keep the first rows of data that the test takes whole."""

import ast
import re
from dataclasses import dataclass
from itertools import starmap, zip_longest
from typing import ClassVar

from flakyfix.core.edits import Edit
from flakyfix.core.sites import Number, Site
from flakyfix.edits.literal import is_number
from flakyfix.edits.spelling import spell

# An index is a format for the new length, such as `[:, :{0}, :{0}]`.
FIRST_ROWS = "[:{0}]"


@dataclass(frozen=True)
class SliceSite(Site):
    """`[:300]` after an expression. `text` and `value` are the number of rows."""

    # The expression's last character, at `offset`. The edit replaces it, and so comes
    # before a keyword that is inserted right after the expression.
    last: str
    index: str = FIRST_ROWS

    is_added: ClassVar[bool] = True

    def edits(self, value: Number) -> tuple[Edit, ...]:
        if value == self.value:
            return ()
        new = self.last + self.index.format(spell(self.text, self.value, value))
        return (Edit(self.path, self.offset, self.last.encode(), new.encode()),)


@dataclass(frozen=True)
class SliceLineSite(Site):
    """The line `X, y = X[:300], y[:300]`. `offset` is the start of the next line."""

    names: tuple[str, ...]
    indent: str
    newline: str
    indices: tuple[str, ...] = ()  # of each name; without any, the first rows

    is_added: ClassVar[bool] = True

    def edits(self, value: Number) -> tuple[Edit, ...]:
        if value == self.value:
            return ()
        length = spell(self.text, self.value, value)
        pairs = zip_longest(self.names, self.indices, fillvalue=FIRST_ROWS)
        slices = ", ".join(name + index.format(length) for name, index in pairs)
        line = f"{self.indent}{', '.join(self.names)} = {slices}{self.newline}"
        return (Edit(self.path, self.offset, b"", line.encode()),)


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
