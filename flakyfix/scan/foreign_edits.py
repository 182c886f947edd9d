"""Checks that edits from outside, such as an export's, bring no code with them.

Our own edits change numbers, and add keywords, slices, locals and columns of cases. All
of those are made of numbers, names and brackets, and leave the rest of a file's syntax
tree as it was.
"""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence

from flakyfix.core.edits import Edit, apply

_CASTS = ("int", "float")
# They only hold or pass on values. What they hold is looked at all the same.
_CONTAINERS = (
    *(ast.Attribute, ast.arg, ast.keyword, ast.Assign, ast.AnnAssign),
    *(ast.Tuple, ast.List, ast.Subscript, ast.Slice, ast.expr_context),
)
_NUMBER = re.compile(r"\.?\d[\d_.]*(?:[eE][-+]?\d+)?")
_PARAMETER_NAMES = re.compile(r"[\w, ]+")


def adds_no_code(source: bytes, edits: Sequence[Edit]) -> bool:
    """Raises `source-changed` if the edits do not fit the source."""
    try:
        with warnings.catch_warnings(action="ignore"):  # of the user's own escapes
            before, after = ast.parse(source), ast.parse(apply(source, edits))
        is_same_code = list(_code(before)) == list(_code(after))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    known = {*_read(before), *_bound(after), *_CASTS}
    return is_same_code and known.issuperset(_read(after))


def _code(node: ast.AST, names_columns: bool = False) -> Iterator[str]:
    """The calls, comparisons, statements and texts under `node`, in order."""
    if _is_number(node):
        return
    if isinstance(node, ast.Constant):
        text = _NUMBER.sub("0", str(node.value))
        if not (names_columns and _PARAMETER_NAMES.fullmatch(text)):
            yield repr(text)
    elif isinstance(node, ast.Call):
        callee = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
        names_columns = callee == "parametrize"
        yield f"{callee}()"
    elif not isinstance(node, _CONTAINERS):
        words = [value for _, value in ast.iter_fields(node) if isinstance(value, str)]
        yield " ".join([type(node).__name__, *words])
    for child in ast.iter_child_nodes(node):
        yield from _code(child, names_columns)


def _is_number(node: ast.AST) -> bool:
    """Such as `1500`, `int(5e6)` or `STEPS // 2`, as a number may replace a name."""
    match node:
        case ast.Name():
            return True
        case ast.Attribute(owner):
            return _is_number(owner)
        case ast.Constant(value):
            return type(value) in (int, float)
        case ast.BinOp(left, _, right):
            return _is_number(right) and _is_number(left)
        case ast.UnaryOp(ast.USub(), operand):
            return _is_number(operand)
        case ast.Call(ast.Name(name), [argument], []):
            return name in _CASTS and _is_number(argument)
    return False


def _read(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.Attribute):
            yield f".{node.attr}"


def _bound(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            yield node.arg
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
