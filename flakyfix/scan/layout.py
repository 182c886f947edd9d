"""Which files are test code, and which file an import names."""

import fnmatch
import posixpath
import re
from collections.abc import Iterable, Sequence

from flakyfix.config.settings import Settings

_TEST_MODULE = re.compile(r"(?:test_.*|.*_tests?|tests?)\.py")
_TEST_FOLDER = re.compile(
    r"(?:(?:unit|integration|functional|e2e)[-_]?)?tests?|tests?[-_].*|.*[-_]tests|testsuite"
)
_FOREIGN = frozenset({"site-packages", "node_modules", ".flakyfix"})


def test_code(files: Sequence[str], settings: Settings) -> frozenset[str]:
    """Test modules, conftest.py, helpers in test folders and `test-paths`; never the library under test."""
    python = [
        path
        for path in files
        if path.endswith(".py") and _FOREIGN.isdisjoint(path.split("/"))
    ]
    modules = {path for path in python if _is_test_module(path, settings)}
    # `pkg/test/` or `pkg/testing/` without a test module in it is a part of the library, as numpy.testing is.
    suites = {
        folder
        for path in modules
        for folder in folders_above(path)
        if _TEST_FOLDER.fullmatch(posixpath.basename(folder).lower())
        or folder == "testing"
    }
    suites |= {"tests", "test"}
    return frozenset(
        path
        for path in python
        if path in modules
        or posixpath.basename(path) == "conftest.py"
        or not suites.isdisjoint(folders_above(path))
        or _is_declared(path, settings)
    )


def holds_tests(path: str, settings: Settings) -> bool:
    """Whether pytest may collect tests from this file of test code."""
    named = _is_test_module(path, settings) or _is_declared(path, settings)
    return named or bool(settings.pytest_names.file_patterns(path))


def _is_declared(path: str, settings: Settings) -> bool:
    globs = [
        glob.replace("\\", "/").removeprefix("./").rstrip("/")
        for glob in settings.test_paths
    ]
    return any(
        fnmatch.fnmatchcase(path, glob) or fnmatch.fnmatchcase(path, f"{glob}/*")
        for glob in globs
    )


def _is_test_module(path: str, settings: Settings) -> bool:
    """`python_files = *.py` does not turn the library into test code."""
    patterns = settings.pytest_names.file_patterns(path)
    telling = (
        pattern
        for pattern in patterns
        if posixpath.basename(pattern) not in ("*", "*.py", "__init__.py")
    )
    return bool(_TEST_MODULE.fullmatch(posixpath.basename(path))) or any(telling)


def folders_above(path: str) -> list[str]:
    """From the file's own folder up to the root, which is ""."""
    parts = path.split("/")
    return ["/".join(parts[:length]) for length in range(len(parts) - 1, -1, -1)]


def is_within(path: str, selected: Iterable[str]) -> bool:
    return any(
        place in (".", path) or path.startswith(f"{place}/") for place in selected
    )


def module_stem(path: str) -> str:
    """`a/b` for `a/b.py` and for `a/b/__init__.py`."""
    return path.removesuffix(".py").removesuffix("/__init__")


class Modules:
    """Finds modules by the end of their path, since what is on sys.path is only known at run time."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_stem = {module_stem(path): path for path in sorted(paths)}
        self._stems = {posixpath.basename(stem) for stem in self._by_stem}
        self._by_ending: dict[str, list[str]] = {}
        for stem, path in self._by_stem.items():
            parts = stem.split("/")
            for start in range(len(parts)):
                self._by_ending.setdefault(".".join(parts[start:]), []).append(path)

    def find(self, module: str, importer: str) -> list[str]:
        name = module.lstrip(".")
        above = folders_above(importer)
        if dots := len(module) - len(name):
            above = above[dots - 1 : dots]
        for folder in above:
            if path := self._by_stem.get(
                posixpath.join(folder, name.replace(".", "/")).rstrip("/")
            ):
                return [path]
        return [] if dots else self._by_ending.get(name, [])

    def split(self, origin: str, importer: str) -> tuple[list[str], list[str]]:
        """The files of the longest module that starts the dotted `origin`, and the names after it."""
        dots = origin[: len(origin) - len(origin.lstrip("."))]
        parts = origin.lstrip(".").split(".")
        if not dots and self._stems.isdisjoint(parts):
            return [], []
        for length in range(len(parts), -1 if dots else 0, -1):
            if paths := self.find(dots + ".".join(parts[:length]), importer):
                return paths, parts[length:]
        return [], []
