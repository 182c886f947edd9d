"""Finds the place of each number without libcst's position pass.

That pass would make parsing four times slower. Instead a cursor moves through the text
from one number or string to the next, in step with the walk over the tree.
"""

import re

import libcst as cst

from flakyfix.core.knobs import Number
from flakyfix.core.source import Source, Unreadable
from flakyfix.scan.facts import Literal
from flakyfix.scan.parse.nodes import code_of

# Everything up to the next number or string.
_GAP = re.compile(
    r"""
    (?: [^\w#'".]++  # spaces and signs
      | \#[^\n]*+  # a comment
      | (?![rRbBfFtTuU]{1,2}['"]) [^\W\d][\w\x80-\U0010ffff]*+  # a name, no prefix
      | \.(?!\d)  # a dot that starts no number
    )*+
    """,
    re.VERBOSE,
)


class Cursor:
    """Every number and string of the file must be passed, in source order."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._text = source.text
        self._index = 0

    def skip(self, token: str) -> int:
        """Move past the next number or string, and return where it starts."""
        gap = _GAP.match(self._text, self._index)
        assert gap is not None  # the pattern also matches nothing
        start = gap.end()
        if not self._text.startswith(token, start):
            line = self._source.locate(start).line
            message = "libcst and Python disagree here"
            raise Unreadable(line, "unsupported-syntax", message)
        self._index = start + len(token)
        return start

    def skip_template(self, node: cst.BaseExpression) -> str:
        """Move past an f-string, and return its code."""
        code = code_of(node)
        first_line, *later_lines = code.split("\n")
        start = self.skip(first_line)
        if later_lines:
            # Apart from its module, libcst prints a node with the wrong indentation.
            # So count the lines, and look for the end of the last one.
            for _ in later_lines:
                start = self._text.index("\n", start) + 1
            tail = later_lines[-1].lstrip()
            self._index = self._text.index(tail, start) + len(tail)
        return code

    def constant(self, node: cst.BaseExpression, value: Number) -> Literal | None:
        """Move past a constant. None if it cannot be edited.

        That is so if it spans lines, where an edit would take comments with it.
        """
        if type(node) is cst.Integer or type(node) is cst.Float:
            return self.literal(self.skip(node.value), node.value, value)
        tokens = _number_tokens(node)
        starts = [self.skip(token) for token in tokens]
        text = code_of(node)
        start = starts[0] - text.index(tokens[0])
        if "\n" in text or not text.isascii() or not self._text.startswith(text, start):
            return None
        return self.literal(start, text, value)

    def literal(self, start: int, text: str, value: Number) -> Literal:
        return Literal(*self._source.locate(start), text, value)


def _number_tokens(constant: cst.BaseExpression) -> list[str]:
    if type(constant) is cst.BinaryOperation:
        return _number_tokens(constant.left) + _number_tokens(constant.right)
    if type(constant) is cst.UnaryOperation:
        return _number_tokens(constant.expression)
    if type(constant) is cst.Call:
        return _number_tokens(constant.args[0].value)
    assert isinstance(constant, cst.Integer | cst.Float)
    return [constant.value]
