"""Tells which number of the old version each number of the new version replaces."""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from operator import attrgetter
from typing import NamedTuple

from flakyfix.scan.preview import WrittenNumber

# What a changed number replaces; None for one that is new.
Pairs = dict[WrittenNumber, WrittenNumber | None]


class _Rule(NamedTuple):
    """An old and a new number are the same one if they agree in these fields."""

    fields: str
    needs_single_match: bool = False


# The surest first. Each rule gets the numbers that the ones before it have left.
_RULES = (
    _Rule("path function label shape value"),  # untouched
    _Rule("path function label value"),  # reformatted
    _Rule("path function label shape"),  # changed in place
    _Rule("function label shape value"),  # untouched in a renamed file
    _Rule("label value"),  # moved, or in a renamed function
    _Rule("path function label"),  # changed and reformatted
    _Rule("path value"),  # given a name
    _Rule("function label shape"),  # changed in a renamed file
    _Rule("path label shape"),  # changed in a renamed function
    _Rule("path label", needs_single_match=True),  # changed and moved in its file
)


def pair(old: Sequence[WrittenNumber], new: Sequence[WrittenNumber]) -> Pairs:
    """The new and changed numbers, without those that only moved, even far."""
    # By index, since a line can hold two numbers that are alike in every field.
    unpaired_old = dict(enumerate(old))
    unpaired_new = dict(enumerate(new))
    pairs: Pairs = {}
    for rule in _RULES:
        key = attrgetter(*rule.fields.split())
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        for index, number in unpaired_old.items():
            waiting[key(number)].append(index)
        for index, number in list(unpaired_new.items()):
            matches = waiting[key(number)]
            if not matches or (rule.needs_single_match and len(matches) > 1):
                continue
            replaced = unpaired_old.pop(matches.popleft())
            del unpaired_new[index]
            if replaced.value != number.value:
                pairs[number] = replaced
    for number in unpaired_new.values():
        pairs.setdefault(number, None)
    return pairs
