"""A value that gets a new place in the source, such as a local or a column of cases."""

import ast
import builtins
import keyword
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from flakyfix.core.edits import apply
from flakyfix.core.knobs import Knob
from flakyfix.core.sites import Site
from flakyfix.core.syntax import Function, argument, last_name
from flakyfix.edits.buffer import EditedFile, Located, Splice, Unclean
from flakyfix.edits.literal import CASTS, is_number
from flakyfix.edits.numbers_only import differ_in_numbers_only

_LOOKS_LIKE_A_DIGIT = frozenset("lIO")  # linters refuse these names


class Rewrite(EditedFile):
    """A file with the changes so far to the function that spans some lines."""

    def __init__(
        self, path: str, data: bytes, span: tuple[int, int], knob: Knob
    ) -> None:
        super().__init__(path, data)
        function = self.function_at(span)
        if function is None:
            raise Unclean  # the test is made by an assignment
        self.function = function
        self.splices: list[Splice] = []
        self._knob = knob

    def body_nodes(self) -> Iterator[ast.AST]:
        for statement in self.function.body:
            yield from ast.walk(statement)

    def insert(self, index: int, new: str) -> None:
        self.splices.append(Splice(index, index, new))

    def replace(self, node: ast.expr, new: str) -> None:
        self.splices.append(Splice(self.start(node), self.end(node), new))

    def free_name(self, wanted: str, taken: Iterable[str] = ()) -> str:
        """`wanted` in lower case, or a name like it, that hides nothing in use."""
        used = {*taken, *dir(builtins), *keyword.kwlist, *_LOOKS_LIKE_A_DIGIT}
        used.update(names_in(self.function))
        plain = re.sub(r"\W+", "_", wanted, flags=re.ASCII).strip("_").lower()
        choices = [plain, f"n_{plain}", f"own_{plain}"]
        if plain.startswith(("n_", "num_")) or isinstance(self._knob.value, float):
            choices.remove(f"n_{plain}")
        for name in choices:
            if plain and name.isidentifier() and name not in used:
                return name
        raise Unclean

    def site(self, at: Located) -> Site:
        """The splices as a site, if they change nothing but a number."""
        knob = self._knob
        site = self.spliced(at, knob.text, knob.value, self.splices)
        edited = apply(self.data, site.edits(knob.value + 1))
        if not differ_in_numbers_only(self.data, edited):
            raise Unclean
        # Other knobs refer to this one by the place of the number that it replaces.
        return replace(site, offset=self.locate(self.start(at)).offset)


def names_in(tree: ast.AST) -> Iterator[str]:
    """Each mention of a variable, whether it is read or bound."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.arg):
            yield node.arg
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        elif isinstance(node, ast.Global | ast.Nonlocal):
            yield from node.names
        elif name := getattr(node, "name", None) or getattr(node, "rest", None):
            yield name  # of a definition, an exception or a pattern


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
    names = argument(decorator, 0, "argnames")
    rows = argument(decorator, 1, "argvalues")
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
