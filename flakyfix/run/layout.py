"""Works out from a list of files which packages a repository provides."""

import sys
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

_PROJECT_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
_SOURCE_FOLDERS = ("src", "lib", "python", ".")
_NOT_PACKAGES = {"setup", "conftest", "noxfile", *sys.stdlib_module_names}


def packages(files: Collection[str], places: Iterable[str]) -> dict[str, str]:
    """Importable name -> file, for the projects that hold `places`. The innermost project wins."""
    folders = {
        folder
        for place in places
        for folder in (PurePosixPath(place), *PurePosixPath(place).parents)
    }
    projects = [
        f
        for f in folders
        if not f.parts or any(str(f / name) in files for name in _PROJECT_FILES)
    ]
    roots = [
        p / name
        for p in sorted(projects, key=lambda p: (-len(p.parts), p))
        for name in _SOURCE_FOLDERS
    ]
    roots = [
        root
        for root in roots
        if root.name not in _SOURCE_FOLDERS or str(root / "__init__.py") not in files
    ]
    by_root: dict[PurePosixPath, dict[str, str]] = {root: {} for root in roots}
    for file in sorted(files):
        if file.endswith(".py"):
            module = PurePosixPath(
                file.removesuffix("/__init__.py").removesuffix(".py")
            )
            if (
                module.parent in by_root
                and module.name.isidentifier()
                and module.name not in _NOT_PACKAGES
            ):
                by_root[module.parent][module.name] = file
    return {
        name: file for root in reversed(roots) for name, file in by_root[root].items()
    }


def is_test_support(path: str) -> bool:
    """A library's own assertion helpers, such as `pkg/testing.py`: instrumented like test code, and never faulted."""
    parts = path.removesuffix(".py").split("/")
    return path.endswith(".py") and any(
        part.strip("_") in ("test", "testing", "test_utils") for part in parts[1:]
    )
