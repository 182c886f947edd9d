"""Nothing suggests that the old number was the point of the test.

No run can settle that, so a sign of it leaves a draft with one question.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product
from typing import NamedTuple

from flakyfix.core.findings import lacks_evidence, passes
from flakyfix.core.knobs import Knob
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Remark, remark
from flakyfix.core.syntax import Function, last_name
from flakyfix.core.trials import Case
from flakyfix.edits.literal import LiteralSite
from flakyfix.proof import sources
from flakyfix.proof.change import Change, Findings, Guard
from flakyfix.proof.faults.library import hits
from flakyfix.proof.guards import defaults
from flakyfix.proof.guards.regime import follows

# These are matched against lower-case words with single spaces between them.
_ABOUT_SCALE = (
    r"(over|under)flow\w*|memory|leak\w*|stress|scalab\w+|colli(de|sion)s?|chunk\w*"
    r"|(large|big|huge|long|many) (n|data\w*|input|array|matri\w+|file|sample|size"
    r"|number|sequence|series|graph|row|point|value|item|element|scale|batch)s?"
)
_NAME_ABOUT_SCALE = re.compile(rf"\b({_ABOUT_SCALE}|huge)\b|\b(large|big)$")
_COMMENT_ABOUT_SCALE = re.compile(
    rf"\b({_ABOUT_SCALE}|(more|larger|bigger|greater|longer) than|exceed\w*"
    r"|multiple of|divisible|prime|trigger\w*|reproduce\w*|on purpose|deliberate\w*)\b"
)
# In a comment above the line, these words are mostly about what the test asserts.
_NOTE_ABOUT_SCALE = re.compile(r"\b(at least|must be|has to be|needs to be)\b")
_MEASURES = re.compile(
    r"\b(tracemalloc|getrusage|memory_info|getsizeof|perf_counter|process_time"
    r"|monotonic|timeit|time\.time)\b"
)
_COUNTS_DISTINCT = re.compile(
    r"len\((set\(|\{|[\w.]*unique\().*== *[A-Za-z_]|== *len\((set\(|[\w.]*unique\()"
)
_DRAWS = re.compile(
    r"rand|rng|seed|sample|choice|shuffle|permut|uniform|normal$|gauss|integers|uuid|token|rvs"
)
_PAIRINGS = ("enumerate", "zip", "product")
_ROUND_DIGITS = 2  # significant ones
_ROUND_STEP = 25
_LARGEST_PARAMETER = 99  # a width or a weight is seldom a larger whole number


class Question(NamedTuple):
    case: Case
    knob: Knob
    remark: Remark


def check(change: Change) -> Findings:
    first = next(questions(change), None)
    if first:
        yield first.case, lacks_evidence(Reason.NEEDS_ANSWER, first.remark)
    elif change.cuts and change.cases:
        yield change.cases[0], passes(remark("purpose.no-sign"))


def questions(change: Change) -> Iterator[Question]:
    """The first about each cut number, in each test function."""
    for case, *_ in change.families:
        for knob in sources.open_cuts(change, case):
            for asked in islice(_questions(change, case, knob), 1):
                yield Question(case, knob, asked)


def _questions(change: Change, case: Case, knob: Knob) -> Iterator[Remark]:
    facts = {"name": knob.name, "old": knob.value}
    said = _NAME_ABOUT_SCALE.search(_words(case.function.rpartition("::")[2]))
    *above, beside = map(_words, _comments(change, knob))
    said = said or _COMMENT_ABOUT_SCALE.search(" ".join([*above, beside]))
    said = said or _NOTE_ABOUT_SCALE.search(beside)
    if said:
        yield remark("question.words", **facts, words=said[0])
    if not knob.is_added and not _is_round(int(knob.value)):
        yield remark("question.unround", **facts)
    for text in change.baseline(case).look.reached.values():
        if _COUNTS_DISTINCT.search(text) and not text.endswith(("classes", "clusters")):
            yield remark("question.distinct", **facts, assertion=text)
    for path, function in sources.functions(change, case, knob):
        measure = _MEASURES.search(ast.unparse(function))
        if measure:
            yield remark("question.measures", **facts, call=measure[0])
        for loop in _loops_over_fresh_inputs(function, knob):
            yield remark("question.loop", **facts, where=f"{path}:{loop.lineno}")
    if _is_no_count(change, case, knob):
        yield remark("question.fraction", **facts, fraction=change.values[knob] + 0.5)
    yield from defaults.questions(change, case, knob)


def _is_no_count(change: Change, case: Case, knob: Knob) -> bool:
    """A width or a weight can save time too, but by making it another problem."""
    look, new = change.baseline(case).look, change.values[knob]
    is_plain = all(isinstance(site, LiteralSite) for site in knob.sites)
    is_small = isinstance(knob.value, int) and knob.value <= _LARGEST_PARAMETER
    if not (knob.is_candidate and is_plain and is_small):
        return False
    changed, share = change.committed[case], new / knob.value
    after = hits(changed)
    if any(n and follows(n, after.get(at, 0), share) for at, n in hits(look).items()):
        return False
    # A length has to follow exactly. What is left of a narrower peak does so roughly.
    lengths = product(set(look.lengths) - set(changed.lengths), changed.lengths)
    if any(abs(now - old * share) < 1 for old, now in lengths):
        return False
    sites = tuple(replace(site, value=float(site.value)) for site in knob.sites)
    values = {each: value for each, value in change.setting.items() if each != knob}
    values[replace(knob, sites=sites)] = new + 0.5
    request = replace(change.as_committed(), values=values)
    return change.lab.run_one(case, request).passed


def _words(text: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    return " ".join(re.findall(r"[a-z]+", spaced))


def _comments(change: Change, knob: Knob) -> list[str]:
    """The lines of comment just above the number, and last that on its own line."""
    lines = change.suite.read(knob.path).decode(errors="replace").split("\n")
    first = knob.line - 1
    while first and lines[first - 1].lstrip().startswith("#"):
        first -= 1
    return [line.partition("#")[2] for line in lines[first : knob.line]]


def _is_round(value: int) -> bool:
    """Such as 1200, 375, 4096 or 768. Not so 10007 or 257."""
    is_binary = value.bit_count() <= 2 and value % 16 == 0
    is_short = len(str(value).rstrip("0")) <= _ROUND_DIGITS
    return is_binary or is_short or value % _ROUND_STEP == 0


def _loops_over_fresh_inputs(function: Function, knob: Knob) -> Iterator[ast.stmt]:
    """Loops of `knob` rounds that draw and assert in each, and so hunt a rare input."""
    for node in ast.walk(function):
        counts: list[ast.expr] = []
        if isinstance(node, ast.For) and any(map(_is_assertion, ast.walk(node))):
            counts = [node.iter]
        elif isinstance(node, ast.Assert) and ast.unparse(node.test).startswith("all("):
            loops = (n for n in ast.walk(node) if isinstance(n, ast.comprehension))
            counts = [loop.iter for loop in loops]
        counts = [each for each in counts if not _lists_its_values(each)]
        is_counted = any(_spells(n, knob) for each in counts for n in ast.walk(each))
        if is_counted and any(map(_makes_input, ast.walk(node))):
            assert isinstance(node, ast.stmt)
            yield node


def _lists_its_values(looped: ast.expr) -> bool:
    """A loop over `[5, 10]` has two rounds, whatever becomes of those numbers."""
    if isinstance(looped, ast.Call) and last_name(looped) in _PAIRINGS:
        return all(map(_lists_its_values, looped.args))
    is_list = isinstance(looped, ast.List | ast.Tuple)
    return is_list and not any(isinstance(n, ast.Starred) for n in ast.walk(looped))


def _is_assertion(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return last_name(node).lstrip("_").startswith(("assert", "check"))
    return isinstance(node, ast.Assert)


def _spells(node: ast.AST, knob: Knob) -> bool:
    return last_name(node) == knob.name or sources.whole_number(node) == knob.value


def _makes_input(node: ast.AST) -> bool:
    """A draw, or a plain function that needs no variable to give something."""
    if not isinstance(node, ast.Call):
        return False
    given = [*node.args, *(keyword.value for keyword in node.keywords)]
    is_factory = isinstance(node.func, ast.Name) and not given
    names = [last_name(node), ast.unparse(node.func).partition(".")[0]]
    names += [each.id for each in given if isinstance(each, ast.Name)]
    names += [keyword.arg or "" for keyword in node.keywords]
    return is_factory or any(_DRAWS.search(n) and not n.startswith("n_") for n in names)


GUARD = Guard("purpose", 3, check)
