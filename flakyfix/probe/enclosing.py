"""Recognises the commonest case: each site lies in a test that no other code can call.

No other test needs to run then, which spares most of the cost of observing reach.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Mapping

from .derived import FUNCTIONS, Line, lines_of

# With one of these, code can call a function without spelling its name.
_REFLECTION = re.compile(
    rb"\b(?:getattr|getmembers|globals|locals|vars|exec|eval)\(|__dict__"
)


def enclosing_functions(
    sources: Mapping[str, bytes], sites: Iterable[Line]
) -> set[str] | None:
    """The names of the functions around `sites`, if nothing but pytest can call them.

    `sources` is all the test code that was imported.
    """
    code = b"\n".join(sources.values())
    if _REFLECTION.search(code):
        return None
    names = set()
    for path, line in sites:
        function = _outermost_function(ast.parse(sources.get(path, b"")), line)
        if function is None or _is_mentioned(function.name, code):
            return None
        # A decorator of the project's own may hand the function to other tests.
        for decorator in function.decorator_list:
            if _is_defined(decorator, code):
                return None
        names.add(function.name)
    return names


def _outermost_function(
    tree: ast.Module, line: int
) -> ast.FunctionDef | ast.AsyncFunctionDef | None:
    for node in ast.walk(tree):
        if isinstance(node, FUNCTIONS) and line in lines_of(node):
            return node
    return None


def _is_mentioned(name: str, code: bytes) -> bool:
    return bool(re.search(rb"(?<!def )\b%s\b" % re.escape(name.encode()), code))


def _is_defined(decorator: ast.expr, code: bytes) -> bool:
    callee = ast.unparse(decorator).partition("(")[0].rpartition(".")[2]
    return bool(re.search(rb"(?:def|class) %s\b" % re.escape(callee.encode()), code))
