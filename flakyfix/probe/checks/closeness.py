"""The tolerance rules of approx, math, unittest, numpy, torch, pandas and their kin."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Mapping
from typing import Any

from . import operands
from .operands import Spread, Tolerance, Unreadable

# Each table gives the (relative, absolute) tolerance that its library defaults to.
_TORCH_DEFAULTS = {
    "torch.float16": (1e-3, 1e-5),
    "torch.bfloat16": (1.6e-2, 1e-5),
    "torch.float32": (1.3e-6, 1e-5),
    "torch.complex64": (1.3e-6, 1e-5),
    "float32": (1.3e-6, 1e-5),
}
_TORCH_DOUBLE_DEFAULT = (1e-7, 1e-7)
_ISCLOSE_DEFAULT = (1e-5, 1e-8)  # of numpy, torch and pandas alike
_MATH_DEFAULT = (1e-9, 0.0)
_APPROX_DEFAULT = (1e-6, 1e-12)
# scikit-learn's `assert_allclose` chooses the relative one by the precision.
_SKLEARN_SINGLE_RTOL = 1e-4
_SKLEARN_DOUBLE_RTOL = 1e-7
_UNITTEST_PLACES = 7
# An approx is looked for this deep in the lists and dicts that `==` compares.
_LEVELS_SEARCHED = 6


def of_math(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Spread | None:
    """For `math.isclose` and `cmath.isclose`."""
    relative = kwargs.get("rel_tol", _MATH_DEFAULT[0])
    absolute = kwargs.get("abs_tol", _MATH_DEFAULT[1])
    tolerance = Tolerance(relative, absolute, additive=False, symmetric=True)
    return _within(_as_number(args[0]), _as_number(args[1]), tolerance)


def _as_number(number: Any) -> Any:
    """As `math` converts it: a tensor of one element is a number too."""
    return number if isinstance(number, complex) else float(number)


def of_builtin(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Spread | None:
    """For torch's `isclose` and `allclose`, which have no signature."""
    names = ("input", "other", "rtol", "atol", "equal_nan")
    given = {**dict(zip(names, args)), **kwargs}
    tolerance = Tolerance(
        given.get("rtol", _ISCLOSE_DEFAULT[0]),
        given.get("atol", _ISCLOSE_DEFAULT[1]),
        equal_nan=given.get("equal_nan", False),
    )
    return _within(given["input"], given["other"], tolerance)


def of_arguments(package: str, given: Mapping[str, Any]) -> Spread | None:
    """For a function that is known by its parameters. `given` has all of them."""
    values = list(given.values())
    if "trees" in given:  # chex
        values = list(given["trees"])
    actual, expected = values[:2]
    if package == "pandas":
        return _of_pandas(actual, expected, given)
    if package == "torch" and given.get("rtol", 0) is None:
        return _of_torch_defaults(actual, expected, given.get("equal_nan", False))
    if "trees" in given:
        tolerance = _tolerance(package, actual, expected, given)
        return operands.widest(_within(actual, tree, tolerance) for tree in values[1:])
    return _within(actual, expected, _tolerance(package, actual, expected, given))


def _tolerance(
    package: str, actual: Any, expected: Any, given: Mapping[str, Any]
) -> Tolerance:
    if "places" in given:
        if given.get("delta") is not None:
            return Tolerance(absolute=given["delta"])
        places = given["places"]
        if places is None:
            places = _UNITTEST_PLACES
        return Tolerance(absolute=0.5 * 10.0**-places)
    if "decimal" in given:
        return Tolerance(absolute=1.5 * 10.0 ** -given["decimal"], equal_nan=True)
    if "significant" in given:
        size = (abs(actual) + abs(expected)) / 2
        exponent = int(f"{size:e}".partition("e")[2])
        return Tolerance(absolute=10.0 ** (exponent + 1 - given["significant"]))
    if "rtol" not in given or "atol" not in given:
        raise Unreadable
    relative = given["rtol"]
    if relative is None and package == "sklearn":
        relative = _SKLEARN_DOUBLE_RTOL
        if {_dtype(actual), _dtype(expected)} == {"float32"}:
            relative = _SKLEARN_SINGLE_RTOL
    # Without the parameter, matching NaNs either count as equal or fail the test.
    equal_nan = bool(given.get("equal_nan", True))
    return Tolerance(relative, given["atol"], equal_nan=equal_nan)


def _of_torch_defaults(actual: Any, expected: Any, equal_nan: bool) -> Spread | None:
    def tolerance_of(one: Any, other: Any) -> Tolerance:
        if operands.is_integral(one):
            return Tolerance()
        relative, absolute = _TORCH_DEFAULTS.get(_dtype(one), _TORCH_DOUBLE_DEFAULT)
        return Tolerance(relative, absolute, equal_nan=equal_nan)

    return operands.closeness(actual, expected, tolerance_of)


def _of_pandas(left: Any, right: Any, given: Mapping[str, Any]) -> Spread | None:
    """An argument that was left out is a marker object in newer versions."""
    if given.get("check_exact") is True:
        return None
    if given.get("check_like"):
        left = left.reindex_like(right)
    relative, absolute = _ISCLOSE_DEFAULT
    has_tolerance = False
    if isinstance(given.get("rtol"), numbers.Real):
        relative, has_tolerance = given["rtol"], True
    if isinstance(given.get("atol"), numbers.Real):
        absolute, has_tolerance = given["atol"], True

    def tolerance_of(one: Any, other: Any) -> Tolerance:
        if operands.is_integral(one) and not has_tolerance:
            return Tolerance()
        return Tolerance(
            relative, absolute, additive=False, symmetric=True, equal_nan=True
        )

    return operands.closeness(left, right, tolerance_of)


def approximations(
    left: Any, right: Any, levels: int = _LEVELS_SEARCHED
) -> Iterator[tuple[Any, Any]]:
    """Each (value, approx) that `left == right` compares, also inside containers."""
    if _is_approx(right):
        yield left, right
    elif _is_approx(left):
        yield right, left
    elif not levels:
        return
    elif isinstance(left, dict) and isinstance(right, dict):
        for key in left:
            if key in right:
                yield from approximations(left[key], right[key], levels - 1)
    elif isinstance(left, (list, tuple)) and isinstance(right, (list, tuple)):
        for one, other in zip(left, right):
            yield from approximations(one, other, levels - 1)


def _is_approx(operand: Any) -> bool:
    kind = type(operand)
    return kind.__name__.startswith("Approx") and kind.__module__.startswith("_pytest")


def of_approx(actual: Any, approx: Any) -> Spread | None:
    relative, absolute = _APPROX_DEFAULT
    if approx.abs is not None:
        # An absolute tolerance alone turns the relative one off.
        relative, absolute = 0.0, approx.abs
    if approx.rel is not None:
        relative = approx.rel
    tolerance = Tolerance(relative, absolute, additive=False, equal_nan=approx.nan_ok)
    return _within(actual, approx.expected, tolerance)


def _within(actual: Any, expected: Any, tolerance: Tolerance) -> Spread | None:
    return operands.closeness(actual, expected, lambda one, other: tolerance)


def _dtype(operand: Any) -> str:
    return str(getattr(operand, "dtype", ""))
