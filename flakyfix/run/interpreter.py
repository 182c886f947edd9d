"""Finds the project's interpreter and describes what is installed in it."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from flakyfix.core.errors import UserError

_DESCRIBE = """
import sys
sys.path.pop(0)
import json, platform
packages = {}
if sys.version_info >= (3, 9):
    import email.parser, importlib.metadata
    for found in importlib.metadata.distributions():
        head = (found.read_text("METADATA") or found.read_text("PKG-INFO") or "")[:2000]
        fields = email.parser.HeaderParser().parsestr(head)
        packages.setdefault(str(fields["Name"]).lower().replace("_", "-"), str(fields["Version"]))
print("\\n" + json.dumps([platform.python_version(), platform.system() + " " + platform.machine(), packages]))
"""


@dataclass(frozen=True)
class Interpreter:
    executable: str
    version: str
    platform: str
    packages: dict[str, str]

    @classmethod
    def find(cls, wanted: str | None, folders: list[Path]) -> "Interpreter":
        if wanted is None:
            found = next(_candidates(folders), None)
        else:
            wanted = os.path.expanduser(wanted)
            found = (
                next(_inside(Path(wanted)), None)
                if os.path.isdir(wanted)
                else shutil.which(wanted)
            )
        if found is None:
            message = (
                f"There is no Python at {wanted}."
                if wanted
                else "No Python was found for the project's tests."
            )
            raise UserError(
                "no-python", message, "Name the project's interpreter with --python."
            )
        # Not resolved: a virtual environment's python is a link to one that lacks its packages.
        return cls.describe(os.path.abspath(found))

    @classmethod
    def describe(cls, executable: str) -> "Interpreter":
        other = "Name the interpreter that runs your tests with --python."
        try:
            done = subprocess.run(
                [executable, "-c", _DESCRIBE],
                capture_output=True,
                stdin=subprocess.DEVNULL,
                timeout=120,
                check=True,
            )
            found = cls(executable, *json.loads(done.stdout.splitlines()[-1]))
        except (OSError, subprocess.SubprocessError, ValueError, IndexError, TypeError):
            raise UserError(
                "no-python", f"{executable} does not run as Python.", other
            ) from None
        if tuple(map(int, found.version.split(".")[:2])) < (3, 9):
            raise UserError(
                "no-python",
                f"{executable} is Python {found.version}; 3.9 or newer is needed.",
                other,
            )
        pytest = found.packages.get("pytest")
        if pytest is None or int(pytest.partition(".")[0]) < 7:
            state = f"has pytest {pytest}" if pytest else "has no pytest"
            remedy = f"Run `{executable} -m pip install -U pytest`, or name another interpreter with --python."
            raise UserError(
                "no-pytest",
                f"{executable} {state}; pytest 7 or newer is needed.",
                remedy,
            )
        return found


def _inside(environment: Path) -> Iterator[str]:
    places = (
        environment / name
        for name in ("bin/python", "Scripts/python.exe", "python.exe")
    )
    return (str(place) for place in places if place.is_file())


def _belongs_to_pre_commit(environment: Path) -> bool:
    return environment.name.startswith("py_env-")


def _candidates(folders: list[Path]) -> Iterator[str]:
    active = os.environ.get("VIRTUAL_ENV")
    if active and not _belongs_to_pre_commit(Path(active)):
        yield from _inside(Path(active))
    for folder in folders:
        for name in (".venv", "venv", "env"):
            yield from _inside(folder / name)
    for entry in os.get_exec_path():
        if not _belongs_to_pre_commit(Path(entry).parent):
            yield from filter(
                None, (shutil.which(name, path=entry) for name in ("python", "python3"))
            )
