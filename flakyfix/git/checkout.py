"""Reading the user's checkout. Nothing here changes its files, index or refs."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

from flakyfix.core.errors import UserError

STATE_FOLDER = ".flakyfix"

# A query exits 1 for "there is none", and 128 for a name that git does not know.
QUERY_STATUSES = (0, 1, 128)
# The user's hooks and file-system monitor must not run for our calls.
QUIET_OPTIONS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false")
QUIET_ENVIRONMENT = {
    "GIT_OPTIONAL_LOCKS": "0",  # or a query may rewrite the user's index
    "GIT_LITERAL_PATHSPECS": "1",  # a file's name may hold * or [
}
# GitPython makes git speak English.
_NO_CHECKOUT = re.compile("not a git repository|must be run in a work tree")


class GitFailed(UserError):
    """A git command ended with a status that its caller did not expect."""

    def __init__(self, command: str, stderr: str) -> None:
        super().__init__("git-failed", f"git {command} failed: {stderr}")
        self.stderr = stderr


def git(
    folder: Path,
    *arguments: str,
    env: dict[str, str] | None = None,
    ok: tuple[int, ...] = (0,),
) -> bytes:
    """Run git in `folder`, without the user's hooks, and return its raw output.

    This is GitPython's command layer, which `Repo.git` also is. Its object layer
    cannot read version 4 of the index, a split index or SHA-256, and its defaults
    decode the output and strip a patch's last newline.
    """
    try:
        from git.cmd import Git  # it looks for the program when it is imported
    except ImportError:
        raise UserError(
            "no-git", "git was not found on PATH.", "Install git 2.32 or newer."
        ) from None
    status, output, errors = Git(folder).execute(
        ["git", *QUIET_OPTIONS, *arguments],
        with_extended_output=True,
        with_exceptions=False,
        as_process=False,
        stdout_as_string=False,
        strip_newline_in_stdout=False,
        env=QUIET_ENVIRONMENT | (env or {}),
        # This keeps Ctrl-C from git. On Windows, GitPython sees to that itself.
        start_new_session=True,
    )
    if status not in ok:
        raise GitFailed(arguments[0], errors.strip())
    return output


def names(output: bytes) -> list[str]:
    """Split the output of a `-z` listing."""
    return [os.fsdecode(name) for name in output.split(b"\0") if name]


def one_line(output: bytes) -> str:
    """An answer of one line, such as a commit id or a path."""
    return os.fsdecode(output.removesuffix(b"\n"))


def is_tracked(file: Path) -> bool:
    """Whether the repository that holds `file` tracks it, be it ours or another."""
    listed = git(file.parent, "ls-files", "-z", "--", file.name, ok=QUERY_STATUSES)
    return bool(listed)


def changed_lines(before: bytes, after: bytes) -> set[int]:
    """The lines of `after` that are new or changed, or just above a deletion.

    Line endings do not count.
    """
    matcher = SequenceMatcher(None, before.splitlines(), after.splitlines())
    lines: set[int] = set()
    for tag, _, _, start, end in matcher.get_opcodes():
        if tag == "delete":
            lines.add(max(start, 1))
        elif tag != "equal":
            lines.update(range(start + 1, end + 1))
    return lines


@dataclass(frozen=True)
class Checkout:
    """The user's working tree. Paths are relative to `root`, with `/`."""

    root: Path

    @classmethod
    def find(cls, folder: Path) -> "Checkout":
        """The checkout that holds `folder`."""
        _forget_hook_variables(folder)
        try:
            top = git(folder, "rev-parse", "--show-toplevel")
        except GitFailed as error:
            if "safe.directory" in error.stderr:
                raise UserError(
                    error.slug,
                    error.message,
                    "Another user owns the checkout, as in a container job. If you"
                    " trust it, run the command above before flakyfix.",
                ) from None
            if not _NO_CHECKOUT.search(error.stderr):
                raise
            raise UserError(
                "not-a-repository",
                f"{folder} is not in a git checkout ({error.stderr}).",
                "Run flakyfix inside your project, or run `git init` there."
                " No commit is needed.",
            ) from None
        return cls(Path(one_line(top)).resolve())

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
        """Tracked and untracked files that exist and are not ignored.

        A submodule is one entry, its folder.
        """
        listed = set(self._list("--cached", "--others"))
        # Plain strings, as the hook lists every file and pathlib is slower.
        root = str(self.root)
        present = [name for name in listed if os.path.lexists(f"{root}/{name}")]
        return sorted({name.rstrip("/") for name in present})

    def untracked(self) -> list[str]:
        """Untracked files that are not ignored."""
        return self._list("--others")

    def ignored(self) -> list[str]:
        """Ignored files, and ignored folders as one entry each."""
        listed = self._list("--others", "--ignored", "--directory")
        return [name.rstrip("/") for name in listed]

    def commit(self, ref: str) -> str | None:
        """The commit that `ref` names. HEAD names none before the first commit."""
        verify = ("rev-parse", "-q", "--verify", "--end-of-options")
        found = git(self.root, *verify, f"{ref}^{{commit}}", ok=QUERY_STATUSES)
        return one_line(found) or None

    def is_shallow(self) -> bool:
        answer = git(self.root, "rev-parse", "--is-shallow-repository")
        return one_line(answer) == "true"

    def merge_base(self, first: str, second: str) -> str | None:
        """The last commit that both hold; None if the history here does not tell."""
        found = git(self.root, "merge-base", first, second, ok=QUERY_STATUSES)
        base = one_line(found)
        if not base or self._may_hide_later_base(base, first, second):
            return None
        return base

    def known_commit(self, ref: str) -> str:
        commit = self.commit(ref)
        if commit is None:
            remedy = "In a shallow clone, fetch it first."
            raise UserError("unknown-ref", f"{ref!r} names no commit.", remedy)
        return commit

    def fork_point(self, ref: str) -> str:
        """Where HEAD left `ref`, so that later work on `ref` is not our change."""
        base = self.merge_base(self.known_commit(ref), "HEAD")
        if base is None:
            raise UserError(
                "unknown-ref",
                f"The history here does not show where this branch left {ref!r}.",
                "In a shallow clone, fetch more history: `git fetch --unshallow`.",
            )
        return base

    def content(self, commit: str, path: str) -> bytes | None:
        """A file as `commit` has it; None if it has no such file."""
        try:
            return git(self.root, "cat-file", "blob", f"{commit}:{path}")
        except GitFailed:
            return None

    def on_disk(self, path: str) -> bytes | None:
        file = self.root / path
        return file.read_bytes() if file.is_file() else None

    def changed_since(self, commit: str | None, deleted: bool = False) -> list[str]:
        """Files that may differ from `commit`, untracked ones included.

        The index is not refreshed, so compare contents to be sure.
        """
        if commit is None:
            return self.files()
        compare = ("diff-index", "-z", "--name-only", "--no-renames")
        differing = names(git(self.root, *compare, commit, "--"))
        paths = sorted({*differing, *self.untracked()})
        if deleted:
            return paths
        return [path for path in paths if (self.root / path).is_file()]

    def lines_changed_since(
        self, commit: str | None, paths: Iterable[str]
    ) -> dict[str, set[int]]:
        """The changed lines of each of `paths` that has any."""
        changed = {}
        for path in paths:
            before = self.content(commit, path) if commit else None
            lines = changed_lines(before or b"", (self.root / path).read_bytes())
            if lines:
                changed[path] = lines
        return changed

    def _list(self, *options: str) -> list[str]:
        return names(git(self.root, "ls-files", "-z", "--exclude-standard", *options))

    def _may_hide_later_base(self, base: str, first: str, second: str) -> bool:
        """Whether a shallow clone is cut between `base` and one of the two commits.

        After a merge from main, git may then find only the branch's first fork
        point, and all that the merge brought in would count as the branch's own.
        """
        if not self.is_shallow():
            return False
        if base in (self.commit(first), self.commit(second)):
            return False  # no commit that both hold can be later than one of them
        # A commit at which the clone is cut appears to have no parent.
        cuts = git(self.root, "rev-list", "--max-parents=0", first, second, f"^{base}")
        return bool(cuts)


def _forget_hook_variables(folder: Path) -> None:
    """A commit hook inherits GIT_INDEX_FILE and its kin.

    With them, `git worktree add` overwrites the user's staged changes.
    """
    if not any(name.startswith("GIT_") for name in os.environ):
        return
    for name in git(folder, "rev-parse", "--local-env-vars").decode().split():
        if not name.startswith("GIT_CONFIG"):
            os.environ.pop(name, None)
