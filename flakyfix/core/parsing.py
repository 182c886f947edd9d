"""Parses the project's code, which may be written for a newer Python than ours.

Newer syntax is replaced by older syntax of the same extent, so that every other node
keeps its line and column.
"""

import ast
import keyword
import re
import warnings
from collections.abc import Iterator
from importlib.util import decode_source

# The start and end of a piece of the text, and what takes its place.
_Replacement = tuple[int, int, str]

_QUOTE = r"""(?P<prefix>\b[rRbBuUfFtT]{1,2})?(?P<quote>'''|\"\"\"|'|")"""
_IN_CODE = re.compile(rf"#.*|{_QUOTE}")
_IN_FIELD = re.compile(rf"#.*|{_QUOTE}|[][(){{}}:]")
_PUNCTUATION = re.compile(r"[][(){},:\n]")
_DEFINITION = re.compile(r"\b(?:def|class) +\w+ *(?=\[)")
_ALIAS = re.compile(r"^[ \t]*type( +)\w+ *(?=[\[=])", re.MULTILINE)
_DOTTED_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*(?:\.[^\W\d]\w*)*")
_HANDLER = re.compile(r"\bexcept\b")
_LAZY_IMPORT = re.compile(r"\b(lazy +)(import|from)\b(?! +import\b)")


def parse(source: str | bytes) -> ast.Module:
    """Raises what `ast.parse` does, but gives no warnings.

    The pieces that were replaced are kept among the tree's `type_ignores`, so that two
    trees are equal only if their code is.
    """
    try:
        return _parse_quietly(source)
    except SyntaxError:
        text = decode_source(source) if isinstance(source, bytes) else source
        replacements = sorted(_replacements(text))
        if not replacements:
            raise
    pieces, position = [], 0
    for start, end, new in replacements:
        if start >= position:  # Otherwise it lies inside the previous one.
            pieces += [text[position:start], new]
            position = end
    tree = _parse_quietly("".join(pieces) + text[position:])
    tree.type_ignores += [ast.TypeIgnore(0, text[a:b]) for a, b, _ in replacements]
    strings = {
        _place(text, start): text[start:end]
        for start, end, new in replacements
        if new.startswith('"')
    }
    _NamesRestorer(strings).visit(tree)
    return tree


class _NamesRestorer(ast.NodeTransformer):
    """Gives a blanked string a field for each word that may be a name.

    Otherwise a test could use a number there without being known to depend on it.
    """

    def __init__(self, strings: dict[tuple[int, int], str]) -> None:
        self._strings = strings

    def visit_Constant(self, node: ast.Constant | ast.JoinedStr) -> ast.expr:
        start = node.lineno, node.col_offset
        end = node.end_lineno or 0, node.end_col_offset or 0
        fields: list[ast.expr] = [
            ast.FormattedValue(ast.parse(name, mode="eval").body, -1, None)
            for place, string in self._strings.items()
            if start <= place < end
            for name in _DOTTED_NAME.findall(string.partition("{")[2])
            if all(map(_is_name, name.split(".")))
        ]
        if not fields:
            return node
        restored = ast.JoinedStr(fields)
        for part in ast.walk(restored):
            ast.copy_location(part, node)
        restored.values[:0] = getattr(node, "values", [node])
        return restored

    visit_JoinedStr = visit_Constant


def _is_name(word: str) -> bool:
    return word.isidentifier() and not keyword.iskeyword(word)


def _place(text: str, index: int) -> tuple[int, int]:
    """The line and column, as `ast` counts them."""
    line = text[text.rfind("\n", 0, index) + 1 : index]
    return text.count("\n", 0, index) + 1, len(line.encode())


def _parse_quietly(source: str | bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source)


def _replacements(text: str) -> Iterator[_Replacement]:
    code, position = [], 0  # the text with its strings and comments blanked
    while found := _IN_CODE.search(text, position):
        start, end = found.start(), _end_of(text, found)
        code += [text[position:start], " " * (end - start)]
        position = end
        if _has_fields(found) and not _is_known(text[start:end]):
            yield start, end, f'"{_blank(text[start + 1 : end - 1])}"'
    yield from _in_statements("".join(code) + text[position:], text)


def _in_statements(code: str, text: str) -> Iterator[_Replacement]:
    """Type parameters and aliases, `except A, B:` and lazy imports."""
    for found in _ALIAS.finditer(code):
        yield *found.span(1), "_" * len(found[1])
    for found in (*_DEFINITION.finditer(code), *_ALIAS.finditer(code)):
        start = found.end()
        if code[start] == "[":
            end = next(_outermost(code, start), start) + 1
            yield start, end, _blank(text[start:end])
    for found in _HANDLER.finditer(code):
        for index in _outermost(code, found.end()):
            if code[index] in ":\n":
                break
            if code[index] == ",":
                yield index, index + 1, "|"
    for found in _LAZY_IMPORT.finditer(code):
        yield *found.span(), found[2].ljust(len(found[0]))


def _outermost(code: str, start: int) -> Iterator[int]:
    """Where punctuation stands outside all brackets that open from `start` on."""
    depth = 0
    for found in _PUNCTUATION.finditer(code, start):
        depth += (found[0] in "([{") - (found[0] in ")]}")
        if depth <= 0:
            yield found.start()


def _blank(text: str) -> str:
    """One logical line of spaces. Columns count bytes, and the lines have to stay."""
    return "\\\n".join(" " * len(line.encode()) for line in text.split("\n"))


def _is_known(string: str) -> bool:
    try:
        _parse_quietly(string)
    except SyntaxError:
        return False
    return True


def _has_fields(opening: re.Match[str]) -> bool:
    return not set(opening["prefix"] or "").isdisjoint("fFtT")


def _end_of(text: str, opening: re.Match[str]) -> int:
    """Where a string or comment ends. Since Python 3.12, fields may hold any code."""
    quote, position = opening["quote"], opening.end()
    if not quote:
        return position
    has_fields = _has_fields(opening)
    while not text.startswith(quote, position):
        pair = text[position : position + 2]
        if not pair or (pair[0] == "\n" and len(quote) == 1):
            raise _unclosed(text, opening.start())
        if pair == "{{" or (pair[0] == "\\" and pair != "\\{"):
            position += 2
        elif has_fields and pair[0] == "{":
            position = _end_of_field(text, position + 1)
        else:
            position += 1
    return position + len(quote)


def _end_of_field(text: str, start: int) -> int:
    """Where the code of a field ends. A format after it is read like the string."""
    depth, position = 0, start
    while found := _IN_FIELD.search(text, position):
        position = _end_of(text, found)
        if depth == 0 and found[0] in ("}", ":"):
            return position
        depth += (found[0] in ("(", "[", "{")) - (found[0] in (")", "]", "}"))
    raise _unclosed(text, start)


def _unclosed(text: str, start: int) -> SyntaxError:
    line = text.count("\n", 0, start) + 1
    return SyntaxError("a string is not closed", (None, line, None, None))
