"""A keyword argument to add to a call, which overrides a default for that call."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from flakyfix.core.edits import Edit
from flakyfix.core.sites import Number, Site
from flakyfix.edits.literal import is_number
from flakyfix.edits.spelling import spell

SEPARATOR = ", "


@dataclass(frozen=True)
class KeywordSite(Site):
    """`text` and `value` are the default's. `offset` is where the keyword goes."""

    prefix: str  # what stands before the value, such as `, steps=`
    suffix: str = ""  # what follows it, such as the comma before `**kwargs`

    is_added: ClassVar[bool] = True

    def edits(self, value: Number) -> tuple[Edit, ...]:
        if value == self.value:
            return ()
        argument = self.prefix + spell(self.text, self.value, value) + self.suffix
        return (Edit(self.path, self.offset, b"", argument.encode()),)

    @classmethod
    def combine(cls, edits: Sequence[Edit]) -> Sequence[Edit]:
        """Each keyword brings its own comma, except in a call without arguments."""
        if not edits:
            return ()
        separator = b"" if b"," in edits[0].new else SEPARATOR.encode()
        return (replace(edits[0], new=separator.join(edit.new for edit in edits)),)


def undo(old: ast.AST, new: ast.AST) -> ast.AST:
    if isinstance(old, ast.Call) and isinstance(new, ast.Call):
        known = {None, *(each.arg for each in old.keywords)}
        new.keywords = [
            each
            for each in new.keywords
            if each.arg in known or not is_number(each.value)
        ]
    return new
