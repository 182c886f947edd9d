"""A number that stays a fixed distance from a knob, as 1001 does from 1000 steps."""

from dataclasses import dataclass

from flakyfix.core.edits import Edit
from flakyfix.core.sites.literal import LiteralSite
from flakyfix.core.spelling import Number


@dataclass(frozen=True)
class ShiftedSite(LiteralSite):
    """`text` and `value` are the number's own, which is the knob's plus `shift`."""

    shift: int

    def edits(self, value: Number) -> tuple[Edit, ...]:
        return super().edits(value + self.shift)
