"""Code for a newer Python is read with its numbers in their places."""

import ast

import pytest

from flakyfix.core.parsing import parse

NEWER = [
    "try: pass\nexcept KeyError, errors(1, 2), OSError: fit(4000)",
    "try: pass\nexcept* KeyError, OSError:  # a, b\n    fit(4000)",
    "def first[T: (int, str), *É](items: list[T]): fit(4000)",
    "class Box[\n    T = int,  # ]\n](Base): fit(4000)",
    "type Pair[T] = tuple[T, T]; fit(4000)",
    'name = f"{row["é"]:#>{width}} {{" "more"; fit(4000)',
    'name = f"{", ".join(f"{x!r}" for x in "}")}\\n"; fit(4000)',
    'name = f"{\n    row  # it\'s "here"\n}"; fit(4000)',
    "query = t'a {b}' rt'''\n{c}'''; fit(4000)",
    "lazy import json\nlazy from os import path; fit(4000)",
]


@pytest.mark.parametrize("code", NEWER)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_call_keeps_its_place(code, newline):
    source = f"'except a, b'\n{code}\n".replace("\n", newline).encode()
    (call,) = (
        node
        for node in ast.walk(parse(source))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "fit"
    )
    line = source.splitlines()[call.lineno - 1]
    assert line[call.col_offset : call.end_col_offset] == b"fit(4000)"


def test_trees_differ_if_a_replaced_piece_does():
    assert ast.dump(parse("t'{keep()}'")) != ast.dump(parse("t'{drop()}'"))


@pytest.mark.parametrize("code", ["def f(:", "x = 'a", "f'{a", "def f[T", "t'{a}' +"])
def test_broken_code_is_still_refused(code):
    with pytest.raises(SyntaxError):
        parse(code)


def test_the_names_in_a_newer_string_are_still_seen():
    tree = parse("""é = f"{a}" f"{rows["x"] if not sizes.N else 0}", 'b'""")
    assert {"a", "rows", "sizes.N"} <= set(map(ast.unparse, ast.walk(tree)))
    assert ast.unparse(tree).endswith(", 'b')")
