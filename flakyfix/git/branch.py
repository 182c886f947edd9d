"""Which commits a branch builds on, so that others' work is not taken for its own."""

import os
from collections.abc import Sequence

from flakyfix.git.checkout import QUERY_STATUSES, Checkout, git, one_line

# The usual names of the branch that others start from and are merged into.
_MAIN_NAMES = ("main", "master", "develop", "trunk")
_MAIN_BRANCHES = (
    "refs/remotes/*/HEAD",  # the remote's default branch, whatever its name
    *(f"refs/remotes/*/{name}" for name in _MAIN_NAMES),
    *(f"refs/heads/{name}" for name in _MAIN_NAMES),
)
# `git merge` sets one such variable for each commit that it merges.
_MERGED_PREFIX = "GITHEAD_"


class HistoryMissing(Exception):
    """A shallow clone lacks the commits that tell a branch's work from others'."""


def being_merged(checkout: Checkout) -> list[str]:
    """The commits that a merge in progress brings in."""
    # The pre-merge-commit hook runs before git has written MERGE_HEAD.
    variables = [name for name in os.environ if name.startswith(_MERGED_PREFIX)]
    refs = [name.removeprefix(_MERGED_PREFIX) for name in variables]
    if not refs:
        path = one_line(git(checkout.root, "rev-parse", "--git-path", "MERGE_HEAD"))
        merge_head = checkout.root / path
        if merge_head.is_file():
            refs = merge_head.read_text(errors="replace").split()
    return [commit for commit in map(checkout.commit, refs) if commit is not None]


def range_bases(
    checkout: Checkout, start: str, tip: str, *, is_push: bool
) -> list[str]:
    """The latest commits in the history of `tip` that are not its work since `start`.

    They are where it left `start`, what it has merged, and what it was rebased onto.
    """
    fork = checkout.merge_base(start, tip)
    if fork is None:
        if checkout.is_shallow():
            raise HistoryMissing
        return [start]  # the history was replaced, so only the contents can tell

    shared = _shared_commits(checkout, tip, is_push)
    bases = [fork, *shared, *_merged_commits(checkout, fork, tip)]
    if checkout.is_shallow():
        # A commit at which the clone is cut appears to have no parent.
        own_line = ("--first-parent", tip, "--not", *bases)
        is_cut = _words(checkout, "rev-list", "--max-parents=0", *own_line)
        rebased_on_unknown = is_push and fork != start and not shared
        if is_cut or rebased_on_unknown:
            raise HistoryMissing
    return _words(checkout, "merge-base", "--independent", *bases)


def common_ancestor(checkout: Checkout, commits: Sequence[str]) -> str | None:
    found = git(checkout.root, "merge-base", "--octopus", *commits, ok=QUERY_STATUSES)
    return one_line(found) or None


def _shared_commits(checkout: Checkout, tip: str, is_push: bool) -> list[str]:
    """The last commits that `tip` shares with main, or in a push with any remote."""
    patterns = list(_MAIN_BRANCHES)
    if is_push:
        patterns.append("refs/remotes/")
    elif _branches(checkout, f"--contains={tip}", *patterns):
        return []  # a range on main itself is meant as it is given
    others = _branches(checkout, f"--no-contains={tip}", *patterns)
    if not others:
        return []
    # With several others, git compares `tip` with an imagined merge of them all.
    return _words(checkout, "merge-base", "--all", tip, *others)


def _merged_commits(checkout: Checkout, fork: str, tip: str) -> list[str]:
    """What the merges on the branch's own line of commits have brought in."""
    query = ("rev-list", "--first-parent", "--merges", "--parents", tip, f"^{fork}")
    merged = []
    for line in git(checkout.root, *query).decode().splitlines():
        merge, first_parent, *other_parents = line.split()
        if not _merges_into_main(checkout, merge, first_parent):
            merged += other_parents
    return merged


def _merges_into_main(checkout: Checkout, merge: str, first_parent: str) -> bool:
    """In such a merge, it is the second parent that holds the work under review."""
    if _branches(checkout, f"--contains={first_parent}", *_MAIN_BRANCHES):
        return True
    # CI checks out a trial merge of a pull request into its target. Unlike a merge
    # on a branch, it is on none, and the target is a remote branch's last commit.
    is_on_branch = _branches(checkout, f"--contains={merge}", "refs/heads/")
    target = _branches(checkout, f"--points-at={first_parent}", "refs/remotes/")
    return bool(target) and not is_on_branch


def _branches(checkout: Checkout, condition: str, *patterns: str) -> list[str]:
    """The last commits of the branches that match."""
    listing = ("for-each-ref", "--format=%(objectname)", condition, *patterns)
    return sorted(set(_words(checkout, *listing)))


def _words(checkout: Checkout, *arguments: str) -> list[str]:
    # Status 1 is how `merge-base` says that there is none.
    return git(checkout.root, *arguments, ok=(0, 1)).decode().split()
