"""Whether an edit from an untrusted source is one of the kinds that flakyfix makes.

Those change a number, add a keyword or a slice, or give a number a new place: instead
of a name, in a local, or in a column of `parametrize`. None of them brings in code.
"""

import ast
import io
import re
import tokenize
import warnings
from collections.abc import Collection
from itertools import starmap

_Function = ast.FunctionDef | ast.AsyncFunctionDef

_CASTS = ("int", "float")
_NUMBER_IN_STRING = re.compile(r"(?:\d[\d_]*\.?[\d_]*|\.\d[\d_]*)(?:[eE][-+]?\d+)?")


def differ_in_numbers_only(before: bytes, after: bytes) -> bool:
    """For two versions of a Python file. White space may differ, and comments not."""
    try:
        with warnings.catch_warnings(action="ignore"):
            old, new = ast.parse(before), ast.parse(after)
        return _comments(before) == _comments(after) and _matches(old, new, ())
    except (SyntaxError, ValueError, RecursionError, MemoryError, tokenize.TokenError):
        return False


def _comments(source: bytes) -> list[str]:
    tokens = tokenize.tokenize(io.BytesIO(b"\n".join(source.splitlines())).readline)
    return [token.string for token in tokens if token.type == tokenize.COMMENT]


def _matches(old: object, new: object, own: Collection[str]) -> bool:
    """`own` are the new locals and parameters, which hold only numbers."""
    if isinstance(old, list) and isinstance(new, list):
        olds = [each for each in old if not _only_slices(each)]
        news = [each for each in new if not _only_slices(each)]
        pairs = zip(olds, news, strict=False)
        return len(olds) == len(news) and all(_matches(a, b, own) for a, b in pairs)
    if isinstance(old, ast.AST) and isinstance(new, ast.AST):
        return _node_matches(old, new, own)
    return type(old) is type(new) and old == new


def _node_matches(old: ast.AST, new: ast.AST, own: Collection[str]) -> bool:
    is_own = isinstance(new, ast.Name) and new.id in own
    if (is_own or _is_number(new)) and (_is_number(old) or _is_dotted_name(old)):
        return True
    if isinstance(new, ast.Subscript) and _is_plain_slice(new.slice):
        return _fields_match(old, new, own) or _matches(old, new.value, own)
    match old, new:
        case ast.Constant(str(old_text)), ast.Constant(str(new_text)):
            words = _NUMBER_IN_STRING.split
            return words(old_text) == words(new_text)
    if isinstance(old, ast.Call) and isinstance(new, ast.Call):
        known = {None, *(each.arg for each in old.keywords)}
        new.keywords = [
            each
            for each in new.keywords
            if each.arg in known or not _is_number(each.value)
        ]
    if isinstance(old, _Function) and isinstance(new, _Function):
        own = {*own, *_take_out_columns(old, new), *_take_out_locals(old, new)}
    return _fields_match(old, new, own)


def _fields_match(old: ast.AST, new: ast.AST, own: Collection[str]) -> bool:
    return type(old) is type(new) and all(
        _matches(value, getattr(new, field), own)
        for field, value in ast.iter_fields(old)
    )


def _is_number(node: ast.AST | None) -> bool:
    """Such as `15_000`, `5 * 10**4` or `int(1e3)`."""
    match node:
        case ast.Constant(value):
            return type(value) in (int, float)
        case ast.UnaryOp(ast.USub(), operand):
            return _is_number(operand)
        case ast.BinOp(left, _, right):
            return _is_number(right) and _is_number(left)
        case ast.Call(ast.Name(name), [argument], []):
            return name in _CASTS and _is_number(argument)
    return False


def _is_dotted_name(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute):
        return _is_dotted_name(node.value)
    return isinstance(node, ast.Name)


def _is_plain_slice(node: ast.expr) -> bool:
    if isinstance(node, ast.Tuple):
        return all(map(_is_plain_slice, node.elts))
    is_slice = isinstance(node, ast.Slice)
    return is_slice and all(map(_is_number, ast.iter_child_nodes(node)))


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
    match target, value:
        case ast.Name(name), ast.Subscript(ast.Name(sliced), index):
            return name == sliced and _is_plain_slice(index)
    return False


def _take_out_locals(old: _Function, new: _Function) -> set[str]:
    """Remove from `new` each `name = NUMBER` whose name `old` does not have."""
    added = set(map(_number_name, new.body)) - {""}
    added -= {node.id for node in ast.walk(old) if isinstance(node, ast.Name)}
    new.body = [each for each in new.body if _number_name(each) not in added]
    return added


def _number_name(statement: ast.stmt) -> str:
    """`steps` for `steps = 500`; empty for any other statement."""
    match statement:
        case ast.Assign([ast.Name(name)], value) if _is_number(value):
            return name
        case ast.AnnAssign(ast.Name(name), _, value) if _is_number(value):
            # An annotation in a function's body is never evaluated.
            return name
    return ""


def _take_out_columns(old: _Function, new: _Function) -> set[str]:
    """Remove from `new` each added parameter with its column of numbers."""
    known = {each.arg for each in old.args.args}
    added = set()
    for parameter in [each for each in new.args.args if each.arg not in known]:
        name, annotation = parameter.arg, parameter.annotation
        if annotation is not None and ast.unparse(annotation) not in _CASTS:
            continue
        if any(_take_out_column(each, name) for each in new.decorator_list):
            new.args.args.remove(parameter)
            added.add(name)
            # The parameter may stand in for a local of the same name.
            local = [each for each in old.body if _number_name(each) == name][:1]
            old.body = [each for each in old.body if each not in local]
    return added


def _take_out_column(decorator: ast.expr, name: str) -> bool:
    """Remove the last column of a `parametrize`, if it is `name` and holds numbers."""
    if not isinstance(decorator, ast.Call) or not _calls(decorator, "parametrize"):
        return False
    arguments = dict(zip(("argnames", "argvalues"), decorator.args, strict=False))
    arguments |= {each.arg or "": each.value for each in decorator.keywords}
    names, rows = arguments.get("argnames"), arguments.get("argvalues")
    if not isinstance(rows, ast.List | ast.Tuple) or _last_name(names) != name:
        return False
    cells = list(map(_cells, rows.elts))
    if not all(len(each) > 1 and _is_number(each[-1]) for each in cells):
        return False
    for each in (_cells(names), *cells):
        del each[-1:]
    if isinstance(names, ast.Constant):
        names.value, _, _ = str(names.value).rpartition(",")
        if "," not in names.value:  # one name takes bare values
            rows.elts = list(map(_bare, rows.elts))
    return True


def _calls(node: ast.Call, name: str) -> bool:
    return ast.unparse(node.func).rpartition(".")[2] == name


def _last_name(names: ast.expr | None) -> str:
    *_, last = names, *_cells(names)
    match last:
        case ast.Constant(str(text)):
            return text.rpartition(",")[2].strip()
    return ""


def _cells(row: ast.expr | None) -> list[ast.expr]:
    """The node's own list, so that a change to it changes the tree."""
    if isinstance(row, ast.Tuple | ast.List):
        return row.elts
    if isinstance(row, ast.Call) and _calls(row, "param"):
        return row.args
    return []


def _bare(row: ast.expr) -> ast.expr:
    match row:
        case ast.Tuple([value]):
            return value
    return row
