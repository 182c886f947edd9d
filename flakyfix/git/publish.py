"""What the bot asks of git. The checkout's files, index and branches stay untouched."""

import base64
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from flakyfix.git.checkout import QUERY_STATUSES, git, names, one_line
from flakyfix.git.line_endings import apply_fitted

_NAME = "flakyfix"
_EMAIL = "flakyfix@users.noreply.invalid"
_IDENTITY = {
    "GIT_AUTHOR_NAME": _NAME,
    "GIT_AUTHOR_EMAIL": _EMAIL,
    "GIT_COMMITTER_NAME": _NAME,
    "GIT_COMMITTER_EMAIL": _EMAIL,
}
_NO_PROMPT = {"GIT_TERMINAL_PROMPT": "0"}
_FETCH = ("fetch", "-q", "--no-tags", "--no-recurse-submodules")
_URL_WITH_USER = re.compile(r"https?://[^/]*@")
_PLAIN_FILE_MODES = ("100644", "100755")


def parents(root: Path, commit: str) -> list[str]:
    """From the object itself, since a shallow clone hides them from `rev-parse`."""
    return _header_values(root, commit, "parent")


def fetch_parents(root: Path, commit: str) -> None:
    """Deepen a shallow clone by one commit, if `origin` gives it without a token."""
    arguments = (*_FETCH, "--no-write-fetch-head", "--depth=2", "origin", commit)
    git(root, *arguments, env=_NO_PROMPT, ok=QUERY_STATUSES)


def holds_credentials(root: Path) -> bool:
    """actions/checkout leaves its token in the local settings or an included file."""
    for setting in names(git(root, "config", "--local", "--includes", "-z", "--list")):
        key, _, value = setting.partition("\n")
        if key.endswith(".extraheader") and value.lower().startswith("authorization:"):
            return True
        if key.endswith("url") and _URL_WITH_USER.match(value):
            return True
    return False


def as_stored(root: Path, commit: str, patch: bytes) -> bytes:
    """`patch` with the line endings that `commit` has.

    `git apply` takes that form in any checkout, whatever its `core.autocrlf`.
    """
    with _index_at(root, commit) as index:
        return apply_fitted(patch, index.apply)


def commit_patch(root: Path, parent: str, patch: bytes, message: str) -> str:
    """A new commit on `parent`, to which no branch points."""
    with _index_at(root, parent) as index:
        apply_fitted(patch, index.apply)
        tree = one_line(index.git("write-tree"))
    arguments = ("commit-tree", "--no-gpg-sign", "-p", parent, "-m", message, tree)
    return one_line(git(root, *arguments, env=_IDENTITY))


def changed_files(root: Path, before: str, after: str) -> dict[str, bool]:
    """Each path that differs, and whether only the content of a plain file does."""
    fields = names(git(root, "diff-tree", "-r", "-z", "--no-renames", before, after))
    changed = {}
    for record, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, *_ = record.removeprefix(":").split()
        changed[path] = old_mode == new_mode and old_mode in _PLAIN_FILE_MODES
    return changed


def differ(root: Path, first: str, second: str, folder: str) -> bool:
    """Whether two commits differ in anything under `folder`."""
    return bool(git(root, "diff-tree", "-r", first, second, "--", folder))


def made_by_bot(root: Path, commit: str) -> bool:
    """Whether the bot is the commit's committer."""
    committers = _header_values(root, commit, "committer")
    return any(each.startswith(f"{_NAME} <{_EMAIL}> ") for each in committers)


def same_change(root: Path, first: str, second: str) -> bool:
    """Whether two commits have the same tree and parents."""
    return all(
        _header_values(root, first, key) == _header_values(root, second, key)
        for key in ("tree", "parent")
    )


@dataclass(frozen=True)
class Origin:
    """The checkout's `origin`.

    The token goes only to `server`, and into no command line or file.
    """

    root: Path
    server: str
    token: str

    def tip(self, branch: str) -> str | None:
        """Fetch a branch's last commit; None if there is no such branch."""
        ref = f"refs/heads/{branch}"
        # `ls-remote` also lists the refs that merely end in this name.
        for line in self._git("ls-remote", "origin", ref).decode().splitlines():
            commit, name = line.split("\t")
            if name == ref:
                self._git(*_FETCH, "origin", ref)
                return commit
        return None

    def push(self, commit: str, branch: str, replacing: str | None) -> None:
        """Move `branch` to `commit`, unless someone has moved it from `replacing`."""
        ref = f"refs/heads/{branch}"
        lease = f"--force-with-lease={ref}:{replacing or ''}"
        self._git("push", "-q", lease, "origin", f"{commit}:{ref}")

    def _git(self, *arguments: str) -> bytes:
        basic = base64.b64encode(f"x-access-token:{self.token}".encode()).decode()
        # The empty value drops a header that the checkout kept. GitHub refuses two.
        headers = ("", f"Authorization: Basic {basic}")
        first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        env = _NO_PROMPT | {"GIT_CONFIG_COUNT": str(first + len(headers))}
        for number, header in enumerate(headers, first):
            env[f"GIT_CONFIG_KEY_{number}"] = f"http.{self.server}/.extraheader"
            env[f"GIT_CONFIG_VALUE_{number}"] = header
        return git(self.root, *arguments, env=env)


@dataclass(frozen=True)
class _TemporaryIndex:
    """An index of our own, in `folder`, for the repository at `root`."""

    root: Path
    folder: Path

    def git(self, *arguments: str) -> bytes:
        env = {"GIT_INDEX_FILE": str(self.folder / "index")}
        return git(self.root, *arguments, env=env)

    def apply(self, patch: bytes) -> None:
        file = self.folder / "patch"
        file.write_bytes(patch)
        # With `apply.ignoreWhitespace`, CRLF lines would be added to an LF file.
        options = ("--cached", "--whitespace=nowarn", "--no-ignore-whitespace")
        self.git("apply", *options, str(file))


@contextmanager
def _index_at(root: Path, commit: str) -> Iterator[_TemporaryIndex]:
    with tempfile.TemporaryDirectory() as folder:
        index = _TemporaryIndex(root, Path(folder))
        index.git("read-tree", commit)
        yield index


def _header_values(root: Path, commit: str, key: str) -> list[str]:
    header, _, _ = git(root, "cat-file", "commit", commit).partition(b"\n\n")
    lines = header.decode(errors="replace").split("\n")
    prefix = f"{key} "
    return [line.removeprefix(prefix) for line in lines if line.startswith(prefix)]
