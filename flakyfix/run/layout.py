"""Works out which importable names stand for the repository's own code."""

import configparser
import re
import sys
import tomllib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from flakyfix.run.interpreter import Interpreter, normalised
from flakyfix.run.snapshot import Snapshot

NOT_LIBRARY = frozenset({"setup", "conftest", "noxfile"})
_UNUSABLE = NOT_LIBRARY | sys.stdlib_module_names | {"__init__"}
_PROJECT_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
_SOURCE_FOLDERS = ("src", "lib", "python")
_SUPPORT_NAMES = ("test", "testing", "test_utils")
# `name="x"` in setup.py, `NAME = "x"` above it, or `Name: x` in PKG-INFO.
_DECLARED_NAME = re.compile(
    r"""\b(?:name|NAME|DISTNAME)\s*=\s*["']([\w.-]+)["']|^Name: (\S+)""", re.MULTILINE
)


def packages(
    checkout: Path, snapshot: Snapshot, places: Iterable[str], interpreter: Interpreter
) -> dict[str, str]:
    """By name, the files that imports are sent to, for the projects holding `places`.

    A name that the environment gives to other code is left out. Whether the project's
    module hides that code is then up to `sys.path`, as under plain pytest.
    """
    projects = _projects(snapshot, places)
    own_names = {
        normalised(name)
        for project in projects
        for name in _declared_names(snapshot.folder / project)
    }
    for name, distribution in interpreter.distributions.items():
        if distribution.source and Path(distribution.source) in (
            checkout / project for project in projects
        ):
            own_names.add(name)

    found = {}
    usual = _modules(snapshot.digests, projects)
    for name, file in usual.items():
        installed = interpreter.locate(name)
        if installed is None:
            is_ours = not _is_imported_through_its_folder(snapshot, file)
        elif snapshot.has_copy_of(installed, checkout):
            is_ours = True
        else:
            is_ours = _is_install_of_ours(
                snapshot, file, installed, own_names, interpreter.providers(name)
            )
        if is_ours:
            found[name] = file
    elsewhere = _provided_by(own_names, interpreter) - usual.keys()
    return found | _in_any_folder(checkout, snapshot, elsewhere, interpreter)


def is_test_support(path: str) -> bool:
    """Whether this is a library's assertion helper, such as `pkg/testing.py`.

    Such a file is instrumented like test code, and gets no injected faults.
    """
    if not path.endswith(".py"):
        return False
    _, *inner_parts = path.removesuffix(".py").split("/")
    return any(part.strip("_") in _SUPPORT_NAMES for part in inner_parts)


def _projects(snapshot: Snapshot, places: Iterable[str]) -> list[PurePosixPath]:
    """The root, and each project's folder above a place. The innermost comes first."""
    folders = {each for place in places for each in PurePosixPath(place, "_").parents}
    projects = {PurePosixPath(), *(f for f in folders if _is_project(snapshot, f))}
    return sorted(projects, key=lambda folder: (-len(folder.parts), folder))


def _is_project(snapshot: Snapshot, folder: PurePosixPath) -> bool:
    def has(*parts: str) -> bool:
        return str(folder.joinpath(*parts)) in snapshot.digests

    if not any(map(has, _PROJECT_FILES)):
        return False
    # A package may have a setup.py for its own extensions, as with numpy.distutils. A
    # project with a stray __init__.py differs in holding the package that it names.
    return not has("__init__.py") or any(
        has(source, name.replace("-", "_"), "__init__.py")
        for name in _declared_names(snapshot.folder / folder)
        for source in (".", *_SOURCE_FOLDERS)
    )


def _modules(
    files: Collection[str], projects: Sequence[PurePosixPath]
) -> dict[str, str]:
    """The top-level modules and packages of the projects. The innermost wins."""
    by_root: dict[str, dict[str, str]] = {}
    for project in projects:
        for folder in _SOURCE_FOLDERS:
            if str(project / folder / "__init__.py") not in files:  # else a package
                by_root[str(project / folder)] = {}
        by_root[str(project)] = {}
    for file in sorted(file for file in files if file.endswith(".py")):
        module = file.removesuffix("/__init__.py").removesuffix(".py")
        root, _, name = module.rpartition("/")
        in_root = by_root.get(root or ".")
        if in_root is not None and name.isidentifier() and name not in _UNUSABLE:
            in_root[name] = file
    modules: dict[str, str] = {}
    for in_root in reversed(by_root.values()):
        modules.update(in_root)
    return modules


