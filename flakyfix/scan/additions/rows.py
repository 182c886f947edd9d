"""Makes one knob of the rows of data that a test function takes whole.

Only the data that enters the function is sliced. What the function computes from it,
such as predictions, follows by itself.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from flakyfix.core.knobs import Knob
from flakyfix.core.profiles import Observation, SeenValue
from flakyfix.core.sites import Site
from flakyfix.scan.additions import slices
from flakyfix.scan.additions.editing import EditedFile, Function, Unclean, lines_of
from flakyfix.scan.additions.reached import ReachedCode
from flakyfix.scan.additions.shares import changed_variables, root_of
from flakyfix.scan.names import words

# With more places to slice, a maintainer would restructure the test instead.
_MAX_SITES = 6
# Words such as "the full digits dataset" say that the size is meant.
_SAYS_WHOLE = re.compile(
    r"\b(full|whole|entire|complete|large|big) (\w+ )?(data|set|sample|input)"
)

_LOOKUPS = ast.Name | ast.Attribute | ast.Subscript
_Seen = Mapping[ast.expr, SeenValue]


@dataclass
class _Inputs:
    """The data with one number of rows that enters the function."""

    values: list[SeenValue] = field(default_factory=list)
    # Variables, by the statement that binds them. For parameters, that is the function.
    bound: dict[ast.stmt, list[str]] = field(default_factory=dict)
    # The text of other expressions, such as `iris.data`.
    expressions: set[str] = field(default_factory=set)


def rows_knob(code: ReachedCode, observation: Observation) -> Knob | None:
    """For the largest data that can be sliced."""
    if not observation.values:
        return None
    file = code.file(code.function.path)
    function = file.function_of(code.function)
    if function is None or _asks_for_all(code):
        return None
    by_span = {value.span: value for value in observation.values}
    seen = {
        node: by_span[file.span(node)]
        for node in ast.walk(function)
        if isinstance(node, ast.expr) and file.span(node) in by_span
    }
    inputs = _inputs(file, function, seen)
    for rows in sorted(inputs, reverse=True):
        if _is_spelled(code, rows) or _is_a_default(observation, inputs[rows], rows):
            continue
        with suppress(Unclean):
            _refuse_partial_slices(code, function, seen, inputs[rows], rows)
            sites = tuple(_sites(code, function, inputs[rows], rows))
            if len(sites) <= _MAX_SITES:
                tests = code.reach.tests_of(code.function)
                return Knob(
                    sites,
                    "rows",
                    "work",
                    rows,
                    tests,
                    "slice",
                    fewest=max(each.rows_for_classes for each in inputs[rows].values),
                    is_candidate=True,
                    is_size=True,
                )
    return None


def _asks_for_all(code: ReachedCode) -> bool:
    return bool(_SAYS_WHOLE.search(" ".join(words(code.description(code.function)))))


def _is_spelled(code: ReachedCode, rows: int) -> bool:
    """The literal is then the knob, or else the test asserts the number of rows."""
    scopes = code.scopes_beside(code.function)
    return any(each.value == rows for scope in scopes for each, _ in scope.numbers)


def _is_a_default(observation: Observation, inputs: _Inputs, rows: int) -> bool:
    """For data that is generated, `n_samples=` is the better edit."""
    assignments = [each for each in inputs.bound if not isinstance(each, Function)]
    lines = {line for statement in assignments for line in lines_of(statement)}
    calls = [call for call in observation.calls if call.span[1] in lines]
    return any(each.value == rows for call in calls for each in call.defaults)


def _inputs(file: EditedFile, function: Function, seen: _Seen) -> dict[int, _Inputs]:
    """By their number of rows. The statements are followed in the source's order."""
    inputs: defaultdict[int, _Inputs] = defaultdict(_Inputs)
    arguments = [node for node in ast.walk(function.args) if isinstance(node, ast.arg)]
    bindings: dict[str, ast.stmt] = {each.arg: function for each in arguments}
    derived: set[str] = set()  # variables that have been in touch with data
    for statement, nodes in file.statements(function):
        reads = [node for node in nodes if isinstance(node, ast.expr) and node in seen]
        for node in reads:
            if root_of(node) in derived or _lies_within(node, seen):
                continue
            own = inputs[seen[node].shape[0]]
            own.values.append(seen[node])
            if isinstance(node, ast.Name) and node.id in bindings:
                names = own.bound.setdefault(bindings[node.id], [])
                if node.id not in names:
                    names.append(node.id)
            else:
                own.expressions.add(ast.unparse(node))

        variables = [node for node in nodes if isinstance(node, ast.Name)]
        assigned = {each.id for each in variables if isinstance(each.ctx, ast.Store)}
        loaded = {each.id for each in variables if isinstance(each.ctx, ast.Load)}
        if isinstance(statement, ast.AugAssign):
            assigned = set()  # it stays what it was
        bindings.update(dict.fromkeys(assigned, statement))
        if reads or not derived.isdisjoint(loaded):
            holders = {root_of(node) for node in reads} | {"self"}
            touched = changed_variables(nodes).intersection(bindings) - holders
            derived |= assigned | touched
        else:
            derived -= assigned
    return inputs


def _lies_within(node: ast.expr, seen: _Seen) -> bool:
    """As `X.T` and `frame["target"]` do, which follow a slice of what they are in."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
        if node in seen:
            return True
    return False


def _refuse_partial_slices(
    code: ReachedCode, function: Function, seen: _Seen, inputs: _Inputs, rows: int
) -> None:
    """Raise if something would keep the old number of rows, or point beyond the new."""
    for value in inputs.values:
        # A square matrix, such as one of distances, needs its columns cut too.
        if not value.can_be_sliced or rows in value.shape[1:]:
            raise Unclean
    helpers = [each for each in code.scopes if each.is_function]
    for helper in helpers:
        is_shared = not inputs.expressions.isdisjoint(helper.references)
        if is_shared and helper is not code.function:
            raise Unclean

    def has_all_rows(node: ast.expr) -> bool:
        return node in seen and seen[node].shape[0] == rows

    for node in ast.walk(function):
        if isinstance(node, ast.Subscript) and has_all_rows(node.value):
            index = slices.row_index(node)
            is_range = isinstance(index, ast.Slice) and not slices.is_every_row(index)
            if is_range or (index in seen and seen[index] in inputs.values):
                raise Unclean


def _sites(
    code: ReachedCode, function: Function, inputs: _Inputs, rows: int
) -> Sequence[Site]:
    file = code.file(code.function.path)
    sites = [
        slices.after_binding(file, statement, names, rows)
        for statement, names in inputs.bound.items()
    ]
    for node in _mentions(function, inputs.expressions):
        sites.append(slices.after_expression(file, node, rows))
    if any(code.is_kept(code.function, range(s.line, s.line + 1)) for s in sites):
        raise Unclean
    return sorted(sites, key=lambda site: site.offset)


def _mentions(function: Function, expressions: set[str]) -> Iterator[ast.expr]:
    """Also those that did not run, as another case of the test may run them."""
    for statement in function.body:
        for node in ast.walk(statement):
            if isinstance(node, _LOOKUPS) and ast.unparse(node) in expressions:
                yield node
