"""Reduces the operands of an assertion to the one (value, bound) that comes nearest to failing."""

from __future__ import annotations

import math
import numbers
import sys
from collections.abc import Mapping
from typing import Any, Callable

Reading = tuple[float, float]
Rule = Callable[[Any, Any], tuple[Any, Any]]  # takes floats or arrays
HUGE = 1e30  # stands for NaN and infinity, which JSON cannot carry


def excess(reading: Reading, upper: bool) -> float:
    """How far past its bound a value is, relative to the bound. Negative inside it."""
    value, bound = reading
    return (value - bound if upper else bound - value) / (abs(bound) or 1.0)


def worst(left: Any, right: Any, rule: Rule, upper: bool = True) -> Reading | None:
    """Raises whatever operands that are not numbers raise."""
    if isinstance(left, numbers.Real) and isinstance(right, numbers.Real):
        return _finite(*rule(float(left), float(right)), upper)
    if isinstance(left, Mapping) and isinstance(right, Mapping):
        pairs = [(left[key], right[key]) for key in left]
    elif isinstance(left, (list, tuple)) and isinstance(right, (list, tuple)):
        pairs = list(zip(left, right))
    elif isinstance(left, (list, tuple)) and isinstance(right, numbers.Real):
        pairs = [(item, right) for item in left]
    else:
        return _worst_element(left, right, rule, upper)
    return worst_of([worst(one, other, rule, upper) for one, other in pairs], upper)


def worst_of(readings: list[Reading | None], upper: bool = True) -> Reading | None:
    return max(
        filter(None, readings), key=lambda reading: excess(reading, upper), default=None
    )


def _worst_element(left: Any, right: Any, rule: Rule, upper: bool) -> Reading | None:
    numpy = sys.modules["numpy"]
    with numpy.errstate(all="ignore"):
        values, bounds = (
            part.ravel()
            for part in numpy.broadcast_arrays(*rule(_array(left), _array(right)))
        )
        scale = numpy.where(bounds == 0, 1.0, abs(bounds))
        index = numpy.argmax((values - bounds if upper else bounds - values) / scale)
    return _finite(float(values[index]), float(bounds[index]), upper)


def _array(operand: Any) -> Any:
    if hasattr(operand, "detach"):
        operand = operand.detach().cpu()
        operand = (operand if operand.is_complex() else operand.double()).numpy()
    elif not (
        hasattr(operand, "__array__")
        or isinstance(operand, (numbers.Number, list, tuple))
    ):
        raise TypeError
    array = sys.modules["numpy"].asarray(operand)
    if array.dtype.kind not in "iufc":
        raise TypeError
    return array if array.dtype.kind == "c" else array.astype(float)


def _finite(value: float, bound: float, upper: bool) -> Reading | None:
    if not math.isfinite(bound):
        return None
    if math.isnan(value):
        value = HUGE if upper else -HUGE
    return max(-HUGE, min(HUGE, value)), bound
