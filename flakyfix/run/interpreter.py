"""Finds the project's interpreter and describes what is installed in it."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import TypeAdapter

from flakyfix.core.errors import UserError

_OLDEST_PYTHON = (3, 9)  # the probe is written for these two
_OLDEST_PYTEST = 7
_DESCRIBE_SECONDS = 120  # a large environment on a cold network disk takes a minute
_DESCRIBE_SCRIPT = Path(__file__).with_name("describe.py")
_NAME_ANOTHER = "Name the interpreter that runs your tests with --python."
MODULE_ENDINGS = (".py", ".so", ".pyd")
_INSTALLERS = ("pip", "setuptools", "wheel", "uv")


def normalised(name: str) -> str:
    """A distribution's name, spelled so that two spellings of it are equal."""
    return re.sub(r"[-_.]+", "-", name).lower()


def relevant_versions(versions: Mapping[str, str]) -> dict[str, str]:
    """What two machines have to agree on before their runs count together.

    Hosted runners differ in their installers and in the patch release of "python".
    """
    relevant = {name: versions[name] for name in versions if name not in _INSTALLERS}
    if "python" in relevant:
        relevant["python"] = ".".join(relevant["python"].split(".")[:2])
    return relevant


@dataclass(frozen=True)
class Distribution:
    """What an installed distribution's metadata says beyond its version."""

    files_digest: str  # differs once it is installed again with other contents
    top_level: list[str]  # the names that it makes importable
    source: str  # the local folder that it was installed from, if any
    editable: bool


@dataclass(frozen=True)
class Interpreter:
    """A Python that can run the project's tests."""

    executable: str
    version: str
    platform: str
    packages: dict[str, str]  # versions, by name
    distributions: dict[str, Distribution] = field(default_factory=dict)
    path: list[str] = field(default_factory=list)  # `sys.path`
    # Folders on the path, or behind an editable install, that no installer fills.
    linked: list[str] = field(default_factory=list)
    # By importable name, where the finders of editable installs send it.
    mapped: dict[str, str] = field(default_factory=dict)

    @classmethod
    def find(cls, wanted: str | None, folders: list[Path]) -> "Interpreter":
        """The one named, or else the first that is active, in `folders` or on PATH."""
        if wanted is None:
            found = next(_candidates(folders), None)
            problem = "No Python was found for the project's tests."
        else:
            wanted = os.path.expanduser(wanted)
            found = next(_inside(Path(wanted)), None) or shutil.which(wanted)
            problem = f"There is no Python at {wanted}."
        if found is None:
            remedy = "Name the project's interpreter with --python."
            raise UserError("no-python", problem, remedy)
        # Not resolved: a virtual environment's python links to one without packages.
        return cls.describe(os.path.abspath(found))

    @classmethod
    def describe(cls, executable: str) -> "Interpreter":
        """Ask the interpreter. Raises UserError if it cannot run the tests."""
        try:
            answer = {**json.loads(_ask(executable)), "executable": executable}
            interpreter = TypeAdapter(cls).validate_python(answer)
        except (OSError, subprocess.SubprocessError, ValueError, TypeError):
            problem = f"{executable} does not run as Python."
            raise UserError("no-python", problem, _NAME_ANOTHER) from None
        interpreter._require_recent_python()
        interpreter._require_recent_pytest()
        found = interpreter.distributions
        return replace(
            interpreter, distributions={normalised(name): found[name] for name in found}
        )

    def locate(self, name: str) -> Path | None:
        """The file or folder that `import name` leads to, away from the project."""
        if name in self.mapped:
            return Path(self.mapped[name])
        namespace = None
        for entry in map(Path, self.path):
            if os.path.isfile(entry / name / "__init__.py"):
                return entry / name
            for file in (entry / f"{name}.py", *entry.glob(f"{name}.*")):
                if file.suffix in MODULE_ENDINGS and os.path.isfile(file):
                    return file
            if namespace is None and os.path.isdir(entry / name):
                namespace = entry / name
        return namespace

    def providers(self, name: str) -> set[str]:
        """The distributions that say they installed an importable name."""
        return {
            provider
            for provider, distribution in self.distributions.items()
            if name in distribution.top_level
        }

    def _require_recent_python(self) -> None:
        major, minor = self.version.split(".")[:2]
        if (int(major), int(minor)) < _OLDEST_PYTHON:
            raise UserError(
                "no-python",
                f"{self.executable} is Python {self.version}; 3.9 or newer is needed.",
                _NAME_ANOTHER,
            )

    def _require_recent_pytest(self) -> None:
        version = self.packages.get("pytest")
        if version is None:
            state = "has no pytest"
        elif int(version.partition(".")[0]) < _OLDEST_PYTEST:
            state = f"has pytest {version}"
        else:
            return
        raise UserError(
            "no-pytest",
            f"{self.executable} {state}; pytest {_OLDEST_PYTEST} or newer is needed.",
            f"Run `{self.executable} -m pip install -U pytest`, "
            "or name another interpreter with --python.",
        )


def _ask(executable: str) -> bytes:
    done = subprocess.run(
        [executable, "-c", _DESCRIBE_SCRIPT.read_text("utf-8")],
        capture_output=True,
        stdin=subprocess.DEVNULL,
        timeout=_DESCRIBE_SECONDS,
        check=True,
    )
    # The last line only, as a sitecustomize may print too.
    return done.stdout.rstrip().rpartition(b"\n")[2]


def _inside(environment: Path) -> Iterator[str]:
    for name in ("bin/python", "Scripts/python.exe", "python.exe"):
        if os.path.isfile(environment / name):
            yield str(environment / name)


def _belongs_to_pre_commit(environment: Path) -> bool:
    """In a hook, the active environment is the hook's own, which has no pytest."""
    return environment.name.startswith("py_env-")


def _candidates(folders: list[Path]) -> Iterator[str]:
    active = os.environ.get("VIRTUAL_ENV")
    if active and not _belongs_to_pre_commit(Path(active)):
        yield from _inside(Path(active))
    for folder in folders:
        for name in (".venv", "venv", "env"):
            yield from _inside(folder / name)
    for entry in os.get_exec_path():
        if _belongs_to_pre_commit(Path(entry).parent):
            continue
        for name in ("python", "python3"):
            found = shutil.which(name, path=entry)
            if found:
                yield found
