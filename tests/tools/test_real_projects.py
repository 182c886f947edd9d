"""Unpacking a package, with and without the filters that Python 3.11.4 added."""

import io
import tarfile
from pathlib import Path

import pytest
import real_projects


def sdist(folder: Path, name: str) -> Path:
    archive = folder / "package.tar.gz"
    member = tarfile.TarInfo(name)
    member.size = len(b"content")
    with tarfile.open(archive, "w:gz") as tar:
        tar.addfile(member, io.BytesIO(b"content"))
    return archive


def test_an_sdist_is_unpacked(tmp_path: Path) -> None:
    root = real_projects.unpack(sdist(tmp_path, "package-1/a.py"), tmp_path / "out")
    assert root == tmp_path / "out/package-1"
    assert (root / "a.py").read_bytes() == b"content"


def test_nothing_lands_outside_the_folder(tmp_path: Path) -> None:
    with pytest.raises((ValueError, tarfile.TarError), match="outside"):
        real_projects.unpack(sdist(tmp_path, "../a.py"), tmp_path / "out")
    assert not (tmp_path / "a.py").exists()
