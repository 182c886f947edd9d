"""The hooks of a first run, which note the defaults of callees and the size of data.

Each returns its argument. A key is `path:line:column:end line:end column` of an
expression, counted as `ast` does.
"""

from __future__ import annotations

import array
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar

import pytest

from ..protocol import DataKind, SeenValue, Span
from . import callees
from .classes import rows_for_classes

T = TypeVar("T")

# The keys whose hooks need not be called again.
SETTLED: set[str] = set()
# Enough for a loop over classes. In a longer loop, the callee rarely changes.
_LOOKS_AT_A_CALLEE = 20
# Less data takes little time, and leaves too few rows after a cut.
_LEAST_ROWS = 24
_LEAST_CHARACTERS = 1000  # shorter text is a path, a message or a pattern
# Reading `shape` has no side effects on these packages' types.
_ARRAY_PACKAGES = frozenset(
    "numpy scipy pandas polars pyarrow xarray torch jax jaxlib tensorflow cupy".split()
)
_UNSLICEABLE_SPARSE = ("coo_", "dia_", "bsr_")
_SEQUENCES: tuple[Any, ...] = (list, tuple, range, array.array)
_TEXTS: tuple[Any, ...] = (str, bytes, bytearray)

_looks: Counter[str] = Counter()
_values: dict[str, SeenValue] = {}
# Only their own code knows their length, so they are asked when the test has ended.
# Before that, it would run branches and draw numbers that the test does not.
_tables: dict[str, Any] = {}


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
        shape, kind = _shape(data)
        if shape:
            _note(key, data, shape, kind)
        elif _may_be_a_table(type(data)):
            _tables[key] = data
    return data


def seen_values() -> list[SeenValue]:
    while _tables:
        key, table = _tables.popitem()
        # It may take no slices, or need a database that a plugin has blocked by now.
        with suppress(Exception, pytest.fail.Exception):
            rows = len(table)
            if rows >= _LEAST_ROWS and _is_two_rows_of(table, table[:2]):
                _note(key, table, [rows], "rows")
    return list(_values.values())


def _is_two_rows_of(table: Any, part: Any) -> bool:
    """A data set that gives a pair of arrays for a slice is no longer a data set."""
    return type(part) is type(table) and len(part) == 2


def _note(key: str, data: object, shape: list[int], kind: DataKind) -> None:
    if max(shape) >= (_LEAST_CHARACTERS if kind == "text" else _LEAST_ROWS):
        _values[key] = SeenValue(
            span=_span(key),
            shape=shape,
            can_be_sliced=_can_be_sliced(type(data)),
            rows_for_classes=0 if kind == "text" else rows_for_classes(data, shape),
            kind=kind,
        )


def _shape(data: Any) -> tuple[list[int], DataKind]:
    """An integer counts too, since it may be the number of rows."""
    own = type(data)
    if own is int:
        return [data], "rows"
    if own in _TEXTS:
        return [len(data)], "text"
    if own in _SEQUENCES:
        # Nested lists cannot be sliced on their second axis, which matters in a square.
        is_square = data and type(data[0]) in _SEQUENCES and len(data[0]) == len(data)
        return [len(data)] * (2 if is_square else 1), "rows"
    if _is_array(own):
        kind: DataKind = "frame" if hasattr(own, "iloc") else "array"
        return [int(length) for length in data.shape], kind
    return [], "rows"


def _is_array(own: type) -> bool:
    packages = {base.__module__.partition(".")[0] for base in own.__mro__}
    return hasattr(own, "shape") and not packages.isdisjoint(_ARRAY_PACKAGES)


def _may_be_a_table(own: type) -> bool:
    """One with `__del__` must not outlive its last use."""
    is_sequence = hasattr(own, "__len__") and hasattr(own, "__getitem__")
    return is_sequence and not issubclass(own, Mapping) and not hasattr(own, "__del__")


def _can_be_sliced(own: type) -> bool:
    is_unsliceable = own.__name__.startswith(_UNSLICEABLE_SPARSE)
    return hasattr(own, "__getitem__") and not is_unsliceable


def _span(key: str) -> Span:
    path, line, column, end_line, end_column = key.rsplit(":", 4)
    return path, int(line), int(column), int(end_line), int(end_column)
