"""Finds the other tests that may rely on a library's default."""

import ast
from collections.abc import Collection, Iterable, Iterator

from flakyfix.core.knobs import Knob
from flakyfix.core.syntax import Function, Read, last_name, parsed


def default_users(
    knob: Knob, further: Collection[str], test_code: Iterable[str], read: Read
) -> Iterator[tuple[str, str]]:
    """The path and function of each call that lacks the keyword that `knob` adds.

    Those are calls of the same callee, or of one of the `further` names.
    """
    own = _edited_call(knob, read)
    if own is None:
        return
    names = {last_name(own), *further}
    edited = {(site.path, site.line) for site in knob.sites}

    def uses_default(call: ast.Call) -> bool:
        is_same = last_name(call) == last_name(own)
        return (
            last_name(call) in names
            and not (is_same and len(call.args) > len(own.args))
            and not any(isinstance(each, ast.Starred) for each in call.args)
            and not any(each.arg in (None, knob.name) for each in call.keywords)
        )

    for path in sorted(test_code, key=lambda path: (path != knob.path, path)):
        if any(name.encode() in read(path) for name in names):
            for function in _nodes(path, read):
                if isinstance(function, Function) and any(
                    uses_default(call) and (path, call.lineno) not in edited
                    for call in ast.walk(function)
                    if isinstance(call, ast.Call)
                ):
                    yield path, function.name


def _edited_call(knob: Knob, read: Read) -> ast.Call | None:
    """Several calls can start on its line. The innermost around its place gets it."""
    before = read(knob.path)[: knob.offset].splitlines(keepends=True) or [b""]
    place = len(before), len(before[-1])
    around = [
        call
        for call in _nodes(knob.path, read)
        if isinstance(call, ast.Call)
        and call.lineno == knob.line
        and (call.func.end_lineno or 0, call.func.end_col_offset or 0) < place
        and place < (call.end_lineno or 0, call.end_col_offset or 0)
    ]
    return around[-1] if around else None


def _nodes(path: str, read: Read) -> Iterable[ast.AST]:
    tree = parsed(path, read)
    return ast.walk(tree) if tree else ()
