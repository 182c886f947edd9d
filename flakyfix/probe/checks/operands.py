"""Reduces the operands of a comparison to the elements at its two extremes."""

from __future__ import annotations

import dataclasses
import math
import numbers
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Callable, NamedTuple

# Booleans are looked for among this many items of a container, and this deep.
_ITEMS_SEEN = 100
_LEVELS_SEEN = 3
# The common types come first, as a check against an abstract class is slow.
_NUMBERS = (float, int, numbers.Number)


class Unreadable(Exception):
    """The operands may be held to a bound, but we cannot tell which."""


class Reading(NamedTuple):
    value: float  # may be NaN or infinite
    bound: float  # always finite
    rule: tuple[float, float] | None = None  # as in `Check`

    def excess(self, upper: bool) -> float:
        """How far the value is past the bound, relative to it. Negative inside it."""
        if math.isnan(self.value):
            return math.inf
        distance = self.value - self.bound
        if not upper:
            distance = -distance
        return distance / (abs(self.bound) or 1.0)


class Spread(NamedTuple):
    """The elements of a comparison that are nearest to failing it, and farthest."""

    worst: Reading
    best: Reading
    upper: bool  # whether values have to stay under their bounds


@dataclasses.dataclass(frozen=True)
class Tolerance:
    """How far a value may be from the expected one."""

    relative: Any = 0.0  # numbers, or arrays of them
    absolute: Any = 0.0
    additive: bool = True  # the two are added, as numpy does; else the larger counts
    symmetric: bool = False  # `relative` is of the larger operand, not the expected
    equal_nan: bool = False

    def noted_on(self, spread: Spread | None) -> Spread | None:
        """A relative tolerance gives another bound for each expected value."""
        parts = (self.relative, self.absolute)
        are_numbers = all(isinstance(part, _NUMBERS) for part in parts)
        if spread is None or not are_numbers or not self.relative:
            return spread
        rule = float(self.relative), float(self.absolute)
        worst, best = spread.worst._replace(rule=rule), spread.best._replace(rule=rule)
        return Spread(worst, best, spread.upper)


def widest(spreads: Iterable[Spread | None]) -> Spread | None:
    """Joins spreads of one direction. None stands for a comparison without a bound."""
    found = [spread for spread in spreads if spread is not None]
    if not found:
        return None
    upper = found[0].upper
    worst = max((spread.worst for spread in found), key=lambda each: each.excess(upper))
    best = min((spread.best for spread in found), key=lambda each: each.excess(upper))
    return Spread(worst, best, upper)


def ordering(value: Any, bound: Any, upper: bool) -> Spread | None:
    """For `value < bound`, element by element. An infinite bound is no bound."""
    if isinstance(value, _NUMBERS) and isinstance(bound, _NUMBERS):
        return of_floats(float(value), float(bound), upper)  # type: ignore[arg-type]
    spreads = []
    for one, other in _leaf_pairs(value, bound):
        if isinstance(one, _NUMBERS) and isinstance(other, _NUMBERS):
            spreads.append(ordering(one, other, upper))
        else:
            values, bounds, visible = _broadcast(one, other)
            spreads.append(_extremes(values, bounds, visible, upper))
    return widest(spreads)


def closeness(
    actual: Any, expected: Any, tolerance_of: Callable[[Any, Any], Tolerance]
) -> Spread | None:
    """For `abs(actual - expected) <= tolerance`, through any nesting."""
    spreads = []
    for one, other in _leaf_pairs(actual, expected):
        tolerance = tolerance_of(one, other)
        parts = (one, other, tolerance.relative, tolerance.absolute)
        if all(isinstance(part, _NUMBERS) for part in parts):
            spread = _close_numbers(complex(one), complex(other), tolerance)
        else:
            spread = _close_arrays(one, other, tolerance)
        spreads.append(tolerance.noted_on(spread))
    return widest(spreads)


def _close_numbers(
    actual: complex, expected: complex, rule: Tolerance
) -> Spread | None:
    both_nan = actual != actual and expected != expected
    if both_nan and rule.equal_nan:
        return None
    scale = abs(expected)
    if rule.symmetric:
        scale = max(scale, abs(actual))
    if not math.isfinite(scale):
        if actual == expected:
            return None
        scale = 0.0
    parts = (float(rule.relative) * scale, float(rule.absolute))
    bound = max(parts)
    if rule.additive:
        bound = sum(parts)
    if bound == 0 and actual == expected:
        return None
    return of_floats(abs(actual - expected), bound, upper=True)


def _close_arrays(left: Any, right: Any, rule: Tolerance) -> Spread | None:
    numpy = _numpy()
    actual, expected, visible = _broadcast(left, right)
    with numpy.errstate(all="ignore"):
        scale = abs(expected)
        if rule.symmetric:
            scale = numpy.maximum(scale, abs(actual))
        is_finite = numpy.isfinite(scale)
        relative = as_array(rule.relative) * numpy.where(is_finite, scale, 0.0)
        bounds = numpy.maximum(relative, as_array(rule.absolute))
        if rule.additive:
            bounds = relative + as_array(rule.absolute)
        # Infinities that match, and equals with no tolerance, are held to no bound.
        is_exact = (actual == expected) & (~is_finite | (bounds == 0))
        if rule.equal_nan:
            is_exact = is_exact | (numpy.isnan(actual) & numpy.isnan(expected))
        return _extremes(abs(actual - expected), bounds, visible & ~is_exact, True)


def of_floats(value: float, bound: float, upper: bool) -> Spread | None:
    if not math.isfinite(bound):
        return None
    reading = Reading(value, bound)
    return Spread(reading, reading, upper)


