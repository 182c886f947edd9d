"""Whatever a run writes is undone, at the cost of what it wrote."""

import mmap
import os
import shutil
import sys
from pathlib import Path
from unittest import mock

import pytest
from projects import Project

from flakyfix.git.checkout import Checkout
from flakyfix.run.inotify import Watcher
from flakyfix.run.snapshot import Snapshot
from flakyfix.run.tree import Tree

FILES = {".gitignore": "data", "a.py": "x = 1", "data/deep/b.bin": "1234"}


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tree").resolve()
    project = Project.create(folder / "project").commit(FILES)
    return Snapshot.take(Checkout(project.root), folder / "snapshot", {})


@pytest.fixture(params=["watched", "walked"])
def tree(request, snapshot, tmp_path, monkeypatch):
    if request.param == "walked":
        monkeypatch.setattr(Watcher, "changed", lambda self: None)
    return Tree(snapshot, tmp_path / "tree", tmp_path / "t0")


def contents(*folders):
    found = {}
    for folder in folders:
        for path in (folder, *folder.rglob("*")):
            found[path] = path.lstat().st_mode, path.is_file() and path.read_bytes()
    return found


def overwrite_and_hide_it(tree):
    file = tree.folder / "data/deep/b.bin"
    status = file.stat()
    file.write_text("4321")
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


def write_through_a_map(tree):
    file = (tree.folder / "data/deep/b.bin").open("r+b")
    with file, mmap.mmap(file.fileno(), 0) as memory:
        memory[:] = b"4321"


def add_files(tree):
    Project(tree.folder).write({"data/deep/new/c": "", "d": ""})
    Project(tree.temporary).write({"p/e": ""})


def move_a_folder(tree):
    (tree.folder / "data").rename(tree.folder / "moved")


def remove_folders(tree):
    shutil.rmtree(tree.folder / "data")
    shutil.rmtree(tree.temporary)


def lock_a_folder(tree):
    (tree.folder / "data/new").touch()
    (tree.folder / "data").chmod(0)


@pytest.mark.parametrize(
    "run",
    [
        overwrite_and_hide_it,
        write_through_a_map,
        add_files,
        move_a_folder,
        remove_folders,
        lock_a_folder,
    ],
)
def test_a_run_leaves_nothing_for_the_next(tree, run):
    before = contents(tree.folder, tree.temporary)
    # Those that follow show that what was put back is watched again.
    for each in (run, run, add_files, write_through_a_map):
        wait_for_a_new_tick(tree.folder.parent / "clock")
        each(tree)
        tree.restore(frozenset())
        assert contents(tree.folder, tree.temporary) == before


def wait_for_a_new_tick(file):
    """A file's times move in ticks, which are shorter than any real run."""
    file.touch()
    start = file.stat().st_ctime_ns
    while file.stat().st_ctime_ns == start:
        file.touch()


def test_a_link_in_place_of_a_folder_is_not_followed(tree, tmp_path):
    other = Project(tmp_path / "other").write({"deep/b.bin": "mine", "deep/c": ""})
    before = contents(tree.folder, other.root)
    (tree.folder / "data/deep/c").touch()
    shutil.rmtree(tree.folder / "data")
    (tree.folder / "data").symlink_to(other.root)
    tree.restore(frozenset())
    assert contents(tree.folder, other.root) == before


def test_what_an_import_made_is_kept_until_it_is_released(tree):
    (tree.folder / "cache").touch()
    made = tree.changes()
    (tree.folder / "output").touch()
    tree.restore(made)
    assert (tree.folder / "cache").exists()
    assert not (tree.folder / "output").exists()
    tree.restore(frozenset())
    assert not (tree.folder / "cache").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
def test_untouched_files_are_not_looked_at(snapshot, tmp_path):
    tree = Tree(snapshot, tmp_path / "tree", tmp_path / "t0")
    (tree.folder / "output").touch()
    with mock.patch("os.lstat", wraps=os.lstat) as lstat:
        tree.restore(frozenset())
    looked_at = {Path(call.args[0]).name for call in lstat.call_args_list}
    assert "output" in looked_at
    assert looked_at.isdisjoint({"a.py", "data", "b.bin"})
