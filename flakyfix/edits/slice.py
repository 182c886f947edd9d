"""Slices to add, which keep the first rows of data that the test takes whole."""

from dataclasses import dataclass
from typing import ClassVar

from flakyfix.core.edits import Edit
from flakyfix.core.sites import Number, Site
from flakyfix.edits.spelling import spell


@dataclass(frozen=True)
class SliceSite(Site):
    """`[:300]` after an expression. `text` and `value` are the number of rows."""

    # The expression's last character, at `offset`. The edit replaces it, and so comes
    # before a keyword that is inserted right after the expression.
    last: str

    is_added: ClassVar[bool] = True

    def edits(self, value: Number) -> tuple[Edit, ...]:
        if value == self.value:
            return ()
        new = f"{self.last}[:{spell(self.text, self.value, value)}]"
        return (Edit(self.path, self.offset, self.last.encode(), new.encode()),)


@dataclass(frozen=True)
class SliceLineSite(Site):
    """The line `X, y = X[:300], y[:300]`. `offset` is the start of the next line."""

    names: tuple[str, ...]
    indent: str
    newline: str

    is_added: ClassVar[bool] = True
    is_structural: ClassVar[bool] = True

    def edits(self, value: Number) -> tuple[Edit, ...]:
        if value == self.value:
            return ()
        statement = slicing(self.names, spell(self.text, self.value, value))
        line = self.indent + statement + self.newline
        return (Edit(self.path, self.offset, b"", line.encode()),)


def slicing(names: tuple[str, ...], rows: str) -> str:
    slices = [f"{name}[:{rows}]" for name in names]
    return f"{', '.join(names)} = {', '.join(slices)}"