def _extremes(values: Any, bounds: Any, counted: Any, upper: bool) -> Spread | None:
    numpy = _numpy()
    values, bounds, counted = numpy.broadcast_arrays(values, bounds, counted)
    counted = counted & numpy.isfinite(bounds)
    values, bounds = values[counted], bounds[counted]
    if not values.size:
        return None
    with numpy.errstate(all="ignore"):
        excess = (values - bounds) / numpy.where(bounds == 0, 1.0, abs(bounds))
    if not upper:
        excess = -excess
    excess[numpy.isnan(excess)] = math.inf
    worst, best = excess.argmax(), excess.argmin()
    return Spread(
        Reading(float(values[worst]), float(bounds[worst])),
        Reading(float(values[best]), float(bounds[best])),
        upper,
    )


def _leaf_pairs(left: Any, right: Any) -> Iterator[tuple[Any, Any]]:
    """The numbers and arrays that correspond in two nested values."""
    if _is_exact_kind(left) or _is_exact_kind(right):
        return
    if isinstance(left, Mapping) and isinstance(right, Mapping):
        pairs = [(left[key], right[key]) for key in left]
    elif dataclasses.is_dataclass(left) and type(left) is type(right):
        names = [field.name for field in dataclasses.fields(left)]
        pairs = [(getattr(left, name), getattr(right, name)) for name in names]
    elif _is_table(left) and _is_table(right):
        columns = range(left.shape[1])
        pairs = [(left.iloc[:, index], right.iloc[:, index]) for index in columns]
    elif _is_ragged(left) and isinstance(right, _NUMBERS):
        pairs = [(item, right) for item in left]
    elif _is_ragged(right) and isinstance(left, _NUMBERS):
        pairs = [(left, item) for item in right]
    elif _is_ragged(left) or _is_ragged(right):
        pairs = list(zip(left, right))
    else:
        yield left, right
        return
    for one, other in pairs:
        yield from _leaf_pairs(one, other)


def _is_exact_kind(operand: Any) -> bool:
    """Text, sets, dates and the like, for which no function has a tolerance."""
    if operand is None or isinstance(operand, (str, bytes, set, frozenset)):
        return True
    if not is_array(operand) or _is_table(operand):
        return False
    kind = getattr(operand.dtype, "kind", "f")
    if kind == "O":
        items = _numpy().asarray(operand).ravel()[:_ITEMS_SEEN]
        return any(isinstance(item, str) for item in items)
    return kind in "SUM"


def _is_table(operand: Any) -> bool:
    return hasattr(type(operand), "iloc") and operand.ndim == 2


def _is_ragged(operand: Any) -> bool:
    """Whether this is a sequence that cannot be taken as one array of numbers."""
    if not isinstance(operand, (list, tuple)):
        return False
    if "numpy" not in sys.modules:
        return True
    if all(isinstance(item, (int, float, complex)) for item in operand):
        return False
    is_nested = all(isinstance(item, (list, tuple)) for item in operand)
    if not is_nested or len(set(map(len, operand))) > 1:
        return True
    return any(map(_is_ragged, operand))


def _broadcast(left: Any, right: Any) -> tuple[Any, Any, Any]:
    """Both operands as arrays of one shape, and where neither of them is masked."""
    numpy = _numpy()
    one, other = numpy.broadcast_arrays(as_array(left), as_array(right))
    visible = numpy.ones(one.shape, dtype=bool)
    for operand in (left, right):
        if "numpy.ma" in sys.modules and isinstance(operand, numpy.ma.MaskedArray):
            visible = visible & ~numpy.ma.getmaskarray(operand)
    return one, other, visible


def is_array(operand: Any) -> bool:
    """Asks the type, as a mock or a proxy would note a question to itself."""
    kind = type(operand)
    has_dtype = hasattr(kind, "dtype") or hasattr(kind, "dtypes")
    return has_dtype and hasattr(kind, "__array__")


def as_array(operand: Any) -> Any:
    """A numpy array of floats or complex numbers."""
    if hasattr(type(operand), "detach"):
        operand = operand.detach().cpu()
        if not operand.is_complex():
            operand = operand.double()  # numpy lacks some of torch's types
        operand = operand.numpy()
    elif not (is_array(operand) or isinstance(operand, (*_NUMBERS, list, tuple))):
        raise Unreadable
    elif type(operand).__module__.startswith("dask"):
        raise Unreadable  # to read it would compute it a second time
    array = _numpy().asarray(operand)
    if array.dtype.kind == "c":
        return array
    if array.dtype.kind in "SUMm":
        raise Unreadable
    return array.astype(float, copy=False)


def is_integral(operand: Any) -> bool:
    if isinstance(operand, numbers.Integral):
        return True
    return is_array(operand) and "int" in str(getattr(operand, "dtype", "")).lower()


def may_be_boolean(value: Any, levels: int = _LEVELS_SEEN) -> bool:
    """Whether a value is, or holds, the result of a comparison."""
    if isinstance(value, (bool, Iterator)):
        return True
    if is_array(value):
        if _is_table(value):
            return any("bool" in str(dtype) for dtype in value.dtypes)
        return "bool" in str(value.dtype) or str(value.dtype) == "object"
    if type(value) is dict:
        value = list(value.values())
    if levels and type(value) in (list, tuple, set):
        items = list(value)[:_ITEMS_SEEN]
        return any(may_be_boolean(item, levels - 1) for item in items)
    return False


def _numpy() -> Any:
    """The project's numpy. We never import it: that would change the test's time."""
    if "numpy" not in sys.modules:
        raise Unreadable
    return sys.modules["numpy"]
