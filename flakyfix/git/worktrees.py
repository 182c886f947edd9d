"""Registering and removing our temporary worktrees. The caller copies the files in, byte for byte."""

import os
import shutil
from pathlib import Path

from flakyfix.git.checkout import Checkout, git

_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (
        ("NAME", "flakyfix"),
        ("EMAIL", "flakyfix@invalid"),
        ("DATE", "2000-01-01T00:00:00Z"),
    )
}


def add(checkout: Checkout, folder: Path) -> None:
    """No checkout: filters, autocrlf and sparse patterns would make files that differ from the user's."""
    commit = checkout.commit("HEAD")
    if commit is None:
        empty = (
            git(checkout.root, "hash-object", "-w", "-t", "tree", os.devnull)
            .decode()
            .strip()
        )
        commit = git(
            checkout.root,
            "commit-tree",
            "--no-gpg-sign",
            "-m",
            "empty",
            empty,
            env=_IDENTITY,
        ).decode()
    git(
        checkout.root,
        "worktree",
        "add",
        "--quiet",
        "--detach",
        "--no-checkout",
        str(folder),
        commit.strip(),
    )
    git(folder, "-c", "core.splitIndex=false", "read-tree", "HEAD")


def unregister(checkout: Checkout, prefix: str) -> None:
    """Forget the worktrees whose folder names start with `prefix`.

    `worktree prune` could drop the user's own, and `worktree remove` refuses one that a kill left half made.
    """
    common = checkout.root / os.fsdecode(
        git(checkout.root, "rev-parse", "--git-common-dir").removesuffix(b"\n")
    )
    for entry in (common / "worktrees").glob(f"{prefix}*"):
        shutil.rmtree(entry, ignore_errors=True)
