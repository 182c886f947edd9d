"""What the bot asks of git. It makes commits without touching the checkout's files, index or branches."""

import base64
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from flakyfix.git.checkout import git, names

_NAME, _EMAIL = "flakyfix", "flakyfix@users.noreply.invalid"


def parents(root: Path, commit: str) -> list[str]:
    """From the object itself, since a shallow clone hides them from `rev-parse`."""
    return [
        line.removeprefix("parent ")
        for line in _headers(root, commit)
        if line.startswith("parent ")
    ]


def have_common_history(root: Path, first: str, second: str) -> bool:
    return bool(git(root, "merge-base", first, second, ok=(0, 1, 128)))


def holds_credentials(root: Path) -> bool:
    """actions/checkout leaves its token in the local configuration, or in a file that this includes."""
    listing = git(root, "config", "--local", "--includes", "-z", "--list")
    for setting in names(listing):
        key, _, value = setting.partition("\n")
        if key.endswith(".extraheader") and value.lower().startswith("authorization:"):
            return True
        if (
            key.endswith("url")
            and value.startswith("http")
            and "@" in value.partition("//")[2].partition("/")[0]
        ):
            return True
    return False


def commit_patch(root: Path, parent: str, patch: bytes, message: str) -> str:
    identity = {
        f"GIT_{role}_{field}": value
        for role in ("AUTHOR", "COMMITTER")
        for field, value in (("NAME", _NAME), ("EMAIL", _EMAIL))
    }
    with tempfile.TemporaryDirectory() as folder:
        env = {"GIT_INDEX_FILE": str(Path(folder, "index")), **identity}
        Path(folder, "patch").write_bytes(patch)
        git(root, "read-tree", parent, env=env)
        git(
            root,
            "apply",
            "--cached",
            "--whitespace=nowarn",
            str(Path(folder, "patch")),
            env=env,
        )
        tree = git(root, "write-tree", env=env).decode().strip()
        return (
            git(
                root,
                "commit-tree",
                "--no-gpg-sign",
                "-p",
                parent,
                "-m",
                message,
                tree,
                env=env,
            )
            .decode()
            .strip()
        )


def changed_files(root: Path, before: str, after: str) -> dict[str, bool]:
    """Each path that differs, and whether it is a plain file whose content alone was changed."""
    fields = names(git(root, "diff-tree", "-r", "-z", "--no-renames", before, after))
    modes = [record.removeprefix(":").split()[:2] for record in fields[::2]]
    return {
        path: old == new and old.startswith("100")
        for path, (old, new) in zip(fields[1::2], modes, strict=True)
    }


def made_by_bot(root: Path, commit: str) -> bool:
    return any(
        line.startswith(f"committer {_NAME} <{_EMAIL}> ")
        for line in _headers(root, commit)
    )


def same_change(root: Path, first: str, second: str) -> bool:
    """Whether two commits have the same tree and parents."""
    one, other = (
        [line for line in _headers(root, c) if line.startswith(("tree ", "parent "))]
        for c in (first, second)
    )
    return one == other


def _headers(root: Path, commit: str) -> list[str]:
    return (
        git(root, "cat-file", "commit", commit)
        .partition(b"\n\n")[0]
        .decode(errors="replace")
        .split("\n")
    )


@dataclass(frozen=True)
class Origin:
    """The checkout's `origin`. The token goes only to `server`, and into no command line or file."""

    root: Path
    server: str
    token: str

    def tip(self, branch: str) -> str | None:
        """Fetch a branch's last commit; None if there is no such branch."""
        ref = f"refs/heads/{branch}"
        listed = [
            line.split("\t")
            for line in self._git("ls-remote", "origin", ref).decode().splitlines()
        ]
        tip = next((commit for commit, name in listed if name == ref), None)
        if tip:
            self._git(
                "fetch", "-q", "--no-tags", "--no-recurse-submodules", "origin", ref
            )
        return tip

    def push(self, commit: str, branch: str, replacing: str | None) -> None:
        ref = f"refs/heads/{branch}"
        self._git(
            "push",
            "-q",
            f"--force-with-lease={ref}:{replacing or ''}",
            "origin",
            f"{commit}:{ref}",
        )

    def _git(self, *arguments: str) -> bytes:
        basic = base64.b64encode(f"x-access-token:{self.token}".encode()).decode()
        first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        env = {"GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_COUNT": str(first + 2)}
        # The empty value drops a header that the checkout kept; GitHub refuses two.
        for index, value in enumerate(("", f"Authorization: Basic {basic}"), first):
            env |= {
                f"GIT_CONFIG_KEY_{index}": f"http.{self.server}/.extraheader",
                f"GIT_CONFIG_VALUE_{index}": value,
            }
        return git(self.root, *arguments, env=env)
