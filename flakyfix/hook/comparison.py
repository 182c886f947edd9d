"""The numbers that a change has set itself, and what they were before."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from flakyfix.config.settings import Settings
from flakyfix.core.errors import FileError
from flakyfix.core.knobs import Number
from flakyfix.core.source import Unreadable
from flakyfix.git.branch import common_ancestor
from flakyfix.hook.change import Changeset
from flakyfix.scan import test_code
from flakyfix.scan.layout import is_within
from flakyfix.scan.pairing import Rule, pair
from flakyfix.scan.preview import Preview, WrittenNumber

# What a changed number replaces; None for one that is new.
Pairs = dict[WrittenNumber, WrittenNumber | None]

_RULES = (
    Rule("path function label shape value"),  # untouched
    Rule("path function label value"),  # reformatted
    Rule("path function label shape"),  # changed in place
    Rule("function label shape value"),  # untouched in a renamed file
    Rule("label value"),  # moved, or in a renamed function
    Rule("path function label"),  # changed and reformatted
    Rule("path value"),  # given a name
    Rule("function label shape"),  # changed in a renamed file
    Rule("path label shape"),  # changed in a renamed function
    Rule("path label", needs_single_match=True),  # changed and moved in its file
)


class Comparison:
    """The test code of a change against one commit. Files are read as needed."""

    def __init__(
        self,
        change: Changeset,
        base: str | None,
        files: Sequence[str],
        settings: Settings,
    ) -> None:
        self.base = base
        # The contents of the files that were read and do differ.
        self.before: dict[str, bytes] = {}
        self.after: dict[str, bytes] = {}
        self.errors: list[FileError] = []
        self._change = change
        self._old: list[WrittenNumber] = []
        self._new: list[WrittenNumber] = []
        differing = {path for path in change.paths(base) if path.endswith(".py")}
        self._unread = differing & test_code([*files, *differing], settings)
        # A file that is gone may have been renamed, also from outside the test code.
        self._gone = differing.difference(files)

    def read(self, paths: Collection[str]) -> None:
        """Take in the changed test code within `paths`, and the files that are gone."""
        wanted = {path for path in self._unread if is_within(path, paths)}
        self._read_files(wanted)
        if self._new:
            self._read_files(self._gone)

    def pairs(self) -> Pairs:
        """The new and changed numbers, without those that only moved, even far."""
        pairs: Pairs = {}
        for old, new in pair(self._old, self._new, _RULES):
            if _value(old) != new.value:
                pairs[new] = pairs.get(new) or old
        return pairs

    def _read_files(self, paths: Iterable[str]) -> None:
        for path in sorted(paths):
            self._unread.discard(path)
            self._gone.discard(path)
            self._read_file(path)

    def _read_file(self, path: str) -> None:
        before = self._change.before(self.base, path)
        after = self._change.after(path)
        if before.splitlines() == after.splitlines():
            return
        try:
            new = Preview(path, after)
        except Unreadable as error:
            self.errors.append(FileError(path, *error.args))
            return
        try:
            old = Preview(path, before)
        except Unreadable:
            return  # what is new cannot be told from what is untouched
        self.before[path] = before
        self.after[path] = after
        self._old += old.numbers_apart_from(new)
        self._new += new.numbers_apart_from(old)


class ChangedNumber(NamedTuple):
    """A number that the change has written."""

    new: WrittenNumber
    old: WrittenNumber | None  # None if it replaces nothing
    comparison: Comparison  # against the commit that has `old`


class OwnNumbers:
    """Compares a change with each of its bases.

    A number that one of the bases has is the work of whoever made that commit.
    """

    def __init__(
        self, change: Changeset, files: Sequence[str], settings: Settings
    ) -> None:
        self.comparisons = [
            Comparison(change, base, files, settings) for base in change.bases
        ]
        self._ancestor: Comparison | None = None
        if len(change.bases) > 1:
            commits = [base for base in change.bases if base is not None]
            ancestor = common_ancestor(change.checkout, commits)
            self._ancestor = Comparison(change, ancestor, files, settings)

    def within(self, paths: Collection[str]) -> list[ChangedNumber]:
        """Those in `paths`, and in the files that earlier calls have asked for."""
        pairs = {}
        for comparison in self.comparisons:
            comparison.read(paths)
            pairs[comparison] = comparison.pairs()
        first, *others = pairs.values()
        own = [new for new in first if all(new in other for other in others)]

        original: Pairs = {}
        if own and self._ancestor is not None:
            self._ancestor.read(paths)
            original = self._ancestor.pairs()
        found = []
        for new in own:
            views = [ChangedNumber(new, pairs[each][new], each) for each in pairs]
            found.append(_against_merged(views, original.get(new, new)))
        return found


def _against_merged(
    views: Sequence[ChangedNumber], original: WrittenNumber | None
) -> ChangedNumber:
    """The view from the base whose value a plain merge would have taken.

    That is the base which has changed the `original`. If several have, the merge had a
    conflict, and the value nearest to the new one counts.
    """
    changed = [view for view in views if _value(view.old) != _value(original)]
    return min(changed or views, key=_distance)


def _value(number: WrittenNumber | None) -> Number | None:
    return None if number is None else number.value


def _distance(view: ChangedNumber) -> float:
    """How many times larger one value is than the other."""
    if view.old is None:
        return math.inf
    low, high = sorted([view.old.value, view.new.value])
    return math.inf if low <= 0 else high / low
