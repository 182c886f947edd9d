"""The keywords that a call may get through `**`, as far as the source shows."""

import ast
import re
from collections.abc import Iterator

from flakyfix.core.syntax import Function, last_name
from flakyfix.edits.buffer import EditedFile


def keys_of(file: EditedFile, mapping: ast.expr) -> Iterator[str | None]:
    """None stands for any key."""
    if isinstance(mapping, ast.Name):
        match _only_binding(file, mapping):
            case ast.Assign(targets=[ast.Name(id=mapping.id)], value=value):
                mapping = value
            case ast.arguments() as parameters:
                cases = _cases(file.parents[parameters], mapping.id)
                if cases:
                    yield from _words_in(cases)
                    return
    match mapping:
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords):
            yield from (keyword.arg for keyword in keywords)
        case ast.Dict(keys=keys):
            yield from (
                str(k.value) if isinstance(k, ast.Constant) else None for k in keys
            )
        case _:
            yield None


def _only_binding(file: EditedFile, variable: ast.Name) -> ast.AST | None:
    """The one node that mentions a variable, other than to unpack it."""
    *_, outermost, module = file.ancestors(variable)
    functions = [n for n in file.ancestors(variable) if isinstance(n, Function)]
    for region in (functions[-1] if functions else outermost, module):
        mentions = [
            file.parents[node]
            for node in ast.walk(region)
            if variable.id == getattr(node, "id", None)
            or (isinstance(node, ast.arg) and node.arg == variable.id)
        ]
        others = [node for node in mentions if not _is_unpacking(node)]
        if others:
            return None if others[1:] else others[0]
    return None


def _is_unpacking(node: ast.AST) -> bool:
    return isinstance(node, ast.keyword) and node.arg is None


def _cases(function: ast.AST, name: str) -> ast.expr | None:
    """The list from which `parametrize` fills a parameter directly."""
    for mark in function.decorator_list if isinstance(function, Function) else ():
        match mark:
            case ast.Call(args=[names, cases], keywords=options) if (
                last_name(mark) == "parametrize"
                and name in re.findall(r"\w+", ast.unparse(names))
                and all(option.arg != "indirect" for option in options)
            ):
                return cases
    return None


def _words_in(cases: ast.expr) -> Iterator[str | None]:
    """Any string or keyword may be a key, and a variable may hold others."""
    called = {
        part
        for call in ast.walk(cases)
        if isinstance(call, ast.Call) and (call.args or call.keywords)
        for part in ast.walk(call.func)
    }
    for node in ast.walk(cases):
        if isinstance(node, ast.Constant):
            yield str(node.value)
        elif isinstance(node, ast.keyword):
            yield node.arg
        elif isinstance(node, ast.Name) and node not in called:
            yield None
