"""Makes quiet numeric faults in the lines that a test covers. A fault that crashes is caught by any test."""

import ast
import math
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, cycle

from flakyfix.core.edits import Edit
from flakyfix.core.trials import Arc

_FACTORS = (1.05, 0.5, 1.2, 0.99, 1.5, 0.9, 1.02)
_WANTS_WHOLE_NUMBERS = {
    "range",
    "len",
    "zeros",
    "ones",
    "empty",
    "eye",
    "reshape",
    "view",
    "int",
    "arange",
    "format",
}
_NOT_ARITHMETIC = (
    ast.Raise,
    ast.Assert,
    ast.JoinedStr,
    ast.arguments,
    ast.Lambda,
    ast.Match,
)
_NUMERIC_CALLS = {
    "sum",
    "mean",
    "dot",
    "exp",
    "log",
    "sqrt",
    "normal",
    "uniform",
    "randn",
    "rand",
    "gauss",
    "random",
}


@dataclass(frozen=True)
class Fault:
    edit: Edit
    description: str


def sample(
    arcs: Iterable[Arc], read: Callable[[str], bytes], seed: int
) -> Iterator[Fault]:
    """Faults in random order, one to a line at first. Busy lines come sooner: that is where the work goes."""
    hits: Counter[tuple[str, int]] = Counter()
    for path, _, line, count in arcs:
        hits[path, line] += count
    generator = random.Random(seed)
    ranked = []
    for path in sorted({path for path, _ in hits}):
        try:
            source = read(path)
            spots = list(_spots(ast.parse(source)))
        except (OSError, SyntaxError, ValueError, RecursionError):
            continue
        generator.shuffle(spots)
        lines = source.splitlines(keepends=True)
        starts = [0, *accumulate(map(len, lines))]
        taken: Counter[int] = Counter()
        for node, kind in spots:
            last = node.end_lineno or node.lineno
            # ast counts columns in UTF-8, whatever the file's encoding.
            if (
                hits[path, node.lineno]
                and lines[node.lineno - 1].isascii()
                and lines[last - 1].isascii()
            ):
                start, end = (
                    starts[node.lineno - 1] + node.col_offset,
                    starts[last - 1] + (node.end_col_offset or 0),
                )
                weight = (1 + math.log10(hits[path, node.lineno])) ** 2
                order = taken[node.lineno], generator.expovariate(weight)
                ranked.append(
                    (order, path, node.lineno, start, source[start:end], kind)
                )
                taken[node.lineno] += 1
    for (_, path, line, start, old, kind), factor in zip(
        sorted(ranked), cycle(_FACTORS)
    ):
        multiplier = {"flipped": -1, "dropped": 0}.get(kind, factor)
        what = kind if kind in ("flipped", "dropped") else f"off by {factor - 1:+.0%}"
        text = " ".join(old.decode(errors="replace").split())[:60]
        yield Fault(
            Edit(path, start, old, b"((%b) * %r)" % (old, multiplier)),
            f"`{text}` {what} at {path}:{line}",
        )


def _spots(node: ast.AST) -> Iterator[tuple[ast.expr, str]]:
    if isinstance(node, _NOT_ARITHMETIC) or _called(node) in _WANTS_WHOLE_NUMBERS:
        return
    if (
        isinstance(node, ast.Constant)
        and isinstance(node.value, float)
        and abs(node.value) > 1e-4
    ):
        yield node, "scaled"
    elif (
        isinstance(node, ast.AugAssign)
        and isinstance(node.op, ast.Add | ast.Sub)
        and _is_numeric(node.value)
    ):
        yield from ((node.value, kind) for kind in ("scaled", "dropped"))
    elif (
        isinstance(node, ast.BinOp)
        and _is_numeric(node.left, literal=True)
        and _is_numeric(node.right, literal=True)
    ):
        if isinstance(node.op, ast.Mult | ast.Div | ast.Pow | ast.MatMult):
            yield node, "scaled"
        elif isinstance(node.op, ast.Add | ast.Sub) and _is_numeric(node.right):
            yield from ((node.right, kind) for kind in ("scaled", "flipped"))
    elif isinstance(node, ast.Call) and _called(node) in _NUMERIC_CALLS:
        yield node, "scaled"
    for child in (
        [node.value] if isinstance(node, ast.Subscript) else ast.iter_child_nodes(node)
    ):
        yield from _spots(child)


def _called(node: ast.AST) -> str:
    function = node.func if isinstance(node, ast.Call) else None
    return str(getattr(function, "attr", None) or getattr(function, "id", ""))


def _is_numeric(node: ast.expr, literal: bool = False) -> bool:
    """Whether it may be a quantity. A whole literal that is added, as in `i + 1`, is bookkeeping."""
    if isinstance(node, ast.Constant):
        return isinstance(node.value, float) or (literal and type(node.value) is int)
    return (
        not isinstance(node, ast.List | ast.Tuple | ast.JoinedStr | ast.ListComp)
        and _called(node) != "str"
    )
