"""Registering and removing our temporary worktrees. The caller copies the files in."""

import os
import shutil
from pathlib import Path

from flakyfix.git.checkout import Checkout, git, one_line

# Fixed, so that every call makes the same empty commit and the user needs no identity.
_IDENTITY = {
    "GIT_AUTHOR_NAME": "flakyfix",
    "GIT_AUTHOR_EMAIL": "flakyfix@invalid",
    "GIT_AUTHOR_DATE": "2000-01-01T00:00:00Z",
    "GIT_COMMITTER_NAME": "flakyfix",
    "GIT_COMMITTER_EMAIL": "flakyfix@invalid",
    "GIT_COMMITTER_DATE": "2000-01-01T00:00:00Z",
}


def add(checkout: Checkout, folder: Path) -> None:
    """Register `folder` as a worktree at HEAD, with an index and no files.

    If git wrote the files, filters, autocrlf and sparse patterns would make them
    differ from the user's.
    """
    commit = checkout.commit("HEAD") or _empty_commit(checkout)
    options = ("--quiet", "--detach", "--no-checkout")
    git(checkout.root, "worktree", "add", *options, str(folder), commit)
    git(folder, "-c", "core.splitIndex=false", "read-tree", "HEAD")


def unregister(checkout: Checkout, prefix: str) -> None:
    """Forget the worktrees whose folder names start with `prefix`.

    `worktree prune` could drop the user's own, and `worktree remove` refuses one
    that a kill left half made.
    """
    common = one_line(git(checkout.root, "rev-parse", "--git-common-dir"))
    for entry in (checkout.root / common / "worktrees").glob(f"{prefix}*"):
        shutil.rmtree(entry, ignore_errors=True)


def _empty_commit(checkout: Checkout) -> str:
    """A worktree needs a commit, and a new repository has none."""
    tree = one_line(git(checkout.root, "hash-object", "-w", "-t", "tree", os.devnull))
    arguments = ("commit-tree", "--no-gpg-sign", "-m", "empty", tree)
    return one_line(git(checkout.root, *arguments, env=_IDENTITY))
