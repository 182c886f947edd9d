"""The hooks of a first run, which note the defaults of callees and the size of data.

Each returns its argument, and keeps no reference to it. A key is `path:line:column:
end line:end column` of an expression, counted as `ast` does.
"""

from __future__ import annotations

import sys
from collections import Counter
from contextlib import suppress
from typing import Any, TypeVar

from ..loading import Loader
from ..protocol import SeenCall, SeenDefault, SeenValue, Span
from .defaults import Definition, integer_defaults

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
# Sorted labels change at fewer rows than this share, and shuffled ones at far more.
_SORTED_LABEL_CHANGES = 0.05

_looks: Counter[str] = Counter()
_callees: dict[str, list[list[Definition]]] = {}  # for each look
_values: dict[str, tuple[list[int], bool]] = {}  # the shape, and if a slice would do


def callee(key: str, function: T) -> T:
    if key not in SETTLED:
        _looks[key] += 1
        if _looks[key] >= _LOOKS_AT_A_CALLEE:
            SETTLED.add(key)
        with suppress(Exception):  # a signature may be missing, or be made on demand
            _callees.setdefault(key, []).append(integer_defaults(function))
    return function


def value(key: str, data: T) -> T:
    SETTLED.add(key)
    with suppress(Exception):  # a shape may be unknown or symbolic
        shape = _shape(data)
        if shape and shape[0] >= _LEAST_ROWS:
            _values[key] = shape, _can_be_sliced(data)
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
    return hasattr(type(data), "__getitem__") and not _is_sorted_by_class(data)


def _is_sorted_by_class(data: Any) -> bool:
    """Whether these are labels, of which the first rows would lack some classes."""
    if type(data).__name__ != "ndarray" or data.ndim != 1 or data.dtype.hasobject:
        return False
    changes = int((data[1:] != data[:-1]).sum())
    return 0 < changes < _SORTED_LABEL_CHANGES * len(data)


def seen_values() -> list[SeenValue]:
    return [
        SeenValue(span=_span(key), shape=shape, can_be_sliced=can_be_sliced)
        for key, (shape, can_be_sliced) in list(_values.items())
    ]


def seen_calls(loader: Loader) -> list[SeenCall]:
    """With the defaults that all the callees of one place have."""
    calls = []
    for key, looks in list(_callees.items()):
        tables = [_library_defaults(definitions, loader) for definitions in looks]
        shared = []
        for name in next(iter(tables), {}):
            if all(name in table for table in tables):
                # Below the least value, no callee gets more work than before.
                positions = [table[name]["position"] for table in tables]
                position = min((at for at in positions if at is not None), default=None)
                least = min(table[name]["value"] for table in tables)
                shared.append(SeenDefault(name=name, value=least, position=position))
        if shared:
            calls.append(SeenCall(span=_span(key), defaults=shared))
    return calls


def _library_defaults(
    definitions: list[Definition], loader: Loader
) -> dict[str, SeenDefault]:
    """The scan finds the defaults of test code. Those of Python's own set no work."""
    standard = getattr(sys, "stdlib_module_names", ())  # Python 3.10
    table = {}
    for definition in definitions:
        file = getattr(sys.modules.get(definition.module), "__file__", None) or ""
        path = loader.relative(file) if file else None
        package = definition.module.partition(".")[0]
        is_tool = path is None and (package in standard or package == "_pytest")
        if path not in loader.test_code and not is_tool:
            table.update({default["name"]: default for default in definition.defaults})
    return table


def _span(key: str) -> Span:
    path, line, column, end_line, end_column = key.rsplit(":", 4)
    return path, int(line), int(column), int(end_line), int(end_column)
