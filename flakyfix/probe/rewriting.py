"""What the rewriters of test code share."""

from __future__ import annotations

import ast
import re
from typing import Any, Union

ALIAS = "_flakyfix_"
Function = Union[ast.FunctionDef, ast.AsyncFunctionDef]
_COMPILED = re.compile(
    r"jit|script|vectorize|tf\.function|torch\.compile|cfunc"
)  # these reject our calls


def hook_call(name: str, at: ast.expr, *arguments: Any) -> ast.expr:
    nodes = [
        item if isinstance(item, ast.expr) else ast.Constant(item) for item in arguments
    ]
    return ast.copy_location(
        ast.Call(
            ast.Attribute(ast.Name(ALIAS, ast.Load()), name, ast.Load()), nodes, []
        ),
        at,
    )


def is_compiled(node: Function) -> bool:
    return any(
        _COMPILED.search(ast.unparse(getattr(each, "func", each)))
        for each in node.decorator_list
    )
