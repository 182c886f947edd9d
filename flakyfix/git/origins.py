"""Finds the commit that first added a test, through renames of it and of its file."""

from collections.abc import Callable, Iterable

from flakyfix.config.pytest_names import PytestNames
from flakyfix.git import history
from flakyfix.git.checkout import Checkout
from flakyfix.git.history import Commit
from flakyfix.git.moves import Address, functions_in, moved_tests, parse

# Each rename of a test costs another search of the history.
_MAX_RENAMES = 3
# Changed files that are searched for the place that a test came from.
_MAX_FILES = 50


def committed_address(
    checkout: Checkout, test: Address, source: bytes
) -> Address | None:
    """The test's address in HEAD, given its file's present `source`. None if new."""
    if _has(checkout, "HEAD", test):
        return test
    changed = checkout.changed_since("HEAD", deleted=True)

    def present(path: str) -> bytes | None:
        return source if path == test.path else checkout.on_disk(path)

    return _earlier_address(checkout, "HEAD", test, changed, present)


def first_commit(checkout: Checkout, test: Address) -> Commit | None:
    """The commit that added `test`, which HEAD has, with all that it changed."""
    start = "HEAD"
    commit = None
    for _ in range(_MAX_RENAMES + 1):
        found = _adding_commit(checkout, start, test)
        if found is None:
            break
        commit = history.commit_with_changes(checkout, found[0])
        earlier = _address_before(checkout, commit, found[1])
        if commit.parent is None or earlier is None:
            break
        start, test = commit.parent, earlier
    return commit


def _adding_commit(
    checkout: Checkout, start: str, test: Address
) -> tuple[str, Address] | None:
    """The oldest commit that has the test, and its address there."""
    commits = history.commits_defining(checkout, start, test.path, test.name)
    then = []
    for commit in reversed(commits):
        for change in commit.changes:
            if change.new_path:
                then.append((commit.id, test._replace(path=change.new_path)))
    # Several classes of a file may have a method of this name.
    for commit_id, address in then:
        if _has(checkout, commit_id, address):
            return commit_id, address
    return next(iter(then), None)  # its class had another name then


def _address_before(
    checkout: Checkout, commit: Commit, test: Address
) -> Address | None:
    if commit.parent is None:
        return None
    paths = [change.old_path for change in commit.changes if change.old_path]
    return _earlier_address(
        checkout,
        commit.parent,
        test,
        paths,
        lambda path: checkout.content(commit.id, path),
    )


def _earlier_address(
    checkout: Checkout,
    base: str,
    test: Address,
    changed: Iterable[str],
    newer: Callable[[str], bytes | None],
) -> Address | None:
    """Where `base` has a test that a change to the files `changed` renamed or moved."""
    others = [path for path in changed if path.endswith(".py") and "test" in path]
    paths = {test.path, *others[:_MAX_FILES]}
    before = {path: checkout.content(base, path) for path in paths}
    after = {path: newer(path) for path in paths}
    names = PytestNames(python_functions=(test.name,))
    return moved_tests(before, after, names).get(test)


def _has(checkout: Checkout, commit: str, test: Address) -> bool:
    return test in functions_in(test.path, parse(checkout.content(commit, test.path)))
