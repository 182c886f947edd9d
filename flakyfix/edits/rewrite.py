"""A value that gets a new place in the source, such as a local or a column of cases."""

import ast
from dataclasses import dataclass
from typing import ClassVar

from flakyfix.core.edits import Edit
from flakyfix.core.sites import Number, Site
from flakyfix.core.syntax import Function, last_name
from flakyfix.edits.literal import CASTS, is_number
from flakyfix.edits.spelling import spell

# Stands for the new value in a template. Python source cannot hold this character.
VALUE = "\0"


@dataclass(frozen=True)
class RewriteSite(Site):
    """`text` and `value` are those of the number that the new one overrides."""

    # A byte offset, the text that stands there, and the template that replaces it.
    splices: tuple[tuple[int, str, str], ...]

    is_added: ClassVar[bool] = True

    def edits(self, value: Number) -> tuple[Edit, ...]:
        if value == self.value:
            return ()
        number = spell(self.text, self.value, value)
        return tuple(
            Edit(self.path, offset, old.encode(), new.replace(VALUE, number).encode())
            for offset, old, new in self.splices
        )


def undo(old: ast.AST, new: ast.AST) -> ast.AST:
    """A number may replace a name: by itself, as a new local or as a new column."""
    if isinstance(old, Function) and isinstance(new, Function):
        own = {*_take_out_columns(old, new), *_take_out_locals(old, new)}
        if own:
            return _AsNumbers(own).visit(new)  # type: ignore[no-any-return]
    return old if _is_dotted_name(old) and is_number(new) else new


class _AsNumbers(ast.NodeTransformer):
    """Puts a number wherever one of the names, which hold only numbers, is read."""

    def __init__(self, names: set[str]) -> None:
        self._names = names

    def visit_Name(self, node: ast.Name) -> ast.expr:
        is_read = node.id in self._names and isinstance(node.ctx, ast.Load)
        return ast.Constant(0) if is_read else node


def _is_dotted_name(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute):
        return _is_dotted_name(node.value)
    return isinstance(node, ast.Name)


def _take_out_locals(old: Function, new: Function) -> set[str]:
    """Remove from `new` each `name = NUMBER` whose name `old` does not have."""
    added = set(map(_number_name, new.body)) - {""}
    added -= {node.id for node in ast.walk(old) if isinstance(node, ast.Name)}
    new.body = [each for each in new.body if _number_name(each) not in added]
    return added


def _number_name(statement: ast.stmt) -> str:
    """`steps` for `steps = 500`; empty for any other statement."""
    match statement:
        case ast.Assign([ast.Name(name)], value) if is_number(value):
            return name
        case ast.AnnAssign(ast.Name(name), _, value) if is_number(value):
            # An annotation in a function's body is never evaluated.
            return name
    return ""


def _take_out_columns(old: Function, new: Function) -> set[str]:
    """Remove from `new` each added parameter with its column of numbers."""
    known = {each.arg for each in old.args.args}
    added = set()
    for parameter in [each for each in new.args.args if each.arg not in known]:
        name, annotation = parameter.arg, parameter.annotation
        if annotation is not None and ast.unparse(annotation) not in CASTS:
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
    if not isinstance(decorator, ast.Call) or last_name(decorator) != "parametrize":
        return False
    arguments = dict(zip(("argnames", "argvalues"), decorator.args, strict=False))
    arguments |= {each.arg or "": each.value for each in decorator.keywords}
    names, rows = arguments.get("argnames"), arguments.get("argvalues")
    if not isinstance(rows, ast.List | ast.Tuple) or _last_column(names) != name:
        return False
    cells = list(map(_cells, rows.elts))
    if not all(len(each) > 1 and is_number(each[-1]) for each in cells):
        return False
    for each in (_cells(names), *cells):
        del each[-1:]
    if isinstance(names, ast.Constant):
        names.value, _, _ = str(names.value).rpartition(",")
        if "," not in names.value:  # one name takes bare values
            rows.elts = list(map(_bare, rows.elts))
    return True


def _last_column(names: ast.expr | None) -> str:
    *_, last = names, *_cells(names)
    match last:
        case ast.Constant(str(text)):
            return text.rpartition(",")[2].strip()
    return ""


def _cells(row: ast.expr | None) -> list[ast.expr]:
    """The node's own list, so that a change to it changes the tree."""
    if isinstance(row, ast.Tuple | ast.List):
        return row.elts
    if isinstance(row, ast.Call) and last_name(row) == "param":
        return row.args
    return []


def _bare(row: ast.expr) -> ast.expr:
    match row:
        case ast.Tuple([value]):
            return value
    return row
