"""Moves a number from a test's body into its `parametrize` list, as a new column."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from flakyfix.core.knobs import Knob
from flakyfix.core.sites import Site
from flakyfix.core.source import span_of
from flakyfix.core.syntax import argument
from flakyfix.edits.buffer import VALUE, Located, Splice, Unclean
from flakyfix.edits.literal import LiteralSite
from flakyfix.edits.rewrite import Rewrite, names_in
from flakyfix.scan import Scan
from flakyfix.scan.case_lists import (
    CaseList,
    Division,
    KeptRows,
    callee_name,
    case_lists,
    divisions,
)
from flakyfix.scan.facts import Scope, last_part
from flakyfix.scan.link.reach import Reach

_COMMA_ENDS_LINE = re.compile(r",[ \t]*(?:#.*)?\n")
# As `ids`, these can spell the new column too. A function of the project's may not.
_SPELL_ANYTHING = ("str", "repr", "None")


def ways_to_keep(
    scan: Scan, knob: Knob, test: str, ids: Sequence[str], kept: Sequence[int]
) -> list[Division]:
    """The rows to keep for the cases at the positions `kept`, the best choice first."""
    with suppress(Unclean):
        _, rewrite = _function(scan, knob, test)
        return divisions(rewrite.function, ids, kept)
    return []


def per_case(scan: Scan, knob: Knob, test: str, kept_rows: KeptRows) -> Knob | None:
    """`knob` as a column whose `kept_rows` never change; None unless that is clean.

    A list takes one such column: the edits of two overlap.
    """
    reach = scan.analysis().reach
    with suppress(Unclean):
        scope, rewrite = _function(scan, knob, test)
        case_list = case_lists(rewrite.function).get(kept_rows.decorator)
        if case_list is None or not _takes_column(rewrite, case_list, scope, reach):
            return None
        if any(site.value != knob.value for site in knob.sites):
            return None  # such as the 1001 points of 1000 steps
        numbers = [_node_of(site, rewrite) for site in knob.sites]
        name = _free_the_number(rewrite, numbers, knob, _injected(test, reach))
        _add_parameter(rewrite, name, knob)
        _add_column(rewrite, case_list, name, knob, kept_rows)
        return replace(knob, sites=(rewrite.site(numbers[0]),), repeats=())
    return None


def _function(scan: Scan, knob: Knob, test: str) -> tuple[Scope, Rewrite]:
    """The test's, if the knob lies in it and nothing but pytest calls it."""
    reach = scan.analysis().reach
    if knob.tests != (test,) or test not in reach.tests:
        raise Unclean
    scope = reach.tests[test].function
    if any(site.path != scope.path for site in knob.sites):
        raise Unclean
    if reach.tests_of(scope) != (test,) or reach.references.readers(scope):
        raise Unclean
    return scope, Rewrite(scope.path, scan.files.read(scope.path), scope.span, knob)


def _takes_column(
    rewrite: Rewrite, case_list: CaseList, scope: Scope, reach: Reach
) -> bool:
    call = case_list.call
    if reach.program.files[scope.path].is_directed(*span_of(call)):
        return False
    if any(each.arg is None for each in call.keywords):
        return False
    indirect = argument(call, 2, "indirect")
    is_listed = isinstance(indirect, ast.List | ast.Tuple)
    if indirect and not is_listed and ast.unparse(indirect) != "False":
        return False
    ids = argument(call, 3, "ids")
    is_listed = isinstance(ids, ast.List | ast.Tuple | ast.ListComp)
    if ids and not is_listed and ast.unparse(ids) not in _SPELL_ANYTHING:
        return False
    # Hypothesis fills the last parameters with its positional strategies.
    for decorator in rewrite.function.decorator_list:
        if callee_name(decorator) == "given" and getattr(decorator, "args", None):
            return False
    return not any(_hides_param(row, scope, reach) for row in case_list.rows.elts)


def _hides_param(row: ast.expr, scope: Scope, reach: Reach) -> bool:
    """Whether a row may be a `pytest.param` that is made elsewhere."""
    if isinstance(row, ast.Call) and callee_name(row) == "param":
        return False
    if any(callee_name(node) == "param" for node in ast.walk(row)):
        return True
    maker = row.func if isinstance(row, ast.Call) else row
    definitions = reach.program.lookup(scope.path, ast.unparse(maker))
    return any("param" in map(last_part, each.references) for each in definitions)


def _injected(test: str, reach: Reach) -> set[str]:
    """The names under which pytest hands out values. A column would override them."""
    names: set[str] = set()
    for scope in (*reach.scopes[test], *reach.tests[test].classes):
        names.update(scope.parametrized, scope.requests)
        if scope.fixture:
            names.update([scope.fixture], scope.parameters, scope.keyword_only)
    return names | {"request"}


