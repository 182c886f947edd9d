"""Tells which number of an old version each number of a new version replaces.

`check` and `verify` know different things about a number, so each has its own rules.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple, TypeVar

_Number = TypeVar("_Number")


class Rule(NamedTuple):
    """An old and a new number are the same one if they agree in these fields."""

    fields: str
    needs_single_match: bool = False


def pair(
    old: Sequence[_Number], new: Sequence[_Number], rules: Iterable[Rule]
) -> list[tuple[_Number | None, _Number]]:
    """Each new number after the one that it replaces, or after None.

    Each rule gets the numbers that the ones before it have left, so the surest comes
    first. Numbers that agree in a rule's fields are paired in their order.
    """
    # By index, since a line can hold two numbers that are alike in every field.
    unpaired = dict(enumerate(old))
    replaced: dict[int, _Number] = {}
    for rule in rules:
        key = attrgetter(*rule.fields.split())
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        for index, number in unpaired.items():
            waiting[key(number)].append(index)
        for index, number in enumerate(new):
            matches = None if index in replaced else waiting[key(number)]
            if matches and not (rule.needs_single_match and len(matches) > 1):
                replaced[index] = unpaired.pop(matches.popleft())
    return [(replaced.get(index), number) for index, number in enumerate(new)]
