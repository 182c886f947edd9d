"""Finds how much of some data a slice needs to keep every class of its labels.

The first rows of a grid, or of sorted measurements, lie in one corner of their range.
Such data is therefore needed whole.
"""

from __future__ import annotations

import gc
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce
from itertools import islice
from operator import ge, le
from typing import Any

# A column with few distinct values holds labels. A slice keeps some rows of each.
_MOST_CLASSES = 50
_ROWS_OF_A_CLASS = 3
_MOST_COLUMNS = 50
_MOST_ROWS_READ = 1_000_000
_MOST_CELLS_READ = 5_000_000
# In a table, numbers are labels only if they change at under this share of the rows,
# or this seldom.
_SORTED_LABEL_CHANGES = 0.05
_FEW_CHANGES = 5


def rows_for_classes(data: Any, shape: list[int]) -> int:
    """0 for data without labels."""
    with suppress(Exception):  # it may be sparse, a number, or hold unhashable rows
        if shape[2:] or shape[1:] == shape[:1]:
            return _side_for_regions(data)
        if shape[0] > _MOST_ROWS_READ or max([0, *shape[1:]]) > _MOST_COLUMNS:
            return 0
        converts = hasattr(type(data), "tolist") or hasattr(type(data), "to_numpy")
        if converts or isinstance(data, (list, tuple)):
            return _rows_for_table(data)
        return max(_of_parts(data, shape[0]), default=0)
    return 0


def _of_parts(holder: object, rows: int, depth: int = 2) -> Iterator[int]:
    """A project's own table keeps its columns in attributes, or in a dict of them."""
    for part in gc.get_referents(holder):
        if type(part) is dict and depth:
            yield from _of_parts(part, rows, depth - 1)
        elif hasattr(type(part), "shape") or type(part) in (list, tuple):
            shape = list(getattr(part, "shape", None) or [len(part)])
            if shape[0] == rows and not shape[2:]:
                yield rows_for_classes(part, shape)


def _rows_for_table(data: Any) -> int:
    table = getattr(data, "to_numpy", lambda: data)()
    rows = table.tolist() if hasattr(table, "tolist") else list(table)
    if not isinstance(rows[0], (list, tuple, dict)):
        return len(rows) if _is_sorted_measure(rows) else _rows_for_labels(rows)
    rows = [list(row.values()) if isinstance(row, dict) else row for row in rows]
    columns = list(islice(zip(*rows), _MOST_COLUMNS))
    if any(map(_is_sorted_measure, columns)):
        return len(rows)
    return max(map(_rows_for_labels, filter(_holds_labels, columns)), default=0)


def _is_sorted_measure(column: Sequence[Any]) -> bool:
    """Whole numbers in order only number the rows, as the days of a series do."""
    if not all(isinstance(value, float) for value in column):
        return False
    is_sorted = any(all(map(order, column, column[1:])) for order in (le, ge))
    has_range = column[0] != column[-1]
    return is_sorted and has_range and not all(map(float.is_integer, column))


def _holds_labels(column: Sequence[Any]) -> bool:
    if not isinstance(column[0], (int, float)):
        return isinstance(column[0], str)
    changes = sum(one != other for one, other in zip(column, column[1:]))
    return bool(changes < max(_FEW_CHANGES, _SORTED_LABEL_CHANGES * len(column)))


def _rows_for_labels(labels: Sequence[Any]) -> int:
    most = min(_MOST_CLASSES, len(labels) // 2)
    seen: Counter[object] = Counter()
    needed = 0
    for row, label in enumerate(labels, 1):
        seen[label] += 1
        if len(seen) > most:
            return 0
        if seen[label] <= _ROWS_OF_A_CLASS:
            needed = row
    return needed


def _side_for_regions(data: Any) -> int:
    """Of the least corner of a mask or a segmentation that has some of each region."""
    numpy = sys.modules["numpy"]
    if data.dtype.kind not in "biu" or data.size > _MOST_CELLS_READ:
        return 0
    labels = numpy.unique(data)
    if len(labels) > _MOST_CLASSES:
        return 0
    sides = 1 + reduce(numpy.maximum, numpy.indices(data.shape, "int32", sparse=True))
    regions = (numpy.sort(sides[data == label]) for label in labels)
    return int(max(each[:_ROWS_OF_A_CLASS][-1] for each in regions))
