"""Keeping users' text from acting on the terminal, log or Markdown that shows it.

GitHub finds mentions, references and links after it has undone backslash escapes,
so in Markdown only code spans and fences keep text inert.
"""

import re

# Longer than any id or sentence of ours, and short enough that one string cannot
# fill a comment.
LINE_CHARACTERS = 600
_GIST_LINES = 3

_UNPRINTABLE = re.compile(
    "["
    "\x00-\x08\x0b-\x1f\x7f-\x9f"  # controls, but for tab and newline
    "\u2028\u2029"  # other line breaks
    "\u202a-\u202e\u2066-\u2069"  # marks that reorder text
    "\ud800-\udfff"  # lone surrogates, which UTF-8 cannot encode
    "]"
)
# CI runners obey `::` at the start of a trimmed line, and `##[` or `##vso[` anywhere.
_LEADING_COMMAND = re.compile(r"^([^\S\n]*)::", re.MULTILINE)
_INLINE_COMMAND = re.compile(r"##(vso)?\[", re.IGNORECASE)

# A phrase in backticks or a bare word, and the punctuation after it.
_WORD = re.compile(r"(?:`([^`]+)`|(\S+?))([.,;:]?)(?!\S)")
_LETTERS = r"[A-Za-z]+(?:['/-][A-Za-z]+)*"
_FIGURE = r"[-+]?[0-9][0-9.,]*(?:e[-+][0-9]+)?[%x]?"
_PLAIN_WORD = re.compile(rf"\(?(?:{_LETTERS}|{_FIGURE})\)?\??|->")
# GitHub's parser stops counting backticks at 80, so a long run cannot be enclosed.
_LONG_BACKTICKS = re.compile(r"`{40,}")
_SHORTEST_FENCE = 3


def printable(text: str) -> str:
    """Spell control characters as escapes."""
    text = text.replace("\r\n", "\n")
    return _UNPRINTABLE.sub(lambda found: ascii(found[0]).strip("'"), text)


def inert(text: str) -> str:
    """Text that neither a terminal nor a CI runner will obey."""
    text = _LEADING_COMMAND.sub(r"\1\\::", printable(text))
    return _INLINE_COMMAND.sub(r"##\1\\[", text)


def one_line(text: str) -> str:
    """Spell line breaks as escapes."""
    return text.replace("\n", "\\n")


def gist(text: str) -> str:
    """A test's error on one line, without the frames of a traceback."""
    lines = text.strip().split("\n")
    said = [line for line in lines if line and not line.startswith((" ", "Traceback"))]
    return "; ".join(said[:_GIST_LINES]).replace(":; ", ": ")


def clip(text: str, characters: int = LINE_CHARACTERS) -> str:
    """The start of a long text, with a mark that it was cut."""
    return text if len(text) <= characters else text[:characters] + "…"


def enclosable(text: str) -> str:
    """Inert text that a Markdown code span or fence can hold."""
    return _LONG_BACKTICKS.sub(lambda run: f"[{len(run[0])} backticks]", inert(text))


def code(text: str) -> str:
    """A Markdown code span, on one line."""
    text = one_line(enclosable(clip(text))).strip() or " "
    ticks = "`" * (_longest_backticks(text) + 1)
    if "`" in text:
        text = f" {text} "
    return f"{ticks}{text}{ticks}"


def fence(text: str, language: str = "text") -> str:
    """A Markdown code block that nothing in `text` can close."""
    text = enclosable(text).removesuffix("\n")
    ticks = "`" * max(_SHORTEST_FENCE, _longest_backticks(text) + 1)
    return f"{ticks}{language}\n{text}\n{ticks}"


def prose(text: str) -> str:
    """Markdown with ordinary words and numbers as they are, and the rest as code.

    Lines after the first hold a test's error, so they are code as a whole.
    """
    first_line, _, rest = clip(text).strip().partition("\n")
    sentence = _WORD.sub(_plain_or_code, " ".join(first_line.split()))
    return f"{sentence} {code(' '.join(rest.split()))}" if rest else sentence


def _plain_or_code(word: re.Match[str]) -> str:
    quoted, bare, punctuation = word.groups()
    if bare and _PLAIN_WORD.fullmatch(bare):
        return word[0]
    return code(quoted or bare) + punctuation


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
