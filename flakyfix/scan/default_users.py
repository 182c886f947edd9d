"""Finds the other calls in test code that rely on a library's default."""

import ast
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from flakyfix.core.knobs import Knob

Span = tuple[str, int, int]  # a path, and a call's first line and column


def calls_with_default(
    knob: Knob, test_code: Iterable[str], read: Callable[[str], bytes]
) -> tuple[set[Span], set[Span]]:
    """The calls to which `knob` adds its keyword, and all like them that lack it."""
    own: dict[Span, ast.Call] = {}
    for site in knob.sites:
        around = [
            call
            for call in _calls(read(site.path))
            if call.lineno <= site.line <= (call.end_lineno or 0)
        ]
        own |= {(site.path, call.lineno, call.col_offset): call for call in around}
    # A line can hold several calls. The one whose end is nearest gets the keyword.
    source = read(knob.path).splitlines(keepends=True)

    def distance(call: ast.Call) -> int:
        start = sum(map(len, source[: (call.end_lineno or 1) - 1]))
        return abs(start + (call.end_col_offset or 0) - knob.offset)

    first = [call for (path, *_), call in own.items() if path == knob.path]
    if not first:
        return set(), set()
    model = min(first, key=distance)
    alike = {
        (path, call.lineno, call.col_offset)
        for path in test_code
        if _name(model).encode() in read(path)
        for call in _calls(read(path))
        if _name(call) == _name(model)
        and len(call.args) <= len(model.args)
        and not any(isinstance(each, ast.Starred) for each in call.args)
        and not any(each.arg in (None, knob.name) for each in call.keywords)
    }
    return alike & own.keys(), alike


def _calls(source: bytes) -> Iterator[ast.Call]:
    with suppress(SyntaxError, ValueError):
        yield from (n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Call))


def _name(call: ast.Call) -> str:
    return ast.unparse(call.func).rpartition(".")[2]
