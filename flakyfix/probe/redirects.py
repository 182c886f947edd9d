"""Sends imports of the project's code to the worktree, wherever they would have led."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location

from .introspection import path_inside


class Redirects:
    """`packages` gives the repository path of each name that the project provides."""

    def __init__(self, checkout: str, tree: str, packages: dict[str, str]) -> None:
        self._checkout = checkout
        self._tree = tree
        self._packages = packages

    def in_worktree(self, path: str) -> str | None:
        """The worktree's counterpart of a path in the checkout, if it has one."""
        if self._is_in_tree(path):
            return None
        path = os.path.realpath(path)
        if path == self._checkout:
            return self._tree
        inner = path_inside(path, self._checkout)
        if inner is None:
            return None
        counterpart = os.path.join(self._tree, inner)
        return counterpart if os.path.exists(counterpart) else None

    def apply(self, name: str, spec: ModuleSpec | None) -> ModuleSpec | None:
        """The spec to use, given the one that the other finders found."""
        file = self._file_to_load(name, spec)
        if file:
            spec = spec_from_file_location(name, file)
        if spec is None:
            return self._beside_checkout(name)
        if spec.submodule_search_locations is not None:
            spec.submodule_search_locations = self._with_installed(name, spec)
        return spec

    def _is_in_tree(self, path: str) -> bool:
        return path_inside(os.path.abspath(path), self._tree) is not None

    def _file_to_load(self, name: str, spec: ModuleSpec | None) -> str | None:
        if spec and spec.has_location and spec.origin:
            if self._is_in_tree(spec.origin):
                return None
            counterpart = self.in_worktree(spec.origin)
            if counterpart and counterpart.endswith(".py"):
                return counterpart
        if name in self._packages:
            return os.path.join(self._tree, *self._packages[name].split("/"))
        return None

    def _with_installed(self, name: str, spec: ModuleSpec) -> list[str] | None:
        """Add the folders of the project's installed copy to a package's own.

        That copy may hold compiled and generated modules that the checkout lacks.
        """
        own = spec.submodule_search_locations
        if name.partition(".")[0] not in self._packages or not spec.has_location:
            return own
        parent, _, child = name.rpartition(".")
        if parent:
            entries = list(getattr(sys.modules.get(parent), "__path__", []))[1:]
        else:
            entries = [entry for entry in sys.path if str(entry).endswith("-packages")]
        installed = [os.path.join(entry, child) for entry in entries]
        return [*(own or []), *filter(os.path.isdir, installed)]

    def _beside_checkout(self, name: str) -> ModuleSpec | None:
        """Follow a path entry such as `../library`, which misses from the worktree."""
        if "." in name:
            return None
        temporary_root = os.path.dirname(os.path.dirname(self._tree))
        meant = []
        for entry in sys.path:
            absolute = os.path.abspath(entry)
            if path_inside(absolute, temporary_root) and not os.path.exists(absolute):
                relative = os.path.relpath(absolute, self._tree)
                if relative.startswith(os.pardir + os.sep):
                    beside = os.path.join(self._checkout, relative)
                    meant.append(os.path.normpath(beside))
        return PathFinder.find_spec(name, meant)
