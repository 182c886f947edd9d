"""The change that would become the draft if the call ended now."""

from collections.abc import Callable

from flakyfix.core.knobs import Values
from flakyfix.core.ranges import is_free_count
from flakyfix.core.stages import Finalist


class BestSoFar:
    """`show` is told of each new setting, and of None when it is withdrawn."""

    def __init__(self, show: Callable[[Values | None], None]) -> None:
        self.finalist: Finalist | None = None
        self._show = show

    def offer(self, finalist: Finalist) -> None:
        self.finalist = finalist
        self._show(finalist.values)

    def withdraw(self) -> None:
        if self.finalist:
            self.finalist = None
            self._show(None)

    def note_failure(self, values: Values) -> None:
        """A failure speaks against it, unless that run had less work or other rates."""
        if self.finalist and _has_the_work_of(values, self.finalist.values):
            self.withdraw()


def _has_the_work_of(one: Values, other: Values) -> bool:
    for knob in {**one, **other}:
        mine, theirs = one.get(knob, knob.value), other.get(knob, knob.value)
        if is_free_count(knob) and mine < theirs:
            return False
        if not is_free_count(knob) and not knob.below and mine != theirs:
            return False
    return True
