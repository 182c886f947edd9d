"""A value that gets a new place in the source, such as a local or a column of cases."""

from dataclasses import dataclass
from typing import ClassVar

from flakyfix.core.edits import Edit
from flakyfix.core.sites import Number, Site
from flakyfix.edits.spelling import spell

# Stands for the new value in a template. Python source cannot hold this character.
VALUE = "\0"


@dataclass(frozen=True)
class RewriteSite(Site):
    """`text` and `value` are those of the number that the new one overrides."""

    # A byte offset, the text that stands there, and the template that replaces it.
    splices: tuple[tuple[int, str, str], ...]

    is_added: ClassVar[bool] = True
    is_structural: ClassVar[bool] = True

    def edits(self, value: Number) -> tuple[Edit, ...]:
        if value == self.value:
            return ()
        number = spell(self.text, self.value, value)
        return tuple(
            Edit(self.path, offset, old.encode(), new.replace(VALUE, number).encode())
            for offset, old, new in self.splices
        )
