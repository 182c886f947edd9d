"""Reading the user's checkout. Nothing here changes its files, index or refs."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

from flakyfix.core.errors import UserError

STATE_FOLDER = ".flakyfix"


class GitFailed(UserError):
    def __init__(self, command: str, stderr: str) -> None:
        super().__init__("git-failed", f"git {command} failed: {stderr}")
        self.stderr = stderr


def git(
    folder: Path,
    *arguments: str,
    env: dict[str, str] | None = None,
    ok: tuple[int, ...] = (0,),
) -> bytes:
    """Run git in `folder`, without the user's hooks, and return its raw output."""
    try:
        from git.cmd import Git
    except ImportError:
        raise UserError(
            "no-git", "git was not found on PATH.", "Install git 2.32 or newer."
        ) from None
    status, output, errors = Git(folder).execute(
        [
            "git",
            "-c",
            f"core.hooksPath={os.devnull}",
            "-c",
            "core.fsmonitor=false",
            *arguments,
        ],
        with_extended_output=True,
        with_exceptions=False,
        as_process=False,
        stdout_as_string=False,
        strip_newline_in_stdout=False,
        env={"GIT_OPTIONAL_LOCKS": "0", "GIT_LITERAL_PATHSPECS": "1", **(env or {})},
    )
    if status not in ok:
        raise GitFailed(arguments[0], errors.strip())
    return output


def names(output: bytes) -> list[str]:
    """Split the output of a `-z` listing."""
    return [os.fsdecode(name) for name in output.split(b"\0") if name]


def changed_lines(before: bytes, after: bytes) -> set[int]:
    """Lines of `after` that are new or changed, or that stand just above a deletion. Line endings do not count."""
    lines: set[int] = set()
    for tag, _, _, start, end in SequenceMatcher(
        None, before.splitlines(), after.splitlines()
    ).get_opcodes():
        if tag != "equal":
            lines.update(range(start + 1, end + 1) or [max(start, 1)])
    return lines


@dataclass(frozen=True)
class Checkout:
    root: Path

    @classmethod
    def find(cls, folder: Path) -> "Checkout":
        # A commit hook inherits GIT_INDEX_FILE and its kin. With them, `worktree add` overwrites the user's index.
        if any(name.startswith("GIT_") for name in os.environ):
            for name in git(folder, "rev-parse", "--local-env-vars").decode().split():
                if not name.startswith("GIT_CONFIG"):
                    os.environ.pop(name, None)
        try:
            top = git(folder, "rev-parse", "--show-toplevel")
        except GitFailed as error:
            raise UserError(
                "not-a-repository",
                f"{folder} is not in a git checkout ({error.stderr}).",
                "Run flakyfix inside your project, or run `git init` there. No commit is needed.",
            ) from None
        return cls(Path(os.fsdecode(top.removesuffix(b"\n"))).resolve())

    def state_folder(self) -> Path:
        """`.flakyfix/`, which ignores itself. Made on first use."""
        folder = self.root / STATE_FOLDER
        folder.mkdir(exist_ok=True)
        ignore = folder / ".gitignore"
        if not ignore.is_file() or not ignore.stat().st_size:
            ignore.write_text("*\n")
        return folder

    def relative(self, path: str | Path) -> str:
        """A path as typed, as the repository spells it; "." for the root."""
        absolute = Path(str(path).replace("\\", "/")).resolve()
        if not absolute.is_relative_to(self.root):
            raise UserError(
                "outside-repository",
                f"{path} is outside the repository at {self.root}.",
            )
        return absolute.relative_to(self.root).as_posix()

    def files(self) -> list[str]:
        """Tracked and untracked files that exist and are not ignored. A submodule is one entry, its folder."""
        listed = names(
            git(
                self.root,
                "ls-files",
                "-z",
                "--cached",
                "--others",
                "--exclude-standard",
            )
        )
        return sorted(
            {
                name.rstrip("/")
                for name in listed
                if os.path.lexists(os.path.join(self.root, name))
            }
        )

    def untracked(self) -> list[str]:
        return names(git(self.root, "ls-files", "-z", "--others", "--exclude-standard"))

    def ignored(self) -> list[str]:
        """Ignored files, and ignored folders as one entry each."""
        listed = names(
            git(
                self.root,
                "ls-files",
                "-z",
                "--others",
                "--ignored",
                "--exclude-standard",
                "--directory",
            )
        )
        return [name.rstrip("/") for name in listed]

    def commit(self, ref: str) -> str | None:
        """The commit that `ref` names; None if there is none, as with HEAD before the first commit."""
        found = git(
            self.root,
            "rev-parse",
            "-q",
            "--verify",
            "--end-of-options",
            f"{ref}^{{commit}}",
            ok=(0, 1, 128),
        )
        return found.decode().strip() or None

    def fork_point(self, ref: str) -> str:
        """Where HEAD left `ref`, so that later work on `ref` does not count as our change."""
        commit = self.commit(ref)
        if commit is None:
            raise UserError(
                "unknown-ref",
                f"{ref!r} names no commit.",
                "In a shallow clone, fetch it first.",
            )
        return (
            git(self.root, "merge-base", commit, "HEAD", ok=(0, 1, 128))
            .decode()
            .strip()
            or commit
        )

    def content(self, commit: str, path: str) -> bytes | None:
        """A file as `commit` has it; None if it has no such file."""
        try:
            return git(self.root, "cat-file", "blob", f"{commit}:{path}")
        except GitFailed:
            return None

    def changed_since(self, commit: str | None, deleted: bool = False) -> list[str]:
        """Files that may differ from `commit`, untracked ones included. Compare contents to be sure."""
        if commit is None:
            return self.files()
        differing = names(
            git(
                self.root,
                "diff-index",
                "-z",
                "--name-only",
                "--no-renames",
                commit,
                "--",
            )
        )
        return sorted(
            name
            for name in {*differing, *self.untracked()}
            if deleted or (self.root / name).is_file()
        )

    def lines_changed_since(
        self, commit: str | None, paths: Iterable[str]
    ) -> dict[str, set[int]]:
        changed = {}
        for path in paths:
            before = self.content(commit, path) if commit else None
            if lines := changed_lines(before or b"", (self.root / path).read_bytes()):
                changed[path] = lines
        return changed
