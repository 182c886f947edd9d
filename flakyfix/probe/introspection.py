"""Looks at frames, objects and paths, and runs none of the project's code.

Every child process of a test imports this, so it imports nothing that is slow.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from types import FrameType, MappingProxyType
from typing import Any

PROBE_PACKAGE = __name__.rpartition(".")[0]
IMPORT_SYSTEM = "<frozen importlib"  # how the file names of its frames start
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    """The frame and its callers. `traceback.walk_stack` would work out their lines."""
    while frame is not None:
        yield frame
        frame = frame.f_back


def is_import(frame: FrameType) -> bool:
    """A frame of the import system, or of a module's `__getattr__`, which loads one."""
    code = frame.f_code
    is_lazy = code.co_name == "__getattr__" and code.co_argcount == 1
    return is_lazy or code.co_filename.startswith(IMPORT_SYSTEM)


def belongs_to(frame: FrameType, *packages: str) -> bool:
    """Whether the frame's module is one of `packages`, or is inside one."""
    module = f"{frame.f_globals.get('__name__')}."
    return any(module.startswith(f"{package}.") for package in packages)


def is_standard_library(filename: str) -> bool:
    is_python = filename.startswith(("<frozen ", _STANDARD_LIBRARY))
    return is_python and "-packages" not in filename


def is_installed(filename: str) -> bool:
    return "-packages" in filename or is_standard_library(filename)


def path_inside(path: str, folder: str) -> str | None:
    """`path` relative to `folder`, or None if it does not lie below it."""
    prefix = folder + os.sep
    if os.path.normcase(path).startswith(os.path.normcase(prefix)):
        return path[len(prefix) :]
    return None


def own_attributes(owner: object) -> Mapping[str, Any]:
    """`vars` would make a lazy module load, or call a proxy's `__getattribute__`."""
    try:
        found = object.__getattribute__(owner, "__dict__")
    except (AttributeError, TypeError):
        return {}
    return found if type(found) in (dict, MappingProxyType) else {}
