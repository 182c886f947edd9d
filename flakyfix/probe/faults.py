"""Switches faults on in a process that has imported the project already.

Importing a library again can take far longer than a test. So the functions that a fault
changes get new code in place, which lasts until the run's process ends.
"""

from __future__ import annotations

import builtins
import gc
import itertools
import numbers
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any, Callable

from .bytecode import counterparts
from .loading import Loader, module_namespaces
from .protocol import Splice, Wrap
from .rewriting import FAULTS_ALIAS

_wraps: list[Wrap] = []


def switch_on(splices: Sequence[Splice], wraps: Sequence[Wrap], loader: Loader) -> None:
    _wraps[:] = wraps
    for path in {each[0] for each in splices} | {each[0] for each in wraps}:
        setattr(builtins, FAULTS_ALIAS, sys.modules[__name__])
        with open(os.path.join(loader.tree, path), "rb") as file:
            source = file.read()
        own = [each for each in splices if each[0] == path]
        for _, offset, length, new in sorted(own, reverse=True):
            source = source[:offset] + new.encode("latin-1") + source[offset + length :]
        imported = [each[1:] for each in module_namespaces()]
        modules = [each for each in imported if loader.relative(each[0]) == path]
        sound = [loader.compile(filename, path) for filename, _ in modules]
        loader.faulty[path] = source  # for a module that the test imports later
        # The amounts stay out of the code, so that it is compiled only once.
        loader.wraps[path] = [
            (callee, ordinal, number)
            for number, (own_path, callee, ordinal, _, _) in enumerate(wraps)
            if own_path == path
        ]
        for (filename, namespace), old in zip(modules, sound):
            faulty = dict(_changed_code(old, loader.compile(filename, path)))
            for function in _functions_of(namespace):
                function.__code__ = faulty.get(function.__code__, function.__code__)


def wrapped(value: Any, number: int) -> Any:
    _, _, _, operation, amount = _wraps[number]
    if operation == "plus":
        return _each_number(value, lambda each: each + amount)
    if operation == "times":
        return _each_number(value, lambda each: each * amount)
    return shortened(value)


def shortened(value: Any) -> Any:
    """Data without its last row. Anything else, such as a path, stays as it is."""
    if type(value) is tuple:  # data and labels stay in step
        return tuple(map(shortened, value))
    return value[:-1] if type(value) is list or _is_array(value) else value


def first(rounds: Iterable[Any]) -> Iterator[Any]:
    return itertools.islice(rounds, 1)


def _each_number(value: Any, change: Callable[[Any], Any]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_each_number(each, change) for each in value)
    is_number = isinstance(value, numbers.Number) or hasattr(type(value), "dtype")
    if is_number and not isinstance(value, bool):
        # An array may hold words or dates. To crash here would look like a catch.
        with suppress(TypeError):
            return change(value)
    return value


def _is_array(value: Any) -> bool:
    return hasattr(type(value), "__array__") and bool(getattr(value, "shape", ()))


def _changed_code(old: CodeType, new: CodeType) -> Iterator[tuple[CodeType, CodeType]]:
    return ((one, other) for one, other in counterparts(old, new) if one != other)


def _functions_of(namespace: object) -> list[FunctionType]:
    """Also those that only a decorator or a registry still holds."""
    gc.unfreeze()  # the collector does not list what a fork has frozen
    referrers = gc.get_referrers(namespace)
    gc.freeze()
    return [each for each in referrers if type(each) is FunctionType]
