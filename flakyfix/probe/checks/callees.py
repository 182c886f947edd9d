"""Tells what kind of function an assertion calls, and reads the bound of the call."""

from __future__ import annotations

import enum
import functools
import inspect
import re
from types import BuiltinMethodType, CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from ..rewriting import ALIAS
from . import closeness, roles
from .operands import Spread, Unreadable
from .plain_functions import holds_no_bound

# Decorators and partials are rarely stacked deeper, and a mock would never end.
_MOST_WRAPPERS = 10
_UPPER = re.compile(r"(assert_?(array_)?)?less(_?equal)?|l[te]", re.IGNORECASE)
_LOWER = re.compile(r"(assert_?(array_)?)?greater(_?equal)?|g[te]", re.IGNORECASE)
_CLOSE = re.compile(r"close(?!d)|almost_?equal|approx_?equal", re.IGNORECASE)
_NEGATIVE = re.compile(r"assert_?not", re.IGNORECASE)
# The parameters whose meaning `closeness` knows.
_KNOWN_TOLERANCES = frozenset(
    ("rtol", "atol", "decimal", "significant", "places", "delta")
)
_OTHER_TOLERANCE = re.compile(
    r"prec(ision)?|digits|decimals|\w*ulps?|alpha|confidence|margin|\w*sigmas?"
    r"|max_\w*(err|error|diff|deviation)"
)


class Kind(enum.Enum):
    TEST_CODE = enum.auto()  # instrumented, so that it reports for itself
    UPPER = enum.auto()  # its first operand has to be the smaller
    LOWER = enum.auto()
    CLOSE = enum.auto()
    NOT_CLOSE = enum.auto()
    EXACT = enum.auto()
    TOLERANT = enum.auto()  # it takes a tolerance by a rule that we do not know
    UNKNOWN = enum.auto()


class Callee(NamedTuple):
    """A function, with the partials around it taken off."""

    function: Any
    name: str
    args: tuple[Any, ...]  # that the partials put first
    kwargs: dict[str, Any]
    code: CodeType | None  # if it is instrumented test code


def resolve(function: Any) -> Callee:
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = {}
    while isinstance(function, functools.partial):
        args = (*function.args, *args)
        kwargs = {**function.keywords, **kwargs}
        function = function.func
    return Callee(function, _name(function), args, kwargs, _test_code(function))


def _name(function: Any) -> str:
    try:
        return str(function.__name__)
    except Exception:  # a proxy may raise anything
        return ""


def _test_code(function: Any) -> CodeType | None:
    """The code of the innermost function, under any decorators, that is test code."""
    code = None
    for _ in range(_MOST_WRAPPERS):
        # Not `isinstance`, which a mock with a spec satisfies.
        if type(function) is MethodType:
            function = function.__func__
        elif type(function) is FunctionType:
            if ALIAS in function.__globals__:
                code = function.__code__
            function = function.__dict__.get("__wrapped__")
        elif callable(function) and isinstance(type(function).__call__, FunctionType):
            function = type(function).__call__
        else:
            break
    return code


def kind_of(callee: Callee) -> Kind:
    name = callee.name
    if callee.code is not None:
        return Kind.TEST_CODE
    if _UPPER.fullmatch(name):
        return Kind.UPPER
    if _LOWER.fullmatch(name):
        return Kind.LOWER
    parameters = _parameters(callee)
    if any(map(is_tolerance, parameters - _KNOWN_TOLERANCES)):
        return Kind.TOLERANT
    is_equality = "equal" in name.lower() and bool(parameters & _KNOWN_TOLERANCES)
    if _CLOSE.search(name) or is_equality:
        return Kind.NOT_CLOSE if _NEGATIVE.match(name) else Kind.CLOSE
    if parameters & _KNOWN_TOLERANCES:
        return Kind.TOLERANT
    if roles.EXACT_PREDICATE.fullmatch(name):
        return Kind.EXACT
    if roles.names_assertion(name) and roles.names_exact_assertion(name):
        return Kind.EXACT
    return Kind.UNKNOWN


def is_plain(callee: Callee) -> bool:
    """Whether its source shows that no tolerance decides what it returns."""
    function = callee.function
    if type(function) is MethodType:
        function = function.__func__
    return type(function) is FunctionType and holds_no_bound(function.__code__)


def takes_tolerance(callee: Callee) -> bool:
    return any(map(is_tolerance, _parameters(callee)))


def _parameters(callee: Callee) -> set[str]:
    """With those that a partial passes, which `**kwargs` may hide."""
    signature = _signature(callee.function)
    if signature is None:
        return set()
    return {*signature.parameters, *callee.kwargs}


def is_tolerance(parameter: str) -> bool:
    if parameter in _KNOWN_TOLERANCES or _OTHER_TOLERANCE.fullmatch(parameter):
        return True
    return bool(roles.TOLERANCE.fullmatch(parameter))


def operands_of(callee: Callee, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """The positional operands. The first of `tensor.lt(x)` is the tensor."""
    args = (*callee.args, *args)
    if type(callee.function) in (MethodType, BuiltinMethodType):
        owner = callee.function.__self__
        if hasattr(type(owner), "shape"):
            return (owner, *args)
    return args


def read_closeness(
    callee: Callee, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Spread | None:
    kwargs = {**callee.kwargs, **kwargs}
    module = getattr(callee.function, "__module__", None) or ""
    if module in ("math", "cmath"):
        return closeness.of_math(operands_of(callee, args), kwargs)
    signature = _signature(callee.function)
    if signature is None:
        if callee.name not in ("isclose", "allclose"):
            raise Unreadable
        return closeness.of_builtin(operands_of(callee, args), kwargs)
    bound = signature.bind(*callee.args, *args, **kwargs)
    bound.apply_defaults()
    package = module.partition(".")[0].lstrip("_")
    return closeness.of_arguments(package, bound.arguments)


def _signature(function: Any) -> inspect.Signature | None:
    """Cached, but never under a bound method: that would keep its object alive."""
    if type(function) is MethodType:
        return _cached_signature(function.__func__, is_method=True)
    if inspect.isbuiltin(function) or not _name(function):
        return None
    try:
        return _cached_signature(function, is_method=False)
    except TypeError:  # it cannot be hashed
        return None


@functools.lru_cache
def _cached_signature(function: Any, is_method: bool) -> inspect.Signature | None:
    try:
        signature = inspect.signature(function)
    except Exception:  # compiled functions have none, and proxies raise anything
        return None
    if is_method:
        return signature.replace(parameters=list(signature.parameters.values())[1:])
    return signature
