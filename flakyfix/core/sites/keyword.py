"""A keyword argument to add to a call, which overrides a default for that call."""

from dataclasses import dataclass
from typing import ClassVar

from flakyfix.core.edits import Edit
from flakyfix.core.sites import Site
from flakyfix.core.spelling import Number, spell


@dataclass(frozen=True)
class KeywordSite(Site):
    """`text` and `value` are the default's. `offset` is where the keyword goes."""

    prefix: str  # what stands before the value, such as `, steps=`

    is_added: ClassVar[bool] = True

    def edits(self, value: Number) -> tuple[Edit, ...]:
        if value == self.value:
            return ()
        argument = self.prefix + spell(self.text, self.value, value)
        return (Edit(self.path, self.offset, b"", argument.encode()),)
