"""Makes one knob of the length of data that a test function takes whole.

That is the rows of a table, both sides of a square, or the long axes of a volume.
Only the data that enters the function is sliced. What the function computes from it,
such as predictions, follows by itself.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from flakyfix.core.knobs import Knob
from flakyfix.core.profiles import Observation, SeenValue
from flakyfix.core.sites import Site
from flakyfix.core.source import lines_of
from flakyfix.core.syntax import Function, root_of
from flakyfix.edits import slice as slices
from flakyfix.edits.buffer import EditedFile, Unclean
from flakyfix.scan.additions.reached import ReachedCode
from flakyfix.scan.additions.shares import changed_variables
from flakyfix.scan.names import words

# With more places to slice, a maintainer would restructure the test instead.
_MAX_SITES = 6
# Words such as "the full digits dataset" say that the size is meant.
_SAYS_WHOLE = re.compile(
    r"\b(full|whole|entire|complete|large|big) (\w+ )?(data|set|sample|input)"
)
_EXPECTED = frozenset({"expected", "desired", "golden"})  # results are never edited
# A shorter first axis holds channels or the like, and the rows are on another axis.
_LEAST_ROWS = 24

_LOOKUPS = ast.Name | ast.Attribute | ast.Subscript
_Seen = Mapping[ast.expr, SeenValue]


@dataclass(frozen=True)
class _Input:
    """One place where the function reads data that it has not computed."""

    node: ast.expr
    value: SeenValue
    # The statement that binds a variable. For a parameter, that is the function.
    binding: ast.stmt | None


# The inputs that share a length, each with the axes on which it is sliced.
_Axes = Mapping[_Input, Sequence[int]]


def rows_knob(code: ReachedCode, observation: Observation) -> Knob | None:
    """For the largest data that can be sliced."""
    if not observation.values:
        return None
    file = code.file(code.function.path)
    function = file.function_at(code.function.span)
    if function is None or _asks_for_all(code):
        return None
    by_span = {value.span: value for value in observation.values}
    seen = {
        node: by_span[file.span(node)]
        for node in ast.walk(function)
        if isinstance(node, ast.expr) and file.span(node) in by_span
    }
    inputs = _inputs(file, function, seen)
    for rows in _lengths(inputs):
        axes = _axes(inputs, rows)
        if _is_spelled(code, rows) or _is_a_default(observation, axes, rows):
            continue
        with suppress(Unclean):
            _refuse_partial_slices(code, function, seen, axes, rows)
            sites = tuple(_sites(code, function, axes, rows))
            if len(sites) <= _MAX_SITES:
                tests = code.reach.tests_of(code.function)
                return Knob(
                    sites,
                    "rows",
                    "work",
                    rows,
                    tests,
                    "slice",
                    fewest=max(each.value.rows_for_classes for each in axes),
                    is_candidate=True,
                    is_size=True,
                )
    return None


def _lengths(inputs: Sequence[_Input]) -> list[int]:
    """Those to cut, the longest first. Text is seldom the work, and comes last."""
    flat = _flat_lengths(inputs)
    is_text: dict[int, bool] = {}
    for each in inputs:
        shape = each.value.shape
        # With labels beside it, an array of three axes is a batch, and no volume.
        has_rows = shape[0] >= _LEAST_ROWS and shape[0] in flat
        is_text[shape[0] if has_rows else max(shape)] = each.value.kind == "text"
    return sorted(is_text, key=lambda length: (is_text[length], -length))


def _flat_lengths(inputs: Sequence[_Input]) -> set[int]:
    shapes = [each.value.shape for each in inputs]
    return {length for shape in shapes if not shape[2:] for length in shape}


def _axes(inputs: Sequence[_Input], rows: int) -> _Axes:
    """A volume shrinks on all its long axes, and not on one of them to nothing."""
    group = [each for each in inputs if rows in each.value.shape]
    flat, lengths = _flat_lengths(inputs), {rows}
    if rows not in flat:
        sides = {side for each in group for side in each.value.shape} - flat
        lengths |= {side for side in sides if rows / 2 <= side < rows}
    return {
        each: [axis for axis, side in enumerate(each.value.shape) if side in lengths]
        for each in group
    }


def _asks_for_all(code: ReachedCode) -> bool:
    return bool(_SAYS_WHOLE.search(" ".join(words(code.description(code.function)))))


def _is_spelled(code: ReachedCode, rows: int) -> bool:
    """Whether the length stands in the source, as a knob or in an assertion."""
    scopes = code.scopes_beside(code.function)
    return any(each.value == rows for scope in scopes for each, _ in scope.numbers)


def _is_a_default(observation: Observation, axes: _Axes, rows: int) -> bool:
    """Whether a default sets the length, so that `n_samples=` is the better edit."""
    bindings = filter(None, (each.binding for each in axes))
    assignments = [each for each in bindings if not isinstance(each, Function)]
    lines = {line for statement in assignments for line in lines_of(statement)}
    calls = [call for call in observation.calls if call.span[1] in lines]
    return any(each.value == rows for call in calls for each in call.defaults)


def _inputs(file: EditedFile, function: Function, seen: _Seen) -> list[_Input]:
    """The statements are followed in the source's order."""
    inputs = []
    arguments = [node for node in ast.walk(function.args) if isinstance(node, ast.arg)]
    bindings: dict[str, ast.stmt] = {each.arg: function for each in arguments}
    derived: set[str] = set()  # variables that have been in touch with data
    for statement, nodes in file.statements(function):
        reads = [node for node in nodes if isinstance(node, ast.expr) and node in seen]
        for node in reads:
            if root_of(node) in derived or _lies_within(node, seen):
                continue
            binding = bindings.get(node.id) if isinstance(node, ast.Name) else None
            inputs.append(_Input(node, seen[node], binding))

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
    code: ReachedCode, function: Function, seen: _Seen, axes: _Axes, rows: int
) -> None:
    """Raise if something would keep the old length, or point beyond the new one."""
    for each, own in axes.items():
        takes_axes = each.value.kind in ("array", "frame")
        if not each.value.can_be_sliced or (max(own) and not takes_axes):
            raise Unclean
        if not _EXPECTED.isdisjoint(words(ast.unparse(each.node))):
            raise Unclean
    expressions = {ast.unparse(each.node) for each in axes if each.binding is None}
    for helper in code.scopes:
        is_shared = not expressions.isdisjoint(helper.references)
        if is_shared and helper.is_function and helper is not code.function:
            raise Unclean
    sides = {each.value.shape[axis] for each, own in axes.items() for axis in own}
    values = [each.value for each in axes]
    for node in ast.walk(function):
        if not isinstance(node, ast.Subscript):
            continue
        data = node.value
        if isinstance(data, ast.Attribute) and data.attr == "iloc":
            data = data.value
        shape = seen[data].shape if data in seen else ()
        for side, index in _by_side(shape, slices.by_axis(node)):
            is_range = isinstance(index, ast.Slice) and not slices.is_whole_axis(index)
            if side in sides and (is_range or seen.get(index) in values):
                raise Unclean


