"""Released packages with stochastic tests, as git repositories under .bench/."""

import json
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from projects import REPOSITORY, Project

BENCH = REPOSITORY / ".bench"

_PIP_OPTIONS = {"sdist": "--no-binary", "wheel": "--only-binary"}
# These have no test in real_tests.json.
_FURTHER_PACKAGES = [
    {
        "package": "stable-baselines3",
        "version": "2.9.2",
        "source": "sdist",
        "install": ["torch==2.13.0", "stable-baselines3==2.9.2", "pandas", "pytest"],
    }
]


def load_tests() -> list[dict[str, Any]]:
    """Real tests, each with its package, its knobs and some literals that are none."""
    text = Path(__file__).with_name("real_tests.json").read_text(encoding="utf-8")
    tests: list[dict[str, Any]] = json.loads(text)["tests"]
    return tests


def packages() -> dict[str, dict[str, Any]]:
    """By name, each package's "version", its "source" and what to "install" for it."""
    return {each["package"]: each for each in (*load_tests(), *_FURTHER_PACKAGES)}


def checkout(package: str, version: str, source: str = "sdist") -> Project:
    """The package's "sdist" or "wheel", committed. It is downloaded only once."""
    root = BENCH / f"{package}-{version}"
    if not root.exists():
        BENCH.mkdir(exist_ok=True)
        # Or pytest would take our settings for those of a project that has none.
        (BENCH / "pytest.ini").touch()
        with tempfile.TemporaryDirectory(dir=BENCH) as scratch:
            archive = _download(package, version, source, Path(scratch))
            unpacked = unpack(archive, Path(scratch, "unpacked"))
            Project.create(unpacked).commit()
            # Last, so that an interrupted call leaves nothing to be reused.
            unpacked.rename(root)
    return Project(root.resolve())


def unpack(archive: Path, folder: Path) -> Path:
    """Unpack a wheel or an sdist into `folder`, and return the project's root."""
    if archive.suffix == ".whl":
        with zipfile.ZipFile(archive) as wheel:
            wheel.extractall(folder)
        return folder
    with tarfile.open(archive) as sdist:
        if hasattr(tarfile, "data_filter"):  # added in Python 3.11.4
            sdist.extractall(folder, filter="data")
        else:
            sdist.extractall(folder, _plain_members(sdist, folder))
    (top,) = folder.iterdir()
    return top


def _download(package: str, version: str, source: str, folder: Path) -> Path:
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
    options = [_PIP_OPTIONS[source], package, "--dest", str(folder)]
    subprocess.run([*pip, *options, f"{package}=={version}"], check=True)
    (archive,) = folder.iterdir()
    return archive


def _plain_members(sdist: tarfile.TarFile, folder: Path) -> list[tarfile.TarInfo]:
    """The files and folders. Without links, each one's name says where it lands."""
    members = [member for member in sdist if member.isfile() or member.isdir()]
    for member in members:
        if not (folder / member.name).resolve().is_relative_to(folder.resolve()):
            raise ValueError(f"{member.name} would be unpacked outside {folder}")
        member.mode &= 0o755
        member.mode |= 0o600
    return members
