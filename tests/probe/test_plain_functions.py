"""Which of a library's predicates can be seen to apply no tolerance."""

import pytest

from flakyfix.probe.checks.plain_functions import holds_no_bound


class Stack:
    def push(self, item):
        self.items.append(item)
        return True

    def drop(self):
        return bool(self.items.pop())

    def has(self, item):
        return item in self.items and not isinstance(item, str)

    def is_low(self):
        return self.height < 0.1

    def has_settled(self):
        return self.settled

    def is_good(self):
        return self.count_bad() == 0

    def asks(self):
        if self.settled:
            return True
        return None


@pytest.mark.parametrize("method", [Stack.push, Stack.drop, Stack.has])
def test_one_that_only_stores_and_looks_up(method):
    assert holds_no_bound(method.__code__)


@pytest.mark.parametrize(
    "method", [Stack.is_low, Stack.has_settled, Stack.is_good, Stack.asks]
)
def test_one_that_compares_or_may_have(method):
    assert not holds_no_bound(method.__code__)
