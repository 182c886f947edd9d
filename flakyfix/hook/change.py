"""The change that `check` judges: the working tree against HEAD, or the range that pre-commit names."""

import os
from dataclasses import dataclass

from flakyfix.core.errors import UserError
from flakyfix.git.checkout import Checkout, git, names
from flakyfix.scan.source import MAX_BYTES


@dataclass(frozen=True)
class Change:
    checkout: Checkout
    base: str | None  # None before the first commit
    tip: str | None = None  # None for the working tree

    @classmethod
    def current(cls, checkout: Checkout) -> "Change":
        start, end = (
            os.environ.get("PRE_COMMIT_FROM_REF"),
            os.environ.get("PRE_COMMIT_TO_REF"),
        )
        if not start or not end:
            return cls(checkout, checkout.commit("HEAD"))
        base, tip = checkout.commit(start), checkout.commit(end)
        if base is None or tip is None:
            missing = start if base is None else end
            raise UserError(
                "unknown-ref",
                f"{missing!r} names no commit.",
                "In a shallow clone, fetch it first.",
            )
        fork = git(checkout.root, "merge-base", base, tip, ok=(0, 1)).decode().strip()
        return cls(checkout, fork or base, tip)

    def paths(self) -> list[str]:
        """Files that may differ, deleted and untracked ones too."""
        if self.base is None:
            return self.checkout.files()
        compare = (
            ["diff-tree", "-r", self.base, self.tip]
            if self.tip
            else ["diff-index", self.base]
        )
        listed = names(
            git(
                self.checkout.root,
                compare[0],
                "-z",
                "--name-only",
                "--no-renames",
                *compare[1:],
                "--",
            )
        )
        return listed if self.tip else listed + self.checkout.untracked()

    def before(self, path: str) -> bytes:
        return (self.base and self.checkout.content(self.base, path)) or b""

    def after(self, path: str) -> bytes:
        if self.tip:
            return self.checkout.content(self.tip, path) or b""
        file = self.checkout.root / path
        if file.is_symlink() or not file.is_file():
            return b""
        with file.open("rb") as opened:
            return opened.read(MAX_BYTES + 1)

    def merged(self, path: str) -> bytes:
        """The file on the branch that is being merged in, whose numbers are not this commit's doing."""
        return (not self.tip and self.checkout.content("MERGE_HEAD", path)) or b""
