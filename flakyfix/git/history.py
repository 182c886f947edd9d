"""Questions about past commits. Each has a time limit, as a history can be long."""

import os
import re
import subprocess
from dataclasses import dataclass

from flakyfix.core.children import OUT_OF_REACH_OF_CTRL_C
from flakyfix.git.checkout import QUIET_ENVIRONMENT, QUIET_OPTIONS, Checkout, names

# Seconds for one search. A warm repository of 30,000 commits needs a few.
_TIME_LIMIT = 20.0
# A fix and its test that were committed apart are rarely further apart than this.
_NEIGHBOUR_SECONDS = 30 * 24 * 3600
# The user's settings must not add to the output, nor run programs.
_PLAIN = ("--no-show-signature", "--no-textconv", "--no-ext-diff", "--no-color")
_FORMAT = "--format=%x01%H%x02%P%x02%ct%x02%B%x02"
# A partial clone would fetch each old version of a file from its remote.
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}


class TooSlow(Exception):
    """git did not answer within the time limit."""


class Incomplete(Exception):
    """git lacks a part of the history."""


@dataclass(frozen=True)
class FileChange:
    old_path: str | None  # None for a file that was added
    new_path: str | None  # None for one that was deleted


@dataclass(frozen=True)
class Commit:
    id: str
    parent: str | None  # the first; None for a root, and where a shallow clone ends
    time: int
    message: str
    changes: tuple[FileChange, ...]  # only those that the query asked about


def commits_defining(
    checkout: Checkout, start: str, path: str, function: str
) -> list[Commit]:
    """From `start` back, those that add or remove a `def function`, across renames."""
    pattern = rf"-Sdef +{function} *[([]"
    options = ["--follow", "--name-status", "--pickaxe-regex", pattern]
    return _log(checkout, *options, start, "--", path)


def commit_with_changes(checkout: Checkout, commit: str) -> Commit:
    return _log(checkout, "--no-follow", "--name-status", "-M", "-1", commit, "--")[0]


def neighbours_citing(checkout: Checkout, commit: Commit, issue: str) -> list[Commit]:
    """Other commits of about the same date that name `issue`, the nearest first."""
    since = f"--since=@{max(commit.time - _NEIGHBOUR_SECONDS, 0)} +0000"
    until = f"--until=@{commit.time + _NEIGHBOUR_SECONDS} +0000"
    search = ["--no-merges", "--fixed-strings", f"--grep={issue}"]
    citation = re.compile(rf"(?i)(?:#|\bgh-?|\bissues?[ /_-]?|\bbug ){issue}\b")
    found = [
        other
        for other in _log(checkout, since, until, *search, "HEAD", "--")
        if citation.search(other.message)
    ]
    return sorted(found, key=lambda other: abs(other.time - commit.time))


def renames_since(checkout: Checkout, commit: str) -> dict[str, str]:
    """Path in `commit` -> present path, for the files that were renamed since."""
    options = ["-z", "--name-status", "-M", "--diff-filter=R"]
    changes = _changes(_ask(checkout, "diff-index", *options, commit, "--"))
    return {
        change.old_path: change.new_path
        for change in changes
        if change.old_path and change.new_path
    }


def _log(checkout: Checkout, *arguments: str) -> list[Commit]:
    output = _ask(checkout, "log", "-z", "--root", *_PLAIN, _FORMAT, *arguments)
    commits = []
    for entry in output.split(b"\x01")[1:]:
        fields = entry.split(b"\x02")
        if len(fields) < 5:
            continue  # a message holds one of our separators
        commit, parents, time, message = (
            field.decode(errors="replace") for field in fields[:4]
        )
        parent = parents.partition(" ")[0] or None
        changes = _changes(fields[-1].lstrip(b"\0\n"))
        commits.append(Commit(commit, parent, int(time), message.strip(), changes))
    return commits


def _changes(listing: bytes) -> tuple[FileChange, ...]:
    """Read `--name-status -z`: a letter, then two paths for a rename or a copy."""
    words = iter(names(listing))
    changes = []
    for status in words:
        path = next(words)
        if status.startswith(("R", "C")):
            changes.append(FileChange(path, next(words)))
        elif status == "A":
            changes.append(FileChange(None, path))
        elif status == "D":
            changes.append(FileChange(path, None))
        else:
            changes.append(FileChange(path, path))
    return tuple(changes)


def _ask(checkout: Checkout, *arguments: str) -> bytes:
    # GitPython's own time limit does not work on Windows, and needs `ps` elsewhere.
    try:
        done = subprocess.run(
            ["git", *QUIET_OPTIONS, *arguments],
            cwd=checkout.root,
            env={**os.environ, **QUIET_ENVIRONMENT, **_OFFLINE},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIME_LIMIT,
            **OUT_OF_REACH_OF_CTRL_C,
        )
    except subprocess.TimeoutExpired:
        raise TooSlow from None
    if done.returncode:
        raise Incomplete(done.stderr.decode(errors="replace"))
    return bytes(done.stdout)
