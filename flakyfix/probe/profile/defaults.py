"""Reads the defaults of what test code calls, and runs none of its code."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from ..protocol import SeenDefault

# These are no FunctionType, but have a signature. They are the functions of Cython,
# JAX, numpy and `lru_cache`.
_FUNCTION_LIKE = (
    "cython_function_or_method",
    "PjitFunction",
    "_ArrayFunctionDispatcher",
    "_lru_cache_wrapper",
)


class Definition(NamedTuple):
    """A function that takes some of a call's keywords."""

    module: str
    integers: list[SeenDefault]
    # The position of each parameter whose default is None, which may mean a number.
    unset: dict[str, int | None]
    code: CodeType | None  # if it has `**kwargs`, which may hold further limits
    taken: frozenset[str]  # the names that a keyword cannot reach through those


def definitions_of(callee: Any) -> list[Definition]:
    """A class that passes its `**kwargs` on has the defaults of its bases too."""
    taken: set[str] = set()
    bound = 0  # positions that the call does not fill itself
    while type(callee) is functools.partial:
        taken.update(callee.keywords)
        bound += len(callee.args)
        callee = callee.func

    definitions: list[Definition] = []
    for function, implicit in _functions(callee):
        parameters = list(inspect.signature(function).parameters.values())
        integers, unset = [], {}
        # What compiled code puts in the place of None shows in no variable.
        is_python = type(inspect.unwrap(function)) is FunctionType
        for index, parameter in enumerate(parameters[bound + implicit :]):
            position = None
            if not definitions and parameter.kind is not parameter.KEYWORD_ONLY:
                position = index
            name, value = parameter.name, parameter.default
            if parameter.kind is parameter.POSITIONAL_ONLY or name in taken:
                continue
            if type(value) is int:
                integers.append(SeenDefault(name=name, value=value, position=position))
            elif value is None and is_python:
                unset[name] = position
        taken.update(parameter.name for parameter in parameters)
        is_open = any(each.kind is each.VAR_KEYWORD for each in parameters)
        code = getattr(inspect.unwrap(function), "__code__", None) if is_open else None
        module = str(function.__module__)
        definitions.append(Definition(module, integers, unset, code, frozenset(taken)))
        if not is_open:
            break
    return definitions


def _functions(callee: Any) -> Iterator[tuple[Any, int]]:
    """Those that get a call's arguments, each with the number of implicit ones."""
    # Not `isinstance`, which asks a mock or a proxy for its class.
    if issubclass(type(callee), type):
        for base in callee.__mro__:
            if _is_function(vars(base).get("__init__")):
                yield vars(base)["__init__"], 1
    elif type(callee) is MethodType and _is_function(callee.__func__):
        yield callee.__func__, 1
    elif _is_function(callee):
        yield callee, 0
    elif _is_function(type(callee).__call__):
        yield type(callee).__call__, 1


def _is_function(value: object) -> bool:
    return type(value) is FunctionType or type(value).__name__ in _FUNCTION_LIKE
