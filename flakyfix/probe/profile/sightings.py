"""The hooks of a first run, which note the defaults of callees and the size of data.

Each returns its argument, and keeps no reference to it. A key is `path:line:column:
end line:end column` of an expression, counted as `ast` does.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, TypeVar

from ..protocol import SeenValue, Span
from . import callees

T = TypeVar("T")

# The keys whose hooks need not be called again.
SETTLED: set[str] = set()
# Enough for a loop over classes. In a longer loop, the callee rarely changes.
_LOOKS_AT_A_CALLEE = 20
# Less data takes little time, and leaves too few rows after a cut.
_LEAST_ROWS = 100
# Reading `shape` has no side effects on these packages' types.
_ARRAY_PACKAGES = frozenset(
    "numpy scipy pandas polars xarray torch jax jaxlib tensorflow cupy".split()
)
_UNSLICEABLE_SPARSE = ("coo_", "dia_", "bsr_")
# A column with few distinct values holds labels. A slice keeps some rows of each.
_MOST_CLASSES = 50
_ROWS_OF_A_CLASS = 3
_MOST_COLUMNS = 50
_MOST_ROWS_READ = 1_000_000
# In a table, a column holds labels only if it changes at under this share of the rows.
_SORTED_LABEL_CHANGES = 0.05

_looks: Counter[str] = Counter()
_values: dict[str, SeenValue] = {}


def callee(key: str, function: T) -> T:
    if key not in SETTLED:
        _looks[key] += 1
        if _looks[key] >= _LOOKS_AT_A_CALLEE:
            SETTLED.add(key)
        callees.note(_span(key), function)
    return function


def value(key: str, data: T) -> T:
    SETTLED.add(key)
    with suppress(Exception):  # a shape may be unknown or symbolic
        shape = _shape(data)
        if shape and shape[0] >= _LEAST_ROWS:
            _values[key] = SeenValue(
                span=_span(key),
                shape=shape,
                can_be_sliced=_can_be_sliced(data),
                rows_for_classes=_rows_for_classes(data, shape),
            )
    return data


def _shape(data: Any) -> list[int]:
    """An integer counts too, since it may be the number of rows."""
    if type(data) is int:
        return [data]
    if type(data) in (list, tuple, range):
        return [len(data)]
    package = type(data).__module__.partition(".")[0]
    if package in _ARRAY_PACKAGES and hasattr(type(data), "shape"):
        return [int(length) for length in data.shape]
    return []


def _can_be_sliced(data: object) -> bool:
    if type(data).__name__.startswith(_UNSLICEABLE_SPARSE):
        return False
    return hasattr(type(data), "__getitem__")


def _rows_for_classes(data: Any, shape: list[int]) -> int:
    """How many of the first rows it takes to hold every class."""
    with suppress(Exception):  # it may be sparse, a number, or hold unhashable rows
        if (
            shape[0] > _MOST_ROWS_READ
            or shape[2:]
            or max([0, *shape[1:]]) > _MOST_COLUMNS
        ):
            return 0
        table = getattr(data, "to_numpy", lambda: data)()
        rows = table.tolist() if hasattr(table, "tolist") else list(table)
        if not isinstance(rows[0], (list, tuple, dict)):
            return _rows_for_labels(rows)
        rows = [list(row.values()) if isinstance(row, dict) else row for row in rows]
        columns = filter(_is_sorted, islice(zip(*rows), _MOST_COLUMNS))
        return max(map(_rows_for_labels, columns), default=0)
    return 0


def _is_sorted(column: Sequence[Any]) -> bool:
    if not isinstance(column[0], (int, float, str)):
        return False
    changes = sum(one != other for one, other in zip(column, column[1:]))
    return bool(changes < _SORTED_LABEL_CHANGES * len(column))


def _rows_for_labels(labels: Sequence[Any]) -> int:
    seen: Counter[object] = Counter()
    needed = 0
    for row, label in enumerate(labels, 1):
        seen[label] += 1
        if len(seen) > _MOST_CLASSES:
            return 0
        if seen[label] <= _ROWS_OF_A_CLASS:
            needed = row
    return needed


def seen_values() -> list[SeenValue]:
    return list(_values.values())


def _span(key: str) -> Span:
    path, line, column, end_line, end_column = key.rsplit(":", 4)
    return path, int(line), int(column), int(end_line), int(end_column)
