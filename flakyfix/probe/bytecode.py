"""Keeps compiled code for all the worktrees of a call, and pairs its versions."""

from __future__ import annotations

import _imp
import gc
import hashlib
import marshal
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.machinery import SourceFileLoader
from io import FileIO
from types import CodeType
from typing import Any, cast

# The driver makes it beside its copy of the probe, and it lasts as long as the call.
FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "bytecode")


def cached(
    make: Callable[[], CodeType], source: bytes, filename: str, variant: object
) -> CodeType:
    """By content, so that a same-size edit can never run stale bytecode."""
    compiler = sys.version, sys.flags.optimize  # a test may launch another Python
    key = hashlib.sha256(ascii((compiler, variant)).encode() + source).hexdigest()
    path = os.path.join(FOLDER, key)
    # A file that is only half written fails here, and is made again.
    with suppress(OSError, EOFError, ValueError), FileIO(path) as file:
        code = cast(CodeType, marshal.loads(file.readall()))
        _imp._fix_co_filename(code, filename)  # type: ignore[attr-defined]
        return code
    with without_collector():  # a tree's many nodes would make it run again and again
        code = make()
    with suppress(OSError), FileIO(path, "w") as output:
        output.write(marshal.dumps(code))
    return code


def keep_what_python_does_not() -> None:
    """Installed code may have no `.pyc` files, and Python no leave to write them.

    That is common in containers, where each start would compile all its imports anew.
    """
    ordinary: Any = SourceFileLoader.source_to_code

    def source_to_code(
        loader: Any, data: Any, path: Any, *more: Any, **named: Any
    ) -> Any:
        make = partial(ordinary, loader, data, path, *more, **named)
        if not isinstance(data, bytes) or not isinstance(path, str):
            return make()  # a subclass has made a tree of it
        return cached(make, data, path, (more, named))

    SourceFileLoader.source_to_code = source_to_code  # type: ignore[method-assign,assignment]


@contextmanager
def without_collector() -> Iterator[None]:
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


def counterparts(old: CodeType, new: CodeType) -> Iterator[tuple[CodeType, CodeType]]:
    """The functions inside two versions of a module, in which no line has moved."""
    inside_new = _inner_code(new)
    for key, alike in _inner_code(old).items():
        others = inside_new.get(key, [])
        for inner, other in zip(alike, others) if len(alike) == len(others) else ():
            if other.co_freevars == inner.co_freevars:
                yield inner, other
                yield from counterparts(inner, other)


def _inner_code(code: CodeType) -> dict[tuple[str, int], list[CodeType]]:
    """By name and line. One line can hold several lambdas."""
    found: dict[tuple[str, int], list[CodeType]] = {}
    for each in code.co_consts:
        if isinstance(each, CodeType):
            found.setdefault((each.co_name, each.co_firstlineno), []).append(each)
    return found
