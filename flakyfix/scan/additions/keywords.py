"""Finds the place for a new keyword in a call that makes the smallest diff."""

import ast
import re

from flakyfix.core.sites import Number
from flakyfix.edits.keyword import SEPARATOR, KeywordSite
from flakyfix.scan.additions.editing import EditedFile, Located, Unclean

_COMMENT = re.compile("#.*")


def keyword_site(
    file: EditedFile, call: ast.Call, name: str, value: Number
) -> KeywordSite:
    """`value` is what the call gets without the keyword.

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
        after = f",{newline}{indent}" if has_own_lines else SEPARATOR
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
    return end, SEPARATOR, ""
