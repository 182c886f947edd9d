"""`# flakyfix: keep` and `# flakyfix: tune LOW..HIGH`, and the lines they govern."""

import io
import math
import re
import tokenize
from dataclasses import dataclass, field
from typing import NamedTuple

from flakyfix.scan.constants import parse_number
from flakyfix.scan.facts import Directive, Verb

# The colon may be left out before a known verb.
_MARK = re.compile(
    r"#\s*flakyfix\s*(?::|(?=\s(?:keep|tune)\b))\s*([^#]*)", re.IGNORECASE
)
_NUMBER = r"(?:\d[\d_]*(?:\.\d[\d_]*)?|\.\d+)(?:e[-+]?\d+)?"
_RANGE = re.compile(rf"tune\s+({_NUMBER})\s*\.\.(?!\.)\s*({_NUMBER})(?:[,;:]?\s.*)?")
_KEEP = re.compile(r"keep(?:[,;:.]?(?:\s.*)?)")
# "10" or "--epochs 10"
_STRING_WITH_NUMBER = re.compile(rf"""["'](-.*[= ])?{_NUMBER}["']""")
_LAYOUT_TOKENS = (tokenize.NL, tokenize.INDENT, tokenize.DEDENT, tokenize.ENDMARKER)
_USAGE = "write `# flakyfix: keep` or `# flakyfix: tune LOW..HIGH`, such as 100..5000"

# Enough for any range. Python refuses to convert thousands of digits.
_MAX_DIRECTIVE_LENGTH = 200
# Enough to recognise a malformed directive in its error message.
_MAX_QUOTED_LENGTH = 60
# Enough for one option. It keeps the pattern from searching long strings.
_MAX_OPTION_LENGTH = 99


@dataclass
class _Statement:
    """One logical line."""

    opening: str  # its first token
    lines: list[int] = field(default_factory=list)  # those with code
    lines_with_numbers: set[int] = field(default_factory=set)


class _Comment(NamedTuple):
    """A directive whose lines are not yet known."""

    directive: Directive
    follows_code: bool  # on its own line
    statement: int  # the index of the one that it is in, or else of the next


def find(text: str) -> list[Directive]:
    """Each directive of a file, with the lines that it governs."""
    if not _MARK.search(text):
        return []
    statements, comments = _tokenize(text)
    found = []
    for comment in comments:
        if comment.statement < len(statements):
            found.append(_attach(comment, statements[comment.statement]))
        else:
            line = comment.directive.line
            problem = comment.directive.problem or "no code follows this directive"
            found.append(_malformed(line, problem))
    return found


def _tokenize(text: str) -> tuple[list[_Statement], list[_Comment]]:
    statements: list[_Statement] = []
    comments: list[_Comment] = []
    current: _Statement | None = None
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        line = token.start[0]
        if token.type == tokenize.COMMENT:
            directive = directive_in(token.string, line)
            if directive is not None:
                follows_code = current is not None and current.lines[-1] == line
                comments.append(_Comment(directive, follows_code, len(statements)))
        elif token.type == tokenize.NEWLINE:
            if current is not None:
                statements.append(current)
            current = None
        elif token.type not in _LAYOUT_TOKENS:
            current = current or _Statement(token.string)
            current.lines.append(token.end[0])
            if _holds_number(token):
                current.lines_with_numbers.add(line)
    return statements, comments


def _holds_number(token: tokenize.TokenInfo) -> bool:
    if token.type == tokenize.NUMBER:
        return True
    return bool(_STRING_WITH_NUMBER.fullmatch(token.string[:_MAX_OPTION_LENGTH]))


def directive_in(comment: str, line: int) -> Directive | None:
    mark = _MARK.search(comment)
    if mark is None:
        return None
    words = mark[1].strip().lower()[:_MAX_DIRECTIVE_LENGTH]
    if _KEEP.fullmatch(words):
        return Directive(Verb.KEEP, line, line, line)
    limits = _RANGE.fullmatch(words)
    if limits is None:
        quoted = words[:_MAX_QUOTED_LENGTH]
        return _malformed(line, f"{quoted!r} is not a directive; {_USAGE}")
    low, high = map(parse_number, limits.groups())
    if 0 < low < high < math.inf:
        return Directive(Verb.TUNE, line, line, line, low, high)
    return _malformed(line, f"the range {limits[1]}..{limits[2]} needs 0 < LOW < HIGH")


def _malformed(line: int, problem: str) -> Directive:
    return Directive(Verb.BAD, line, line, line, problem=problem)


def _attach(comment: _Comment, statement: _Statement) -> Directive:
    """A directive governs its line of code, or the statement if that has no number."""
    directive = comment.directive
    target = directive.line
    if not comment.follows_code:
        later_lines = [line for line in statement.lines if line > directive.line]
        target = min(later_lines, default=statement.lines[-1])

    if target in statement.lines_with_numbers:
        directive = directive._replace(first=target, last=target)
    else:
        directive = directive._replace(
            first=statement.lines[0], last=statement.lines[-1]
        )
    if directive.verb is Verb.KEEP and _keeps_all(comment, statement, target):
        return directive._replace(verb=Verb.KEEP_ALL, first=statement.lines[0])
    return directive


def _keeps_all(comment: _Comment, statement: _Statement, target: int) -> bool:
    """Whether a `keep` for the line `target` is meant for a whole function or class."""
    is_at_start = target == statement.lines[0]
    if not statement.lines_with_numbers:
        return True
    if statement.opening in ("def", "class"):
        return is_at_start or target not in statement.lines_with_numbers
    is_above_decorator = statement.opening == "@" and not comment.follows_code
    return is_above_decorator and is_at_start
