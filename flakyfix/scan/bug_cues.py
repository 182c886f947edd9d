"""Recognises words which say that a test guards against a bug.

A false cue costs the user a patch, and in this field "regression" is mostly a
statistical model. So the word counts only in set phrases.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from flakyfix.core.source import comments_in, span_of
from flakyfix.core.syntax import Function

# Characters of a sentence that are quoted to the user.
_MAX_QUOTE = 100

_ISSUE = re.compile(
    r"""(?ix)
      /(?:issues|pull|ticket)/(\d+)
    | \b(?:issues?|ticket|bug)(?:\ report)?[\ :]*\#?\ ?(\d+)\b(?![.,]\d)
    | \bgh[-\ ]?\#?(\d+)\b
    # One digit is mostly a place in a list, and six are a colour.
    | (?<!&)\#([1-9]\d{1,4})\b
    """
)
_NUMBERED_THING = re.compile(
    r"(?i)\b(?:test|case|step|example|sample|run|seed|row|eq\.?|equation|problem"
    r"|figure|table|chain|iteration|component|feature|point|item) ?#\d+"
)
_REGRESSION_TEST = re.compile(
    r"""(?ix)
      \bnon[-\ ]?regression\b(?!\ (?:estimator|model|task|problem|metric|target))
    # After any other word, as in "logistic regression test", it is the model.
    | (?: ^ | [(;,:]\ ? | \b(?:a|is|are|as|adds?|added|this|also)\ )
      regression[-\ ](?:tests?|guard|pin|check)
      (?: \ (?:for|of|to|that|against|from|where|case\ for)\b
        | \ ?[:(\#\u2013\u2014] | \ - )
    | \b(?:a|for|the)\ regression\ (?:introduced|reported|in\ v?\d+\.\d)
    | \b(?:against|fix(?:es|ed)?)\ (?:a|the)\ regression\ (?:where|in\ which)
    """
)
# On its own it may also head the second half of a test of classifiers and regressors.
_BARE_REGRESSION_TEST = re.compile(
    r"(?i)(?:^|\bis a |\()regression test(?: case)?[.!)]*$"
)
_BUG = re.compile(r"(?i)(?<![\w-])bug(?:fix)?\b")
_OLD_FAILURE = re.compile(
    r"""(?ix)
    (?<!\bis\ )(?<!\bare\ )(?<!\bbe\ )(?<!^)
    \bused\ to\ (?:crash|fail|raise|throw|hang|break|segfault|overflow|underflow
                  |diverge|deadlock|go\ into|be\ (?:wrong|broken|incorrect|biased))
    | \bpreviously,?\ (?:\w+\ )?(?:crashed|failed|raised|hung|overflowed|diverged)
    """
)
# These speak of a bug that is still there, is someone else's, or is only imagined.
_NOT_A_FIXED_BUG = re.compile(
    r"\b(?:TODO|FIXME|XXX)\b|(?i:\bwork(?:s|ing)?[- ]?around|\bupstream\b"
    r"|\bbecause of\b|\bdue to\b|\buntil\b|\bonce\b.*\bfixed\b|\bknown (?:bug|issue)"
    r"|\bflak(?:y|ed?|iness)\b)"
)
_DENIAL = re.compile(r"(?i)\bnot an? (?:\w+ )?(?:bug|regression)\b")
_IMAGINED = re.compile(r"(?i)\b(?:would|could|might|may|if|any|detects?)\b")
_NAME = re.compile(
    r"(?:^|_)(?:(?:issue|gh|ticket|bug)_?(\d+)|bug|bugfix|non_?regression)(?:_|$)"
)
_MARK = re.compile(r"mark\.(?:issue|bug|gh|github|ticket|regression_test)\b")
_FIX_SUBJECT = re.compile(
    r"(?i)^(?:\[\w+\+?\d?\] *|[\w./-]+: +)?(?:bug|bugfix|hotfix|fix(?:es|ed)?)\b(?!-)"
)
# A commit that fixes one of these fixes no behaviour of the library.
_CHORE = re.compile(
    r"(?i)\b(?:tests?|testing|flaky|typos?|lint\w*|docs?|docstrings?|documentation|ci"
    r"|format\w*|style|pep8|flake8|mypy|imports?|merge|conflicts?|deprecat\w+|build)\b"
)


@dataclass(frozen=True)
class Cue:
    words: str
    where: str
    issues: tuple[str, ...] = ()  # the numbers that it cites

    def __str__(self) -> str:
        words = self.words
        if len(words) > _MAX_QUOTE:
            words = words[:_MAX_QUOTE].rstrip() + "..."
        return f'"{words}" ({self.where})'


def cue_in_name(name: str, where: str) -> Cue | None:
    snake_case = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()
    match = _NAME.search(snake_case)
    if match is None:
        return None
    return Cue(name, where, tuple(filter(None, match.groups())))


def cue_in_text(text: str, where: str, citation_counts: bool = True) -> Cue | None:
    """With `citation_counts`, an issue's number or address is enough."""
    issues = cited_issues(text)
    sentences = re.split(r"(?<=[.!?])\s+(?=[A-Z])|\n\s*\n", text.strip())
    for sentence in (" ".join(sentence.split()) for sentence in sentences):
        if _DENIAL.search(sentence):
            continue
        if _REGRESSION_TEST.search(sentence):
            return Cue(sentence, where, issues)
        if _NOT_A_FIXED_BUG.search(text):
            continue
        names_bug = _BUG.search(sentence) and not _IMAGINED.search(sentence)
        cites_issue = citation_counts and cited_issues(sentence)
        if names_bug or cites_issue or _OLD_FAILURE.search(sentence):
            return Cue(sentence, where, issues)
    return None


def cue_in_function(path: str, source: bytes, function: Function) -> Cue | None:
    """From its name, marks, docstring or comments, those just above it included."""
    where = f"{path}:{function.lineno}"
    cue = cue_in_name(function.name, f"the name at {where}")
    if cue:
        return cue
    for decorator in function.decorator_list:
        mark = ast.unparse(decorator)
        if _MARK.search(mark):
            issues = tuple(re.findall(r"\d+", mark))
            return Cue(mark, f"{path}:{decorator.lineno}", issues)
    texts = [(function.body[0].lineno, ast.get_docstring(function) or "")]
    texts += _comments(source, function)
    is_about_models = "classif" in " ".join(text for _, text in texts).lower()
    for line, text in texts:
        cue = cue_in_text(text, f"{path}:{line}")
        if cue:
            return cue
        if not is_about_models and _BARE_REGRESSION_TEST.search(text.strip()):
            return Cue(" ".join(text.split()), f"{path}:{line}")
    return None


def cue_in_commit(message: str, where: str, changes_library: bool) -> Cue | None:
    """A number alone says nothing here: most merged commits carry one."""
    subject = message.partition("\n")[0]
    issues = cited_issues(message)
    is_fix = _FIX_SUBJECT.search(subject) or _BUG.search(subject)
    if is_fix and changes_library and not _CHORE.search(subject):
        return Cue(subject, where, issues)
    for line in message.splitlines():
        if _REGRESSION_TEST.search(line.strip("*- ")):
            return Cue(line.strip(), where, issues)
    return None


def cited_issues(text: str) -> tuple[str, ...]:
    matches = _ISSUE.finditer(_NUMBERED_THING.sub("", text))
    return tuple(dict.fromkeys(match[match.lastindex or 0] for match in matches))


def _comments(source: bytes, function: Function) -> Iterator[tuple[int, str]]:
    """Each run of comment lines as one text, with the number of its first line."""
    lines = source.splitlines(keepends=True)
    first, last = span_of(function)
    while first > 1 and lines[first - 2].lstrip().startswith(b"#"):
        first -= 1
    code = b"".join(lines[first - 1 : last]).decode(errors="replace")
    comments = [
        (first + at - 1, text.strip()) for at, text in comments_in(code).items()
    ]
    # Within a run of lines, the line number and the index grow together.
    for _, run in groupby(enumerate(comments), lambda pair: pair[1][0] - pair[0]):
        numbers, texts = zip(*(comment for _, comment in run), strict=True)
        yield numbers[0], "\n".join(texts)
