"""Reads a test's `parametrize` lists, and finds the row that each case comes from."""

import ast
import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from flakyfix.core.syntax import Function, argument, last_name


class CaseList(NamedTuple):
    """A `parametrize` decorator whose names and rows are written out in it."""

    call: ast.Call
    names: ast.expr
    rows: ast.List | ast.Tuple


class KeptRows(NamedTuple):
    """Rows of one list."""

    decorator: int  # among all of the function's, from the top
    rows: frozenset[int]


class Division(NamedTuple):
    """A way to keep some cases as they are, with all the cases that it keeps."""

    kept_rows: KeptRows
    positions: frozenset[int]


def case_lists(function: Function) -> dict[int, CaseList]:
    """By the index of the decorator."""
    found = {}
    for index, call in enumerate(function.decorator_list):
        if not isinstance(call, ast.Call) or callee_name(call) != "parametrize":
            continue
        names, rows = argument(call, 0, "argnames"), argument(call, 1, "argvalues")
        if names is None or not isinstance(rows, ast.List | ast.Tuple):
            continue
        if rows.elts and not any(isinstance(row, ast.Starred) for row in rows.elts):
            found[index] = CaseList(call, names, rows)
    return found


def callee_name(node: ast.AST) -> str:
    """`param` for `pytest.param(...)`; empty for anything but a call."""
    return last_name(node) if isinstance(node, ast.Call) else ""


def divisions(
    function: Function, ids: Sequence[str], kept: Collection[int]
) -> list[Division]:
    """Those that leave some case to change, with the fewest cases kept first.

    `ids` are those of all the function's cases in order, and `kept` indexes them.
    """
    lists = case_lists(function)
    found = []
    for index, case_list in lists.items():
        stride = _stride(index, lists, ids)
        if stride is None:
            continue
        count = len(case_list.rows.elts)
        row_of = [position // stride % count for position in range(len(ids))]
        rows = frozenset(row_of[position] for position in kept)
        if len(rows) < count:
            positions = frozenset(at for at, row in enumerate(row_of) if row in rows)
            found.append(Division(KeptRows(index, rows), positions))
    return sorted(found, key=lambda division: len(division.positions))


def _stride(index: int, lists: dict[int, CaseList], ids: Sequence[str]) -> int | None:
    """How many cases in a row share a row of one list. None if that is unsure."""
    counts = {at: len(each.rows.elts) for at, each in lists.items()}
    if math.prod(counts.values()) == len(ids):
        # pytest goes through the top list fastest.
        return math.prod(count for at, count in counts.items() if at < index)
    # A fixture, a class or a computed list multiplies the cases, so the ids must tell.
    labels = list(_labels(lists[index]))
    strides = [
        stride
        for stride in range(1, len(ids) + 1)
        if len(ids) % (stride * len(labels)) == 0 and _agrees(stride, labels, ids)
    ]
    if len(strides) == 1 and any(labels):
        return strides[0]
    return None


def _agrees(stride: int, labels: Sequence[list[str]], ids: Sequence[str]) -> bool:
    for position, case_id in enumerate(ids):
        parts = "-" + case_id.partition("[")[2].removesuffix("]") + "-"
        expected = labels[position // stride % len(labels)]
        if not all(f"-{label}-" in parts for label in expected):
            return False
    return True


def _labels(case_list: CaseList) -> Iterator[list[str]]:
    """For each row, what the ids of its cases are sure to hold."""
    given = argument(case_list.call, None, "ids")
    has_one_name = "," not in ast.unparse(case_list.names)
    for number, row in enumerate(case_list.rows.elts):
        values, own_id = [row], None
        if isinstance(row, ast.Call) and callee_name(row) == "param":
            values, own_id = row.args, argument(row, None, "id")
        elif isinstance(row, ast.Tuple | ast.List) and not has_one_name:
            values = row.elts
        if own_id is not None:
            values = [own_id]
        elif isinstance(given, ast.List | ast.Tuple):
            values = given.elts[number : number + 1]
        elif given is not None:
            values = []
        yield [str(each.value) for each in values if isinstance(each, ast.Constant)]
