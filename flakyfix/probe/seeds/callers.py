"""Reads from the stack who set a seed, asked for entropy or started a process."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from importlib.machinery import ModuleSpec
from types import FrameType
from typing import Callable

from ..introspection import (
    IMPORT_SYSTEM,
    PROBE_PACKAGE,
    belongs_to,
    is_installed,
    is_standard_library,
    outwards,
    path_inside,
)


class Source(Enum):
    PROJECT = auto()  # the project's code, directly or through a library
    PACKAGE_IMPORT = auto()  # an installed package, while it is being imported
    OTHER = auto()  # pytest, a plugin, or a thread or worker of a pool


@dataclass(frozen=True)
class Caller:
    """Where a call came from."""

    source: Source
    # As `path:line`: the innermost line of test code, or else the best there is.
    site: str
    # The frames between the call and the project's code, innermost first.
    between: tuple[FrameType, ...]
    # Whether the innermost frame of the project is test code.
    is_from_test_code: bool = False

    def passes_through(self, *packages: str) -> bool:
        return any(belongs_to(frame, *packages) for frame in self.between)

    def unfinished_imports(self) -> list[ModuleSpec]:
        """The installed modules that are being imported, innermost first."""
        specs = [
            frame.f_globals.get("__spec__")
            for frame in self.between
            if frame.f_code.co_name == "<module>"
        ]
        return [spec for spec in specs if spec and getattr(spec, "_initializing", 0)]


class ProjectFiles:
    """Tells the project's code from the rest."""

    def __init__(
        self, relative: Callable[[str], str | None], test_code: Collection[str]
    ) -> None:
        self.relative = relative
        self._test_code = test_code

    def caller(self) -> Caller:
        """Who made the call that the probe is handling."""
        between: list[FrameType] = []
        source = Source.OTHER
        frames = frames_outside()
        for frame in frames:
            if self.relative(frame.f_code.co_filename) is None:
                between.append(frame)
                if _is_import_machinery(frame):
                    source = Source.PACKAGE_IMPORT
            elif source is Source.PACKAGE_IMPORT:
                break
            else:
                site = self._test_line(frame, frames)
                is_test_code = self._is_test_code(frame)
                return Caller(Source.PROJECT, site, tuple(between), is_test_code)
        return Caller(source, _installed_line(between), tuple(between))

    def line(self, frame: FrameType) -> str:
        return f"{self.relative(frame.f_code.co_filename)}:{frame.f_lineno}"

    def _test_line(self, innermost: FrameType, outer: Iterator[FrameType]) -> str:
        if self._is_test_code(innermost):
            return self.line(innermost)
        for frame in outer:
            # A module's own seeds are the same whichever test imports it first.
            if _is_import_machinery(frame):
                break
            if self._is_test_code(frame):
                return self.line(frame)
        return self.line(innermost)

    def _is_test_code(self, frame: FrameType) -> bool:
        return self.relative(frame.f_code.co_filename) in self._test_code


def path_in_child(tree: str, filename: str) -> str | None:
    """The name of a file that is the project's, as a child process sees it.

    A test may write a script to a temporary folder, so all that is not installed
    counts. Such a folder has another name in each run, and is left out.
    """
    if filename.startswith("<") or is_installed(filename):
        return None
    inner = path_inside(os.path.abspath(filename), tree)
    return (inner or os.path.basename(filename)).replace(os.sep, "/")


def frames_outside(*packages: str) -> Iterator[FrameType]:
    """The present stack, without the frames of the probe and of `packages`."""
    stack = outwards(sys._getframe(1))
    return (each for each in stack if not belongs_to(each, PROBE_PACKAGE, *packages))


def _is_import_machinery(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(IMPORT_SYSTEM)


def _installed_line(between: list[FrameType]) -> str:
    for frame in between:
        if not is_standard_library(frame.f_code.co_filename):
            return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
    return "a thread or worker"
