"""Knows the tolerance rules of approx, isclose, numpy.testing, torch.testing and unittest."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from .operands import Reading, worst, worst_of

# name -> (rtol, atol), for functions written in C
_BUILT_IN = {"isclose": (1e-5, 1e-8), "allclose": (1e-5, 1e-8)}
_TORCH = {
    "torch.float16": (1e-3, 1e-5),
    "torch.bfloat16": (1.6e-2, 1e-5),
    "torch.float32": (1.3e-6, 1e-5),
}


def knows(name: str) -> bool:
    plain = name.lower().replace("_", "")
    return "not" not in plain and any(
        word in plain for word in ("close", "almostequal", "approxequal")
    )


def _within(actual: Any, expected: Any, rtol: float, atol: float) -> Reading | None:
    return worst(actual, expected, lambda a, b: (abs(a - b), atol + rtol * abs(b)))


def of_call(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Reading | None:
    name = function.__name__
    if getattr(function, "__module__", None) in ("math", "cmath"):
        relative, absolute = kwargs.get("rel_tol", 1e-9), kwargs.get("abs_tol", 0.0)
        return worst(
            args[0],
            args[1],
            lambda a, b: (abs(a - b), max(relative * max(abs(a), abs(b)), absolute)),
        )
    given = _arguments(function, args, kwargs)
    actual, expected = (
        next(iter(given.values())) if "trees" in given else list(given.values())[:2]
    )
    if "places" in given:
        places = 7 if given["places"] is None else given["places"]
        return _within(
            actual,
            expected,
            0,
            0.5 * 10.0**-places if given["delta"] is None else given["delta"],
        )
    if "decimal" in given:
        return _within(actual, expected, 0, 1.5 * 10.0 ** -given["decimal"])
    if "significant" in given:
        scale = 10.0 ** int(f"{(abs(actual) + abs(expected)) / 2:e}".partition("e")[2])
        return _within(actual, expected, 0, scale * 10.0 ** (1 - given["significant"]))
    if name == "assert_close" and given["rtol"] is None:
        return _within(
            actual,
            expected,
            *_TORCH.get(str(getattr(actual, "dtype", "")), (1e-7, 1e-7)),
        )
    return _within(actual, expected, given["rtol"], given["atol"])


def _arguments(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    try:
        bound = inspect.signature(function).bind(*args, **kwargs)
    except ValueError:
        owner = getattr(function, "__self__", None)
        operands = (
            (owner, *args) if hasattr(owner, "shape") else args
        )  # tensor.allclose(other)
        rtol, atol = _BUILT_IN[function.__name__]
        names = ("input", "other", "rtol", "atol")
        return {
            "input": None,
            "other": None,
            "rtol": rtol,
            "atol": atol,
            **dict(zip(names, operands)),
            **kwargs,
        }
    bound.apply_defaults()
    return dict(bound.arguments)


def is_approx(operand: Any) -> bool:
    return type(operand).__name__.startswith("Approx") and type(
        operand
    ).__module__.startswith("_pytest")


def of_approx(actual: Any, approx: Any) -> Reading | None:
    relative = (
        approx.rel if approx.rel is not None else 1e-6 if approx.abs is None else 0.0
    )
    absolute = 1e-12 if approx.abs is None else approx.abs

    def rule(a: Any, b: Any) -> tuple[Any, Any]:
        scaled = relative * abs(b)
        return abs(a - b), scaled * (scaled > absolute) + absolute * (
            scaled <= absolute
        )

    if isinstance(actual, Mapping):
        return worst_of(
            [worst(actual[key], approx.expected[key], rule) for key in actual]
        )
    return worst(actual, approx.expected, rule)
