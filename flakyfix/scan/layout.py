"""Which files are test code, and which file an import names."""

import fnmatch
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from flakyfix.config.pytest_names import PytestNames
from flakyfix.config.settings import Settings
from flakyfix.core.knobs import Knob
from flakyfix.edits import data_file
from flakyfix.scan.facts import Unpassed

_TEST_MODULE = re.compile(r"(?:test_.*|.*_tests?|tests?)\.py")
_TEST_FOLDER = re.compile(
    r"(?:(?:unit|integration|functional|e2e)[-_]?)?tests?"
    r"|tests?[-_].*|.*[-_]tests|testsuite"
)
_FOREIGN_FOLDERS = frozenset({"site-packages", "node_modules", ".flakyfix"})
_DATA_FOLDERS = frozenset({"fixtures", "testdata"})
_TEST_DATA_NAME = re.compile(r"(?<![a-z])tests?(?![a-z])")
_TOOL_FILES = frozenset({"pyproject.toml", "pytest.toml", "ruff.toml", "package.json"})
# In `python_files`, these match the library as well.
_CATCH_ALL_PATTERNS = ("*", "*.py", "__init__.py")


def test_code(files: Sequence[str], settings: Settings) -> frozenset[str]:
    """Test modules, conftest.py, helpers in test folders, and `test-paths`.

    It is never the library under test.
    """
    python = [path for path in files if _is_own_python(path)]
    modules = {path for path in python if _is_test_module(path, settings)}
    # `pkg/test/` without a test module in it is library, as numpy.testing is.
    suites = {"tests", "test"}
    for path in modules:
        suites.update(filter(_is_named_like_suite, folders_above(path)))

    found = set(modules)
    for path in python:
        is_helper = is_conftest(path) or not suites.isdisjoint(folders_above(path))
        if is_helper or _is_declared(path, settings):
            found.add(path)
    return frozenset(found)


def is_test_data(path: str) -> bool:
    """Whether a JSON, TOML or YAML file is there for the tests, as its path shows."""
    *folders, name = parts = path.lower().split("/")
    if not path.endswith(data_file.SUFFIXES) or name in _TOOL_FILES:
        return False
    if any(part.startswith(".") or part in _FOREIGN_FOLDERS for part in parts):
        return False
    is_in_suite = any(map(_is_named_like_suite, folders_above(path)))
    is_in_data = not _DATA_FOLDERS.isdisjoint(folders)
    return is_in_suite or is_in_data or bool(_TEST_DATA_NAME.search(name))


def holds_tests(path: str, settings: Settings) -> bool:
    """Whether pytest may collect tests from this file of test code."""
    if _is_test_module(path, settings) or _is_declared(path, settings):
        return True
    return bool(settings.pytest_names.file_patterns(path))


def is_collected(path: str, names: PytestNames) -> bool:
    """Whether pytest collects the file without being told its name."""
    defaults = PytestNames(python_files=("test_*.py", "*_test.py"))
    patterns = defaults.file_patterns(path) or names.file_patterns(path)
    return bool(patterns) and not is_conftest(path)


def _is_own_python(path: str) -> bool:
    return path.endswith(".py") and _FOREIGN_FOLDERS.isdisjoint(path.split("/"))


def _is_named_like_suite(folder: str) -> bool:
    name = posixpath.basename(folder).lower()
    return folder == "testing" or bool(_TEST_FOLDER.fullmatch(name))


def _is_test_module(path: str, settings: Settings) -> bool:
    if _TEST_MODULE.fullmatch(posixpath.basename(path)):
        return True
    patterns = settings.pytest_names.file_patterns(path)
    return any(posixpath.basename(each) not in _CATCH_ALL_PATTERNS for each in patterns)


def _is_declared(path: str, settings: Settings) -> bool:
    """Whether the `test-paths` setting names the file, or a folder above it."""
    for typed in settings.test_paths:
        glob = typed.replace("\\", "/").removeprefix("./").rstrip("/")
        if fnmatch.fnmatchcase(path, glob) or fnmatch.fnmatchcase(path, f"{glob}/*"):
            return True
    return False


def is_conftest(path: str) -> bool:
    return posixpath.basename(path) == "conftest.py"


def folders_above(path: str) -> list[str]:
    """From the file's own folder up to the root, which is ""."""
    parts = path.split("/")
    return ["/".join(parts[:length]) for length in reversed(range(len(parts)))]


def conftests_above(path: str) -> list[str]:
    """Where a conftest.py would serve `path`, nearest first."""
    return [posixpath.join(folder, "conftest.py") for folder in folders_above(path)]


def is_within(path: str, selected: Iterable[str]) -> bool:
    """Whether `path` is one of the `selected` files, or in one of those folders."""
    return not {".", path, *folders_above(path)[:-1]}.isdisjoint(selected)


def concerns(knob: Knob | Unpassed, selected: Sequence[str]) -> bool:
    """Whether a knob lies in the `selected` paths, or reaches a test there."""
    paths = {knob.path, *(test.partition("::")[0] for test in knob.tests)}
    return any(is_within(path, selected) for path in paths)


def module_stem(path: str) -> str:
    """`a/b` for `a/b.py` and for `a/b/__init__.py`."""
    return path.removesuffix(".py").removesuffix("/__init__")


class Modules:
    """Finds modules by the end of their path, as sys.path is unknown before a run."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_stem = {module_stem(path): path for path in sorted(paths)}
        self._last_names = {posixpath.basename(stem) for stem in self._by_stem}
        self._by_ending: dict[str, list[str]] = defaultdict(list)
        for stem, path in self._by_stem.items():
            parts = stem.split("/")
            for start in range(len(parts)):
                self._by_ending[".".join(parts[start:])].append(path)

    def find(self, module: str, importer: str) -> list[str]:
        """The files that `module` may mean in the file `importer`."""
        dots, name = _split_dots(module)
        folders = folders_above(importer)
        if dots:  # one dot is the importer's folder, and each other goes one up
            folders = folders[len(dots) - 1 : len(dots)]
        for folder in folders:
            stem = posixpath.join(folder, name.replace(".", "/")).rstrip("/")
            if stem in self._by_stem:
                return [self._by_stem[stem]]
        return [] if dots else self._by_ending.get(name, [])

    def split(self, origin: str, importer: str) -> tuple[list[str], list[str]]:
        """The files of the longest module that starts `origin`, and the names after."""
        dots, name = _split_dots(origin)
        parts = name.split(".")
        if not dots and self._last_names.isdisjoint(parts):
            return [], []  # the quick answer for most imports
        for length in range(len(parts), -1, -1):
            module = dots + ".".join(parts[:length])
            if not module:
                break
            paths = self.find(module, importer)
            if paths:
                return paths, parts[length:]
        return [], []


def _split_dots(module: str) -> tuple[str, str]:
    """The leading dots of a relative import, and the rest."""
    name = module.lstrip(".")
    return module.removesuffix(name), name
