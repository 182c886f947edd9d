"""Switches faults on in a process that has imported the project already.

Importing a library again can take far longer than a test. So the functions that a fault
changes get new code in place, which lasts until the run's process ends.
"""

from __future__ import annotations

import ast
import builtins
import gc
import itertools
import numbers
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from types import CodeType, FunctionType
from typing import Any, Callable

from .loading import Loader
from .protocol import Splice, Wrap
from .rewriting import dotted_name

_ALIAS = "_flakyfix_faults_"  # under which faulty code finds this module
_wraps: list[Wrap] = []


def switch_on(splices: Sequence[Splice], wraps: Sequence[Wrap], loader: Loader) -> None:
    _wraps[:] = wraps
    for path in {each[0] for each in splices} | {each[0] for each in wraps}:
        setattr(builtins, _ALIAS, sys.modules[__name__])
        with open(os.path.join(loader.tree, path), "rb") as file:
            source = file.read()
        own = [each for each in splices if each[0] == path]
        for _, offset, length, new in sorted(
            [*own, *_calls(path, source)], reverse=True
        ):
            source = source[:offset] + new.encode("latin-1") + source[offset + length :]
        modules = list(_modules_from(path, loader))
        sound = [loader.compile(filename, path) for filename, _ in modules]
        loader.faulty[path] = source  # for a module that the test imports later
        for (filename, namespace), old in zip(modules, sound):
            faulty = dict(_changed_code(old, loader.compile(filename, path)))
            for function in _functions_of(namespace):
                function.__code__ = faulty.get(function.__code__, function.__code__)


def _calls(path: str, source: bytes) -> Iterator[Splice]:
    """The amounts stay out of the source, so that it is compiled only once."""
    if not any(wrap[0] == path for wrap in _wraps):
        return
    calls = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]
    starts = [0, *itertools.accumulate(map(len, source.splitlines(keepends=True)))]
    for number, (own_path, callee, ordinal, _, _) in enumerate(_wraps):
        named = [call for call in calls if dotted_name(call.func) == callee]
        for call in named[ordinal : ordinal + 1] if own_path == path else ():
            end = starts[(call.end_lineno or 0) - 1] + (call.end_col_offset or 0)
            yield (
                path,
                starts[call.lineno - 1] + call.col_offset,
                0,
                f"{_ALIAS}.wrapped(",
            )
            yield path, end, 0, f", {number})"


def wrapped(value: Any, number: int) -> Any:
    _, _, _, operation, amount = _wraps[number]
    if operation == "plus":
        return _each_number(value, lambda each: each + amount)
    if operation == "times":
        return _each_number(value, lambda each: each * amount)
    return shortened(value)


def shortened(value: Any) -> Any:
    """Data without its last row. Anything else, such as a path, stays as it is."""
    if type(value) is tuple and value:
        return (shortened(value[0]), *value[1:])
    return value[:-1] if type(value) is list or _is_array(value) else value


def first(rounds: Iterable[Any]) -> Iterator[Any]:
    return itertools.islice(rounds, 1)


def _each_number(value: Any, change: Callable[[Any], Any]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_each_number(each, change) for each in value)
    is_number = isinstance(value, numbers.Number) or hasattr(type(value), "dtype")
    return change(value) if is_number and not isinstance(value, bool) else value


def _is_array(value: Any) -> bool:
    return hasattr(type(value), "__array__") and bool(getattr(value, "shape", ()))


def _modules_from(path: str, loader: Loader) -> Iterator[tuple[str, object]]:
    """The file name and the globals of each module that was made from `path`."""
    for module in list(sys.modules.values()):
        try:
            # Plain attribute access would make a lazy module load.
            namespace = object.__getattribute__(module, "__dict__")
        except AttributeError:
            continue
        filename = namespace.get("__file__")
        if isinstance(filename, str) and loader.relative(filename) == path:
            yield filename, namespace


def _changed_code(old: CodeType, new: CodeType) -> Iterator[tuple[CodeType, CodeType]]:
    """A fault moves no line, so a function is known by its name and its line."""
    counterparts = _inner_code(new)
    for key, inner in _inner_code(old).items():
        other = counterparts.get(key, inner)
        if other != inner and other.co_freevars == inner.co_freevars:
            yield inner, other
            yield from _changed_code(inner, other)


def _inner_code(code: CodeType) -> dict[tuple[str, int], CodeType]:
    inner = [each for each in code.co_consts if isinstance(each, CodeType)]
    return {(each.co_name, each.co_firstlineno): each for each in inner}


def _functions_of(namespace: object) -> list[FunctionType]:
    """Also those that only a decorator or a registry still holds."""
    gc.unfreeze()  # the collector does not list what a fork has frozen
    referrers = gc.get_referrers(namespace)
    gc.freeze()
    return [each for each in referrers if type(each) is FunctionType]
