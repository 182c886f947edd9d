"""`# flakyfix: keep` and `# flakyfix: tune LOW..HIGH`."""

import io
import math
import re
import tokenize
from dataclasses import dataclass, field

from flakyfix.core.knobs import Number
from flakyfix.scan.facts import Directive

_MARK = re.compile(
    r"#\s*flakyfix\s*(?::|(?=\s(?:keep|tune)\b))\s*([^#]*)", re.IGNORECASE
)
_NUMBER = r"(?:\d[\d_]*(?:\.\d[\d_]*)?|\.\d+)(?:e[-+]?\d+)?"
_RANGE = re.compile(rf"tune\s+({_NUMBER})\s*\.\.(?!\.)\s*({_NUMBER})(?:[,;:]?\s.*)?")
_KEEP = re.compile(r"keep(?:[,;:.]?(?:\s.*)?)")
_LAYOUT = (tokenize.NL, tokenize.INDENT, tokenize.DEDENT, tokenize.ENDMARKER)
_USAGE = "write `# flakyfix: keep` or `# flakyfix: tune LOW..HIGH`, such as 100..5000"


@dataclass
class _Statement:
    opening: str
    lines: list[int] = field(default_factory=list)  # those with code
    numbered: set[int] = field(default_factory=set)


def parse(comment: str) -> tuple[str, Number, Number, str] | None:
    """The verb, low, high and problem of the directive in a comment, if it has one."""
    mark = _MARK.search(comment)
    if not mark:
        return None
    words = mark[1].strip().lower()[:200]
    if _KEEP.fullmatch(words):
        return "keep", 0, 0, ""
    if limits := _RANGE.fullmatch(words):
        low, high = _number(limits[1]), _number(limits[2])
        if 0 < low < high < math.inf:
            return "tune", low, high, ""
        return "bad", 0, 0, f"the range {limits[1]}..{limits[2]} needs 0 < LOW < HIGH"
    return "bad", 0, 0, f"{words[:60]!r} is not a directive; {_USAGE}"


def find(text: str) -> list[Directive]:
    """Each directive of a file, with the lines that it governs."""
    if not _MARK.search(text):
        return []
    statements: list[_Statement] = []
    comments = []
    is_open = False
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        line = token.start[0]
        if token.type == tokenize.COMMENT:
            if parsed := parse(token.string):
                trails = is_open and statements[-1].lines[-1] == line
                comments.append((line, trails, len(statements) - is_open, parsed))
        elif token.type == tokenize.NEWLINE:
            is_open = False
        elif token.type not in _LAYOUT:
            if not is_open:
                statements.append(_Statement(token.string))
                is_open = True
            statements[-1].lines.append(token.end[0])
            if token.type == tokenize.NUMBER or re.fullmatch(
                rf"""["'](-.*[= ])?{_NUMBER}["']""", token.string[:99]
            ):
                statements[-1].numbered.add(line)
    found = []
    for line, trails, index, (verb, low, high, problem) in comments:
        if index == len(statements):
            found.append(
                Directive(
                    "bad",
                    line,
                    line,
                    line,
                    problem=problem or "no code follows this directive",
                )
            )
            continue
        statement = statements[index]
        target = (
            line
            if trails
            else next(
                (later for later in statement.lines if later > line),
                statement.lines[-1],
            )
        )
        first, last = (
            (target, target)
            if target in statement.numbered
            else (statement.lines[0], statement.lines[-1])
        )
        if verb == "keep" and _is_whole(statement, target, trails):
            verb, first = "keep-all", statement.lines[0]
        found.append(Directive(verb, line, first, last, low, high, problem))
    return found


def _is_whole(statement: _Statement, target: int, trails: bool) -> bool:
    starts = target == statement.lines[0]
    if statement.opening in ("def", "class") or (
        statement.opening == "async" and not statement.numbered
    ):
        return starts or target not in statement.numbered
    return not statement.numbered or (
        statement.opening == "@" and starts and not trails
    )


def _number(text: str) -> Number:
    digits = text.replace("_", "")
    return int(digits) if digits.isdecimal() else float(digits)
