"""Makes numeric faults in the lines that a test covers.

They are quiet ones, since a fault that crashes is caught by any test.
"""

import ast
import math
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import accumulate, cycle

from flakyfix.core.edits import Edit
from flakyfix.core.remarks import Remark, remark
from flakyfix.core.trials import Arc

Read = Callable[[str], bytes]

# Slight and gross errors alternate, so that a few faults hold some of each.
_FACTORS = (1.05, 0.5, 1.2, 0.99, 1.5, 0.9, 1.02)
_SMALLEST_CONSTANT = 1e-4  # smaller ones are jitter, or guard a division
_SHOWN_CHARACTERS = 60
_WANTS_WHOLE_NUMBERS = set(
    "range len zeros ones empty eye reshape view int arange format".split()
)
_NUMERIC_CALLS = set(
    "sum mean dot exp log sqrt normal uniform randn rand gauss random".split()
)
_NOT_ARITHMETIC = (
    ast.Raise,
    ast.Assert,
    ast.JoinedStr,
    ast.arguments,
    ast.Lambda,
    ast.Match,
)
_NOT_QUANTITIES = (
    ast.List,
    ast.Tuple,
    ast.Dict,
    ast.JoinedStr,
    ast.ListComp,
    ast.Compare,
    ast.BoolOp,
)


class _Kind(Enum):
    SCALED = auto()
    FLIPPED = auto()
    DROPPED = auto()
    RETURNED = auto()  # a function's result, which only a bias is added to


@dataclass(frozen=True)
class Fault:
    edit: Edit
    description: Remark = field(compare=False)


@dataclass(frozen=True)
class Term:
    """An expression on a covered line that may be a quantity."""

    path: str
    line: int
    offset: int
    source: bytes
    hits: int
    kind: _Kind

    def times(self, factor: float) -> Fault:
        if self.kind is _Kind.FLIPPED:
            return self._fault(b"* -1", remark("fault.flipped"))
        if self.kind is _Kind.DROPPED:
            return self._fault(b"* 0", remark("fault.dropped"))
        return self._fault(b"* %r" % factor, remark("fault.scaled", error=factor - 1))

    def plus(self, bias: float) -> Fault:
        return self._fault(b"+ %r" % bias, remark("fault.biased", bias=bias))

    def _fault(self, operation: bytes, how: Remark) -> Fault:
        new = b"((%b) %b)" % (self.source, operation)
        text = " ".join(self.source.decode(errors="replace").split())
        where = f"{self.path}:{self.line}"
        shown = remark("fault.at", text=text[:_SHOWN_CHARACTERS], how=how, where=where)
        return Fault(Edit(self.path, self.offset, self.source, new), shown)


def sample(arcs: Iterable[Arc], read: Read, seed: int) -> Iterator[Fault]:
    """Faults in random order, one to a line at first.

    Busy lines come sooner, since that is where the work goes.
    """
    generator = random.Random(seed)
    terms = [term for term in _terms(arcs, read) if term.kind is not _Kind.RETURNED]
    generator.shuffle(terms)
    taken: Counter[tuple[str, int]] = Counter()
    ranks = {}
    for term in terms:
        weight = (1 + math.log10(term.hits)) ** 2
        ranks[term] = taken[term.path, term.line], generator.expovariate(weight)
        taken[term.path, term.line] += 1
    for term, factor in zip(sorted(terms, key=ranks.__getitem__), cycle(_FACTORS)):
        yield term.times(factor)


def terms_to_bias(arcs: Sequence[Arc], read: Read) -> list[Term]:
    """Those nearest to the assertions first: results, the least busy, the outermost.

    Arcs come in the order of their first use, and an outer function returns last.
    """
    files = list(dict.fromkeys(path for path, *_ in arcs))
    left_at = {(path, start): at for at, (path, start, _, _) in enumerate(arcs)}

    def distance(term: Term) -> tuple[bool, int, int, int]:
        is_result, last = (
            term.kind is _Kind.RETURNED,
            left_at.get((term.path, term.line)),
        )
        return not is_result, term.hits, files.index(term.path), -(last or 0)

    kinds = (_Kind.RETURNED, _Kind.SCALED)
    terms = sorted((t for t in _terms(arcs, read) if t.kind in kinds), key=distance)
    distinct = {(term.path, term.offset, term.source): term for term in terms}
    return list(distinct.values())


