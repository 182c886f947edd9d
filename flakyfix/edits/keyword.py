"""A keyword argument to add to a call, which overrides a default for that call."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from flakyfix.core.edits import Edit
from flakyfix.core.sites import Number, Site
from flakyfix.edits.spelling import spell

SEPARATOR = ", "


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

    @classmethod
    def combine(cls, edits: Sequence[Edit]) -> Sequence[Edit]:
        """In a call without arguments, each keyword but the first needs a comma."""
        if not edits:
            return ()
        separator = SEPARATOR.encode()
        first, *later = edits
        arguments = [first.new, *(edit.new.removeprefix(separator) for edit in later)]
        return (replace(first, new=separator.join(arguments)),)


@dataclass(frozen=True)
class WrappedKeywordSite(KeywordSite):
    """A keyword that comes with new line breaks in its call."""

    suffix: str  # what follows the value
    # Signs of the call that gain a line break: the offset, the old and the new text.
    breaks: tuple[tuple[int, str, str], ...]

    is_structural: ClassVar[bool] = True

    def edits(self, value: Number) -> tuple[Edit, ...]:
        if value == self.value:
            return ()
        argument = self.prefix + spell(self.text, self.value, value) + self.suffix
        changes = ((self.offset, "", argument), *self.breaks)
        return tuple(
            Edit(self.path, offset, old.encode(), new.encode())
            for offset, old, new in changes
        )

    @classmethod
    def combine(cls, edits: Sequence[Edit]) -> Sequence[Edit]:
        """The keywords of one call share its line breaks."""
        keywords = [edit for edit in edits if not edit.old]
        if not keywords:
            return ()
        joined = replace(keywords[0], new=b"".join(edit.new for edit in keywords))
        return (joined, *dict.fromkeys(edit for edit in edits if edit.old))