def _provided_by(distributions: set[str], interpreter: Interpreter) -> set[str]:
    """The importable names that these distributions may have installed."""
    names = {name.replace("-", "_") for name in distributions}
    for name in distributions & interpreter.distributions.keys():
        names.update(interpreter.distributions[name].top_level)
    return names


def _in_any_folder(
    checkout: Path, snapshot: Snapshot, names: set[str], interpreter: Interpreter
) -> dict[str, str]:
    """The sources of these installed names, for a layout such as `py/name`."""
    found = {}
    for name in names - _UNUSABLE:
        installed = interpreter.locate(name)
        # The probe itself redirects an editable install, wherever its folder is.
        if installed and not snapshot.has_copy_of(installed, checkout):
            source = _source_of(snapshot, name, installed)
            if source:
                found[name] = source
    return found


def _source_of(snapshot: Snapshot, name: str, installed: Path) -> str | None:
    """The file, in a folder of any name, that `installed` was made from."""
    endings = (f"/{name}/__init__.py", f"/{name}.py")
    files = [file for file in snapshot.digests if file.endswith(endings)]
    for file in sorted(files, key=lambda file: (file.count("/"), file)):
        folder = PurePosixPath(file.removesuffix("/__init__.py")).parent
        is_top_level = f"{folder}/__init__.py" not in snapshot.digests
        if is_top_level and _resembles(snapshot, file, installed):
            return file
    return None


def _declared_names(project: Path) -> Iterator[str]:
    """The names under which a project may be installed."""
    unreadable = (OSError, ValueError, LookupError, TypeError, configparser.Error)
    for table in (("project",), ("tool", "poetry")):
        with suppress(*unreadable):
            section = tomllib.loads((project / "pyproject.toml").read_text("utf-8"))
            for key in table:
                section = section[key]
            yield str(section["name"])
    with suppress(*unreadable):
        parser = configparser.ConfigParser(interpolation=None)
        parser.read(project / "setup.cfg", "utf-8")
        yield parser["metadata"]["name"]
    for file in ("setup.py", "PKG-INFO"):
        with suppress(*unreadable):
            text = (project / file).read_text("utf-8")
            for in_code, in_metadata in _DECLARED_NAME.findall(text):
                yield in_code or in_metadata


def _is_imported_through_its_folder(snapshot: Snapshot, file: str) -> bool:
    """Whether the code says `src.name`, so that `src/` is not on the path."""
    module = PurePosixPath(file.removesuffix("/__init__.py"))
    folder = module.parent.name
    return folder in _SOURCE_FOLDERS and folder in snapshot.imported_names


def _is_install_of_ours(
    snapshot: Snapshot,
    file: str,
    installed: Path,
    own_names: set[str],
    providers: set[str],
) -> bool:
    """`providers` are the distributions that are known to have installed the name."""
    if providers and own_names:
        return not providers.isdisjoint(own_names)
    if normalised(installed.stem) in own_names:  # such as another clone, editable
        return True
    return _resembles(snapshot, file, installed)


def _resembles(snapshot: Snapshot, file: str, installed: Path) -> bool:
    """With no metadata to go by: the same first file, or mostly the same file names."""
    first = installed / "__init__.py" if installed.is_dir() else installed
    with suppress(OSError):
        content = snapshot.read(file)
        if content.strip() and content == first.read_bytes():
            return True
    if not file.endswith("/__init__.py"):
        return False
    folder = file.removesuffix("__init__.py")
    ours = [
        path.removeprefix(folder)
        for path in snapshot.digests
        if path.startswith(folder) and path.endswith(".py")
    ]
    shared = [path for path in ours if (installed / path).is_file()]
    # Any two packages share __init__.py.
    return len(shared) > 1 and len(shared) >= len(ours) / 2
