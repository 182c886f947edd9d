"""A number that stands in the source."""

from dataclasses import dataclass

from flakyfix.core.edits import Edit
from flakyfix.core.sites import Number, Site
from flakyfix.edits.spelling import spell


@dataclass(frozen=True)
class LiteralSite(Site):
    """`text` is replaced by the new value, spelled in the same style."""

    def edits(self, value: Number) -> tuple[Edit, ...]:
        if value == self.value:
            return ()
        new = spell(self.text, self.value, value)
        return (Edit(self.path, self.offset, self.text.encode(), new.encode()),)