def overlap(one: Fault, other: Fault) -> bool:
    first, second = sorted([one.edit, other.edit])
    return first.path == second.path and second.offset < first.offset + len(first.old)


def _terms(arcs: Iterable[Arc], read: Read) -> Iterator[Term]:
    hits: Counter[tuple[str, int]] = Counter()
    for path, _, line, count in arcs:
        hits[path, line] += count
    for path in sorted({path for path, _ in hits}):
        try:
            source = read(path)
            nodes = list(_quantities(ast.parse(source)))
        except (OSError, SyntaxError, ValueError, RecursionError):
            continue
        lines = source.splitlines(keepends=True)
        starts = [0, *accumulate(map(len, lines))]
        for node, kind in nodes:
            first, last = node.lineno, node.end_lineno or node.lineno
            # ast counts columns in UTF-8, whatever the file's encoding.
            is_ascii = lines[first - 1].isascii() and lines[last - 1].isascii()
            if hits[path, first] and is_ascii:
                start = starts[first - 1] + node.col_offset
                end = starts[last - 1] + (node.end_col_offset or 0)
                text = source[start:end]
                yield Term(path, first, start, text, hits[path, first], kind)


def _quantities(node: ast.AST) -> Iterator[tuple[ast.expr, _Kind]]:
    if isinstance(node, _NOT_ARITHMETIC) or _called(node) in _WANTS_WHOLE_NUMBERS:
        return
    yield from _own_quantities(node)
    if isinstance(node, ast.Subscript):
        yield from _quantities(node.value)  # a faulty index only crashes
        return
    for child in ast.iter_child_nodes(node):
        yield from _quantities(child)


def _own_quantities(node: ast.AST) -> list[tuple[ast.expr, _Kind]]:
    match node:
        case ast.Constant(value=float(value)) if abs(value) > _SMALLEST_CONSTANT:
            return [(node, _Kind.SCALED)]
        case ast.AugAssign(op=ast.Add() | ast.Sub(), value=step) if _is_quantity(step):
            return [(step, _Kind.SCALED), (step, _Kind.DROPPED)]
        case ast.BinOp(left=left, right=right) if not _are_operands(left, right):
            return []
        case ast.BinOp(op=ast.Mult() | ast.Div() | ast.Pow() | ast.MatMult()):
            return [(node, _Kind.SCALED)]
        case ast.BinOp(op=ast.Add() | ast.Sub(), right=right) if _is_quantity(right):
            return [(right, _Kind.SCALED), (right, _Kind.FLIPPED)]
        case ast.Call() if _called(node) in _NUMERIC_CALLS:
            return [(node, _Kind.SCALED)]
        case ast.Return(value=ast.Tuple(elts=parts)):
            return [(part, _Kind.RETURNED) for part in parts if _is_quantity(part)]
        case ast.Return(value=ast.expr() as result) if _is_quantity(result):
            return [(result, _Kind.RETURNED)]
    return []


def _called(node: ast.AST) -> str:
    match node:
        case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name)):
            return name
    return ""


def _are_operands(*nodes: ast.expr) -> bool:
    return all(_is_quantity(node) or _is_whole_literal(node) for node in nodes)


def _is_whole_literal(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) is int


def _is_quantity(node: ast.expr) -> bool:
    """Whether it may be one. A whole literal, as in `i + 1`, is bookkeeping."""
    if isinstance(node, ast.Constant):
        return isinstance(node.value, float)
    if isinstance(node, ast.Starred) or getattr(node, "id", "") == "self":
        return False
    return not isinstance(node, _NOT_QUANTITIES) and _called(node) != "str"
