"""Makes faults in the lines of the project's library that a test covers.

None moves a line, so that the probe can switch it on in place.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from itertools import accumulate

from flakyfix.core.edits import Edit
from flakyfix.core.remarks import Remark, remark
from flakyfix.core.requests import Fault, FaultKind
from flakyfix.core.syntax import FILES_KEPT, Read, parsed, tree_of
from flakyfix.core.trials import Outcome

Line = tuple[str, int]  # a path, and a line in it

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
_WIDE_INTEGERS = re.compile(r"u?int(64|32)")
# A worktree is no sandbox, so code that removes files or starts programs stays whole.
_ACTS_OUTSIDE = re.compile(
    rb"\b(rmtree|unlink|rmdir|chdir|subprocess|os\.(remove|system|kill|rename|replace))\b"
)


class _Form(Enum):
    """The template of a fault. `%b` is the source, and probe/faults.py the helper."""

    SCALED = auto()
    RESULT = auto()  # of a function; only a bias is added to it
    FLIPPED = b"((%b) * -1)"
    ZEROED = b"((%b) * 0)"
    SKIPPED = b"if 0: %b"
    SHORTENED = b"_flakyfix_faults_.shortened((%b))"
    OTHER_AXIS = b"(1 - abs(%b))"
    FIRST_ROUND = b"_flakyfix_faults_.first((%b))"
    NARROW = b"(%b and 'int16')"


_KINDS = {
    _Form.SKIPPED: FaultKind.STRUCTURE,
    _Form.SHORTENED: FaultKind.STRUCTURE,
    _Form.OTHER_AXIS: FaultKind.STRUCTURE,
    _Form.FIRST_ROUND: FaultKind.SCALE,
    _Form.NARROW: FaultKind.SCALE,
}


@dataclass(frozen=True)
class Term:
    """An expression or a statement on a covered line, and a way to get it wrong."""

    line: Line
    offset: int
    source: bytes
    form: _Form

    @property
    def kind(self) -> FaultKind:
        return _KINDS.get(self.form, FaultKind.NUMERIC)

    @property
    def is_result(self) -> bool:
        return self.form is _Form.RESULT

    @property
    def is_biasable(self) -> bool:
        return self.form in (_Form.RESULT, _Form.SCALED)

    @property
    def is_loop(self) -> bool:
        return self.form is _Form.FIRST_ROUND

    def broken(self) -> Fault:
        assert isinstance(self.form.value, bytes)
        name = self.form.name.lower().replace("_", "-")
        return self._fault(self.form.value, remark(f"fault.{name}"))

    def times(self, factor: float) -> Fault:
        if not self.is_biasable:
            return self.broken()
        how = remark("fault.scaled", error=factor - 1)
        return self._fault(b"((%%b) * %r)" % factor, how)

    def plus(self, bias: float) -> Fault:
        return self._fault(b"((%%b) + %r)" % bias, remark("fault.biased", bias=bias))

    def _fault(self, template: bytes, how: Remark) -> Fault:
        text = " ".join(self.source.decode(errors="replace").split())
        where = "{}:{}".format(*self.line)
        shown = remark("fault.at", text=text[:_SHOWN_CHARACTERS], how=how, where=where)
        splice = Edit(self.line[0], self.offset, self.source, template % self.source)
        return Fault(self.kind, shown, self.line, splice)


def hits(run: Outcome) -> Counter[Line]:
    counts: Counter[Line] = Counter()
    for path, _, line, count in run.arcs:
        counts[path, line] = max(counts[path, line], count)  # steps may overlap
    return +counts  # without the lines of child processes, which faults may not reach


def overlap(one: Fault, other: Fault) -> bool:
    """Faults on one line or one call could undo each other."""
    if one.wrap and other.wrap:
        return one.wrap[:3] == other.wrap[:3]
    if not one.splice or not other.splice:
        return False
    first, second = sorted([one.splice, other.splice])
    meet = first.path == second.path and second.offset < first.offset + len(first.old)
    return meet or one.line == other.line


def terms(covered: Mapping[Line, int], read: Read) -> list[Term]:
    paths = sorted({path for path, _ in covered if parsed(path, read)})
    return [
        t for path in paths for t in _terms_in(path, read(path)) if t.line in covered
    ]


def is_unreadable(path: str, read: Read) -> bool:
    """A file that only a run has written is not part of the project."""
    with suppress(OSError):
        return tree_of(read(path)) is None
    return False


@lru_cache(FILES_KEPT)
def _terms_in(path: str, source: bytes) -> list[Term]:
    tree = tree_of(source)
    assert tree
    nodes = list(_quantities(tree))
    if not _ACTS_OUTSIDE.search(source):
        nodes += _structures(tree)
    lines = source.splitlines(keepends=True)
    starts = [0, *accumulate(map(len, lines))]
    found = []
    for node, form in nodes:
        first, last = node.lineno, node.end_lineno or node.lineno
        # ast counts columns in UTF-8, whatever the file's encoding.
        if not (lines[first - 1].isascii() and lines[last - 1].isascii()):
            continue
        if form is _Form.SKIPPED and lines[first - 1][: node.col_offset].strip():
            continue  # no `if` can stand there
        start = starts[first - 1] + node.col_offset
        end = starts[last - 1] + (node.end_col_offset or 0)
        found.append(Term((path, first), start, source[start:end], form))
    return found


_Found = tuple[ast.expr | ast.stmt, _Form]


def _structures(tree: ast.AST) -> Iterator[_Found]:
    for node in ast.walk(tree):
        match node:
            case ast.Expr(value=ast.Call()) | ast.AugAssign():
                yield node, _Form.SKIPPED
            case ast.Assign(targets=[ast.Subscript()]):
                yield node, _Form.SKIPPED
            case ast.Assign(targets=[ast.Attribute()], value=value) if _is_computed(
                value
            ):
                yield value, _Form.SHORTENED
            case ast.Return(value=ast.expr() as value) if _may_be_data(value):
                yield value, _Form.SHORTENED
            case ast.keyword("axis" | "dim", ast.Constant(value=0 | 1) as axis):
                yield axis, _Form.OTHER_AXIS
            case ast.Subscript(
                ast.Attribute(attr="shape"), ast.Constant(0 | 1) as axis
            ):
                yield axis, _Form.OTHER_AXIS
            case ast.For(iter=rounds) | ast.comprehension(iter=rounds, is_async=0):
                yield rounds, _Form.FIRST_ROUND
            case ast.keyword("dtype", dtype) | ast.Call(
                ast.Attribute(attr="astype"), [dtype, *_]
            ) if _WIDE_INTEGERS.search(ast.unparse(dtype)):
                yield dtype, _Form.NARROW


def _is_computed(node: ast.expr) -> bool:
    return isinstance(node, ast.Call | ast.BinOp | ast.Subscript | ast.ListComp)


def _may_be_data(node: ast.expr) -> bool:
    return isinstance(node, ast.ListComp | ast.Tuple) or _is_quantity(node)


def _quantities(node: ast.AST) -> Iterator[_Found]:
    if isinstance(node, _NOT_ARITHMETIC) or _called(node) in _WANTS_WHOLE_NUMBERS:
        return
    yield from _own_quantities(node)
    if isinstance(node, ast.Subscript):
        yield from _quantities(node.value)  # a faulty index only crashes
        return
    for child in ast.iter_child_nodes(node):
        yield from _quantities(child)


def _own_quantities(node: ast.AST) -> list[_Found]:
    match node:
        case ast.Constant(value=float(value)) if abs(value) > _SMALLEST_CONSTANT:
            return [(node, _Form.SCALED)]
        case ast.AugAssign(op=ast.Add() | ast.Sub(), value=step) if _is_quantity(step):
            return [(step, _Form.SCALED), (step, _Form.ZEROED)]
        case ast.BinOp(left=left, right=right) if not _are_operands(left, right):
            return []
        case ast.BinOp(op=ast.Mult() | ast.Div() | ast.Pow() | ast.MatMult()):
            return [(node, _Form.SCALED)]
        case ast.BinOp(op=ast.Add() | ast.Sub(), right=right) if _is_quantity(right):
            return [(right, _Form.SCALED), (right, _Form.FLIPPED)]
        case ast.Compare(
            ops=[ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()], comparators=[limit]
        ):
            return [(limit, _Form.SCALED)] if _is_quantity(limit) else []
        case ast.Call() if _called(node) in _NUMERIC_CALLS:
            return [(node, _Form.SCALED)]
        case ast.Return(value=ast.Tuple(elts=parts)):
            return [(part, _Form.RESULT) for part in parts if _is_quantity(part)]
        case ast.Return(value=ast.expr() as result) if _is_quantity(result):
            return [(result, _Form.RESULT)]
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
