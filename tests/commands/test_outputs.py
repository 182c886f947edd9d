"""`-o` and `--html` replace and delete only untracked files that flakyfix wrote."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from projects import Project

from flakyfix.commands import outputs
from flakyfix.core.errors import UserError
from flakyfix.core.results import Report
from flakyfix.git.checkout import Checkout
from flakyfix.report import html, patch

OUR_PATCH = patch.header(Report())
FIRST_RELEASE_PAGE = (
    '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
    '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
    '<meta http-equiv="Content-Security-Policy" content="default-src \'none\';'
    " img-src data:; style-src 'unsafe-inline'\">\n"
    "<title>flakyfix tune: No test to tune</title>\n"
)
FIRST_RELEASE_PATCH = (
    "# flakyfix wrote this patch."
    " Apply it from the repository root with `git apply`.\n#\n"
)
TRACKED = {"kept.patch": OUR_PATCH, "tracked_empty.py": "", "deleted.html": "x"}
UNTRACKED = {
    "flakyfix.patch": "--- a/x\n+++ b/x\n",
    "plan.md": "# flakyfix wrote this, they say\n",
    "site.html": '<!doctype html>\n<html lang="en">\n<title>flakyfix</title>\n',
    "__init__.py": "",
}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory: pytest.TempPathFactory) -> Checkout:
    project = Project.create(tmp_path_factory.mktemp("outputs") / "project")
    project.commit({**TRACKED}).write({**UNTRACKED})
    root = project.root
    Project.create(root / "nested").commit({"kept.patch": OUR_PATCH})
    (root / "deleted.html").unlink()
    (root / "link-to-tracked").symlink_to("kept.patch")
    (root / "link-to-deleted").symlink_to("deleted.html")
    (root / "loop").symlink_to("loop")
    (root / "hard-link").hardlink_to(root / "plan.md")
    os.mkfifo(root / "pipe")
    return Checkout(root)


def contents(root: Path) -> dict[Path, bytes]:
    files = [*root.iterdir(), *(root / "nested").iterdir()]
    return {file: file.read_bytes() for file in files if file.is_file()}


@pytest.mark.parametrize(
    "name",
    [
        *TRACKED,
        *UNTRACKED,
        "nested/kept.patch",
        "link-to-tracked",
        "link-to-deleted",
        "loop",
        "hard-link",
        "pipe",
        "nested",
        "missing/new.patch",
        "plan.md/new.patch",
    ],
)
def test_a_file_of_the_users_is_left_alone(checkout: Checkout, name: str) -> None:
    before = contents(checkout.root)
    with pytest.raises(UserError, match="bad-output"):
        outputs.write_output(checkout, checkout.root / name, b"new")
    outputs.remove_stale(checkout, checkout.root / name)
    assert contents(checkout.root) == before


@pytest.mark.parametrize("name", [os.devnull, "/dev/stdout", "/dev/stderr"])
def test_devices_and_our_own_streams_are_refused(checkout: Checkout, name: str) -> None:
    with pytest.raises(UserError, match="bad-output"):
        outputs.require_writable(checkout, Path(name))


def test_our_own_files_are_replaced_and_removed(checkout: Checkout) -> None:
    file = checkout.root / "any name"
    for content in (
        OUR_PATCH,
        patch.draft_header(Report()),
        html.render(Report()),
        FIRST_RELEASE_PAGE,
        FIRST_RELEASE_PATCH,
        OUR_PATCH,
    ):
        outputs.write_output(checkout, file, content.encode())
        assert file.read_text(encoding="utf-8") == content
    outputs.remove_stale(checkout, file)
    assert not file.exists()


def test_links_to_our_files_stay_as_they_are(
    checkout: Checkout, tmp_path: Path
) -> None:
    link, target, twin = tmp_path / "link", tmp_path / "target", tmp_path / "twin"
    link.symlink_to(target)
    outputs.write_output(checkout, link, OUR_PATCH.encode())
    twin.hardlink_to(target)
    outputs.write_output(checkout, link, FIRST_RELEASE_PATCH.encode())
    assert (twin.read_text(), target.read_text()) == (OUR_PATCH, FIRST_RELEASE_PATCH)
    outputs.remove_stale(checkout, link)
    assert (link.is_symlink(), target.exists()) == (True, False)


def test_a_name_reserved_by_mktemp_is_filled_but_never_removed(
    checkout: Checkout, tmp_path: Path
) -> None:
    file = tmp_path / "tmp.x"
    file.touch(mode=0o600)
    outputs.remove_stale(checkout, file)
    outputs.write_output(checkout, file, b"new")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"new", 0o600)


def test_a_package_in_the_current_folder_hides_none_of_ours(tmp_path):
    for name in ("git", "libcst", "pydantic"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('hidden')")
    command = [sys.executable, "-m", "flakyfix", "scan"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "hidden" not in done.stderr