def _node_of(site: Site, rewrite: Rewrite) -> ast.expr:
    if isinstance(site, LiteralSite):
        start = rewrite.line_start(site.line) + site.column - 1
        span = start, start + len(site.text)
        for node in rewrite.body_nodes():
            if not isinstance(node, ast.expr):
                continue
            if span == (rewrite.start(node), rewrite.end(node)):
                return node
    raise Unclean


def _free_the_number(
    rewrite: Rewrite, numbers: Sequence[ast.expr], knob: Knob, injected: set[str]
) -> str:
    """Make the body read a parameter in place of `numbers`. Returns its name."""
    name = _remove_local(rewrite, numbers[0], injected)
    if name:
        numbers = numbers[1:]
    else:
        name = rewrite.free_name(knob.name, injected)
    for number in numbers:
        rewrite.replace(number, name)
    return name


def _remove_local(rewrite: Rewrite, number: ast.expr, injected: set[str]) -> str:
    """Remove `steps = 5000`, and return its name. Empty if there is no such line."""
    body = rewrite.function.body
    statement = next(each for each in body if number in ast.walk(each))
    match statement:
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
            ast.Name(name), _, value
        ) if value is number:
            index = body.index(statement)
        case _:
            return ""
    earlier = (rewrite.function.args, *body[:index])
    if name in injected or any(name in names_in(each) for each in earlier):
        return ""
    line, last = span_of(statement)
    above = rewrite.line(line - 1).strip()
    if above.startswith("#") or statement is body[-1]:
        raise Unclean  # the comment would seem to be about the next statement
    opens_body = index == 0 or (index == 1 and ast.get_docstring(rewrite.function))
    while (opens_body or not above) and not rewrite.line(last + 1).strip():
        last += 1
    start, end = rewrite.line_start(line), rewrite.line_start(last + 1)
    rewrite.splices.append(Splice(start, end, ""))
    return name


def _add_parameter(rewrite: Rewrite, name: str, knob: Knob) -> None:
    """It follows the last parameter without a default."""
    function = rewrite.function
    parameters = function.args.args
    required = parameters[: len(parameters) - len(function.args.defaults)]
    if required and required[-1].annotation:
        name += f": {type(knob.value).__name__}"
    _append(rewrite, required, name)


def _add_column(
    rewrite: Rewrite, case_list: CaseList, name: str, knob: Knob, kept_rows: KeptRows
) -> None:
    _, names, rows = case_list
    rows_are_bare = _add_name(rewrite, names, name)
    for index, row in enumerate(rows.elts):
        value = knob.text if index in kept_rows.rows else VALUE
        if isinstance(row, ast.Call) and callee_name(row) == "param":
            _append(rewrite, row.args, value)
        elif rows_are_bare:
            rewrite.insert(rewrite.start(row), "(")
            rewrite.insert(rewrite.end(row), f", {value})")
        elif isinstance(row, ast.Tuple | ast.List):
            _append(rewrite, row.elts, value)
        else:
            raise Unclean


def _add_name(rewrite: Rewrite, names: ast.expr, name: str) -> bool:
    """Returns whether each row was a bare value, as it is for one name in a string."""
    is_listed = isinstance(names, ast.Tuple | ast.List)
    last = names
    if isinstance(names, ast.Tuple | ast.List) and names.elts:
        last = names.elts[-1]
    spelled = rewrite.text[rewrite.start(last) : rewrite.end(last)]
    if not re.fullmatch(r"""(["']) *\w+(?: *, *\w+)* *\1""", spelled):
        raise Unclean
    quote = spelled[0]
    if isinstance(names, ast.Tuple | ast.List):
        # It changes nothing, but makes a second column overlap this one.
        rewrite.splices.append(Splice(rewrite.start(last), rewrite.end(last), spelled))
        _append(rewrite, names.elts, f"{quote}{name}{quote}")
    else:
        comma = "," if re.search(r",\w", spelled) else ", "
        rewrite.replace(names, f"{spelled[:-1]}{comma}{name}{quote}")
    return not is_listed and "," not in spelled


def _append(rewrite: Rewrite, items: Sequence[Located], new: str) -> None:
    if not items:
        raise Unclean
    last = items[-1]
    if _add_line_after(rewrite, last, new):
        return
    end = rewrite.end(last)
    # The comma of `(a,)` would make a formatter spread the longer tuple over lines.
    needs_no_comma = len(items) == 1 and rewrite.text.startswith(",)", end)
    rewrite.splices.append(Splice(end, end + needs_no_comma, f", {new}"))


def _add_line_after(rewrite: Rewrite, item: Located, new: str) -> bool:
    """Add an item on its own line, if the one before it has its own."""
    comma = _COMMA_ENDS_LINE.match(rewrite.text, rewrite.end(item))
    if comma is None or not rewrite.starts_line(item):
        return False
    rewrite.insert(comma.end(), f"{rewrite.indent(item.lineno)}{new},\n")
    return True