def _by_side(
    shape: Sequence[int], indices: Sequence[ast.expr]
) -> Iterator[tuple[int, ast.expr]]:
    """Each index with the length of its axis. Those after `...` count from the end."""
    texts = list(map(ast.unparse, indices))
    gap = texts.index("...") if "..." in texts else len(indices)
    yield from zip(shape, indices[:gap], strict=False)
    yield from zip(reversed(shape), reversed(indices[gap + 1 :]), strict=False)


def _sites(
    code: ReachedCode, function: Function, axes: _Axes, rows: int
) -> Sequence[Site]:
    file = code.file(code.function.path)
    # The index of each variable or other expression, by the statement that binds it.
    indices: dict[ast.stmt | None, dict[str, str]] = defaultdict(dict)
    for each, own in axes.items():
        index = slices.index_for(own, each.value.kind == "frame")
        indices[each.binding][ast.unparse(each.node)] = index
    expressions = indices.pop(None, {})
    sites = [
        slices.after_binding(file, statement, names, rows)
        for statement, names in indices.items()
        if statement
    ]
    for node in _mentions(function, expressions):
        index = expressions[ast.unparse(node)]
        sites.append(slices.after_expression(file, node, index, rows))
    if any(code.is_kept(code.function, range(s.line, s.line + 1)) for s in sites):
        raise Unclean
    return sorted(sites, key=lambda site: site.offset)


def _mentions(function: Function, expressions: Container[str]) -> Iterator[ast.expr]:
    """Also those that did not run, as another case of the test may run them."""
    for statement in function.body:
        for node in ast.walk(statement):
            if isinstance(node, _LOOKUPS) and ast.unparse(node) in expressions:
                yield node
