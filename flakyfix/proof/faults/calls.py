"""Makes faults in what the calls of a test return.

They reach compiled and installed code, whose own lines cannot be changed.
"""

import ast
import builtins
import math
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from flakyfix.core.remarks import Remark, remark
from flakyfix.core.requests import Fault, FaultKind
from flakyfix.core.syntax import Function
from flakyfix.core.trials import Wrap

# These belong to the test's own bookkeeping, or to the check.
_NOT_UNDER_TEST = re.compile(
    r"(^|\.)(pytest|time|warnings|assert\w*|\w*close|approx)\b"
)


@dataclass(frozen=True)
class Call:
    path: str
    line: int
    callee: str
    ordinal: int  # among the file's calls of that callee

    @property
    def is_arithmetic(self) -> bool:
        """Such as `np.sqrt`, with which a tolerance is computed from a number."""
        return self.callee.rpartition(".")[2] in (*vars(math), "power")

    def plus(self, bias: float) -> Fault:
        return self._fault("plus", bias, remark("fault.biased", bias=bias))

    def times(self, factor: float) -> Fault:
        return self._fault("times", factor, remark("fault.scaled", error=factor - 1))

    def shortened(self) -> Fault:
        return self._fault("shortened", 0, remark("fault.shortened"))

    def _fault(self, operation: str, amount: float, how: Remark) -> Fault:
        where = f"{self.path}:{self.line}"
        shown = remark("fault.result", callee=self.callee, how=how, where=where)
        wrap = Wrap(self.path, self.callee, self.ordinal, operation, amount)
        return Fault(FaultKind.NUMERIC, shown, wrap=wrap)


def calls_in(
    tree: ast.Module, path: str, lines: Collection[int], names: Collection[str]
) -> list[Call]:
    """Those whose results are used, in the functions that hold any of `lines`.

    Calls that stand on such a line or mention one of `names` go first.
    """
    ordinals: Counter[str] = Counter()
    found: dict[ast.AST, Call] = {}
    for node in ast.walk(tree):  # probe/rewriting.py counts in the same order
        if isinstance(node, ast.Call):
            callee = _dotted(node.func)
            found[node] = Call(path, node.lineno, callee, ordinals[callee])
            ordinals[callee] += 1
    ranks = {}
    for function in ast.walk(tree):
        if not isinstance(function, Function):
            continue
        if any(function.lineno <= line <= (function.end_lineno or 0) for line in lines):
            nodes = [node for each in function.body for node in ast.walk(each)]
            unused = {node.value for node in nodes if isinstance(node, ast.Expr)}
            for node in nodes:
                if node in found and node not in unused and _is_under_test(found[node]):
                    words = {
                        getattr(n, "id", getattr(n, "arg", "")) for n in ast.walk(node)
                    }
                    ranks[found[node]] = words.isdisjoint(names), -found[node].line
    return sorted(ranks, key=ranks.__getitem__)


def _is_under_test(call: Call) -> bool:
    name = call.callee
    return bool(name) and not (hasattr(builtins, name) or _NOT_UNDER_TEST.search(name))


def _dotted(node: ast.expr) -> str:
    """Such as `np.mean`. The parts that are no names are empty."""
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""
