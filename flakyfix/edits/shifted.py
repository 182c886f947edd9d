"""A number that stays a fixed distance from a knob, as 1001 does from 1000 steps."""

from dataclasses import dataclass

from flakyfix.core.edits import Edit
from flakyfix.core.sites import Number
from flakyfix.edits.literal import LiteralSite


@dataclass(frozen=True)
class ShiftedSite(LiteralSite):
    """`text` and `value` are the number's own, which is the knob's plus `shift`."""

    shift: int

    def edits(self, value: Number) -> tuple[Edit, ...]:
        return super().edits(value + self.shift)
