"""Reads from the stack who set a seed, asked for entropy or started a process."""

from __future__ import annotations

import os
import sys
import sysconfig
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from importlib.machinery import ModuleSpec
from types import FrameType
from typing import Callable

_PROBE_PACKAGE = __name__.rsplit(".", 2)[0]
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


class Source(Enum):
    PROJECT = auto()  # the project's code, directly or through a library
    PACKAGE_IMPORT = auto()  # an installed package, while it is being imported
    OTHER = auto()  # pytest, a plugin, or a thread or worker of a pool


@dataclass(frozen=True)
class Origin:
    """Where a call came from."""

    source: Source
    # As `path:line`: the innermost line of test code, or else the best there is.
    site: str
    # The frames between the call and the project's code, innermost first.
    callers: tuple[FrameType, ...]
    # Whether the innermost frame of the project is test code.
    is_from_test_code: bool = False

    def passes_through(self, *packages: str) -> bool:
        return any(belongs_to(frame, *packages) for frame in self.callers)

    def unfinished_imports(self) -> list[ModuleSpec]:
        """The installed modules that are being imported, innermost first."""
        specs = [
            frame.f_globals.get("__spec__")
            for frame in self.callers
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

    def origin(self) -> Origin:
        """The origin of the call that the probe is handling."""
        callers: list[FrameType] = []
        source = Source.OTHER
        frames = _frames_outside_probe()
        for frame in frames:
            if self.relative(frame.f_code.co_filename) is None:
                callers.append(frame)
                if _is_import_machinery(frame):
                    source = Source.PACKAGE_IMPORT
            elif source is Source.PACKAGE_IMPORT:
                break
            else:
                site = self._test_line(frame, frames)
                is_test_code = self._is_test_code(frame)
                return Origin(Source.PROJECT, site, tuple(callers), is_test_code)
        return Origin(source, _installed_line(callers), tuple(callers))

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
    if filename.startswith(("<", _STANDARD_LIBRARY)) or "-packages" in filename:
        return None
    path = os.path.abspath(filename)
    if path.startswith(tree + os.sep):
        return os.path.relpath(path, tree).replace(os.sep, "/")
    return os.path.basename(path)


def belongs_to(frame: FrameType, *packages: str) -> bool:
    """Whether the frame's module is one of `packages`, or is inside one."""
    module = f"{frame.f_globals.get('__name__')}."
    return any(module.startswith(f"{package}.") for package in packages)


def is_probe(frame: FrameType) -> bool:
    return belongs_to(frame, _PROBE_PACKAGE)


def is_standard_library(frame: FrameType) -> bool:
    filename = frame.f_code.co_filename
    if "-packages" in filename:
        return False
    return filename.startswith(("<frozen ", _STANDARD_LIBRARY))


def _frames_outside_probe() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if not is_probe(frame):
            yield frame
        frame = frame.f_back


def _is_import_machinery(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith("<frozen importlib")


def _installed_line(callers: list[FrameType]) -> str:
    for frame in callers:
        if not is_standard_library(frame):
            return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
    return "a thread or worker"
