"""A keyword argument to add to a call, which overrides a default for that call."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from flakyfix.core.edits import Edit
from flakyfix.core.sites import Number, Site
from flakyfix.edits.buffer import EditedFile, Located, Unclean
from flakyfix.edits.literal import is_number
from flakyfix.edits.spelling import spell

_SEPARATOR = ", "
_COMMENT = re.compile("#.*")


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
        separator = b"" if b"," in edits[0].new else _SEPARATOR.encode()
        return (replace(edits[0], new=separator.join(edit.new for edit in edits)),)


def keyword_site(
    file: EditedFile, call: ast.Call, name: str, value: Number
) -> KeywordSite:
    """The place that makes the smallest diff. `value` is the default.

    Raises `Unclean` where the syntax leaves no place. The keywords of one call can be
    added together or alone.
    """
    # Edits are written in UTF-8, which the file need not be.
    if not name.isascii() or file.is_in_string(call):
        raise Unclean
    index, before, after = _insertion(file, call)
    line, column, _ = file.locate(file.start(call))
    place = (file.path, line, column, file.locate(index).offset)
    return KeywordSite(*place, file.spelled(value), value, f"{before}{name}=", after)


def _insertion(file: EditedFile, call: ast.Call) -> tuple[int, str, str]:
    """Where a keyword goes, and what stands before and after it."""
    closing = file.end(call) - len(")")
    arguments: list[Located] = [*call.args, *call.keywords]
    if not arguments:
        return closing, "", ""
    last = max(arguments, key=file.start)
    if file.end(last) > closing:
        raise Unclean  # a lone generator shares the parentheses of the call
    newline, indent = file.newline(last.lineno), file.indent(last.lineno)
    has_own_lines = all(map(file.starts_line, arguments))
    if isinstance(last, ast.keyword) and last.arg is None:
        # People put a keyword before `**kwargs`.
        after = f",{newline}{indent}" if has_own_lines else _SEPARATOR
        return file.start(last), "", after

    # Parentheses around the last argument are not part of its node.
    gap = file.text[file.end(last) : closing]
    code = _COMMENT.sub(lambda comment: " " * len(comment[0]), gap)
    width = code.rfind(")") + 1
    end = file.end(last) + width
    comma = re.match(r" *, *\n", code[width:])
    if has_own_lines and comma:
        return end + comma.end(), indent, f",{newline}"
    if has_own_lines and len(arguments) > 1 and "#" not in gap:
        return end, f",{newline}{indent}", ""
    return end, _SEPARATOR, ""


def undo(old: ast.AST, new: ast.AST) -> ast.AST:
    if isinstance(old, ast.Call) and isinstance(new, ast.Call):
        known = {None, *(each.arg for each in old.keywords)}
        new.keywords = [
            each
            for each in new.keywords
            if each.arg in known or not is_number(each.value)
        ]
    return new
