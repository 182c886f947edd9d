"""The change that `check` looks at: the working tree, or the range of pre-commit."""

import os
from dataclasses import dataclass

from flakyfix.core.source import MAX_BYTES
from flakyfix.git.branch import being_merged, range_bases
from flakyfix.git.checkout import Checkout, git, names


@dataclass(frozen=True)
class Changeset:
    """What `tip` has and none of `bases` has."""

    checkout: Checkout
    # Several after a merge. The only one is None before the first commit.
    bases: tuple[str | None, ...]
    tip: str | None = None  # None for the working tree

    @classmethod
    def current(cls, checkout: Checkout) -> "Changeset":
        """Raises HistoryMissing if a shallow clone does not show what is new."""
        start = os.environ.get("PRE_COMMIT_FROM_REF")
        end = os.environ.get("PRE_COMMIT_TO_REF")
        if not start or not end:
            return cls(checkout, (checkout.commit("HEAD"), *being_merged(checkout)))
        first, tip = map(checkout.known_commit, (start, end))
        is_push = "PRE_COMMIT_REMOTE_NAME" in os.environ
        bases = range_bases(checkout, first, tip, is_push=is_push)
        return cls(checkout, tuple(bases), tip)

    def paths(self, base: str | None) -> list[str]:
        """The files that may differ from `base`, deleted and untracked ones too."""
        if base is None or self.tip is None:
            return self.checkout.changed_since(base, deleted=True)
        compare = ("diff-tree", "-r", "-z", "--name-only", "--no-renames")
        return names(git(self.checkout.root, *compare, base, self.tip, "--"))

    def before(self, base: str | None, path: str) -> bytes:
        """Empty for a file that `base` lacks."""
        if base is None:
            return b""
        return self.checkout.content(base, path) or b""

    def after(self, path: str) -> bytes:
        """Empty for a file that is gone."""
        if self.tip is not None:
            return self.checkout.content(self.tip, path) or b""
        file = self.checkout.root / path
        if file.is_symlink() or not file.is_file():
            return b""
        with file.open("rb") as opened:
            return opened.read(MAX_BYTES + 1)  # enough to see that it is too large
