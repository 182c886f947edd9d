"""Released packages with stochastic tests, as git repositories under the ignored .bench/."""

import json
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

from projects import REPOSITORY, Project

BENCH = REPOSITORY / ".bench"


def load_tests() -> list[dict]:
    """Real tests, each with its package, its knobs and some literals that are not knobs."""
    return json.loads(
        Path(__file__).with_name("real_tests.json").read_text(encoding="utf-8")
    )["tests"]


def checkout(package: str, version: str, source: str = "sdist") -> Project:
    """The package's "sdist" or "wheel" with everything committed. It is downloaded once."""
    root = BENCH / f"{package}-{version}"
    if not root.exists():
        BENCH.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BENCH) as scratch:
            unpacked = _unpack(
                _download(package, version, source, Path(scratch)),
                Path(scratch, "unpacked"),
            )
            Project.create(unpacked).commit()
            unpacked.rename(
                root
            )  # last, so that an interrupted call leaves nothing to be reused
    return Project(root.resolve())


def _download(package: str, version: str, source: str, folder: Path) -> Path:
    form = "--no-binary" if source == "sdist" else "--only-binary"
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
    subprocess.run(
        [*pip, form, package, "--dest", folder, f"{package}=={version}"], check=True
    )
    (archive,) = folder.iterdir()
    return archive


def _unpack(archive: Path, folder: Path) -> Path:
    if archive.suffix == ".whl":
        with zipfile.ZipFile(archive) as wheel:
            wheel.extractall(folder)
        return folder
    with tarfile.open(archive) as sdist:
        sdist.extractall(folder, filter="data")
    (top,) = folder.iterdir()
    return top
