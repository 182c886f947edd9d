"""Where a new keyword goes in a call."""

import pytest

from flakyfix.core.edits import apply
from flakyfix.core.knobs import Knob, edits_for
from flakyfix.edits.buffer import EditedFile
from flakyfix.edits.keyword import keyword_site
from flakyfix.edits.numbers_only import verify_edits

LONG = "x" * 90


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f()", "f(m=5, n=5)"),
        ("f (  # why\n)", "f (  # why\nm=5, n=5)"),
        (f"f({LONG})  # why", f"f({LONG}, m=5, n=5)  # why"),
        ("f((a),)", "f((a), m=5, n=5,)"),
        ("f(k=(\n  a  # )\n))", "f(k=(\n  a  # )\n), m=5, n=5)"),
        ("f(k=1, *a)", "f(k=1, *a, m=5, n=5)"),
        ("f(**k)", "f(m=5, n=5, **k)"),
        ("f(\n  a, b,\n)", "f(\n  a, b, m=5, n=5,\n)"),
        ("f(\n  a,\n  b,  # b\n)", "f(\n  a,\n  b,  # b\n  m=5,\n  n=5,\n)"),
        ("f(\n  a,\n  b)", "f(\n  a,\n  b,\n  m=5,\n  n=5)"),
        ("f(\n  a,\n  b  # b\n)", "f(\n  a,\n  b, m=5, n=5  # b\n)"),
        ("f(\n  a,\n  **k,\n)", "f(\n  a,\n  m=5,\n  n=5,\n  **k,\n)"),
    ],
)
def test_the_smallest_diff(before, after, newline):
    source = f"{before}\n".replace("\n", newline).encode()
    file = EditedFile("test_a.py", source)
    [call] = file.calls.values()
    knobs = [Knob((keyword_site(file, call, n, 50),), n, "work", 50) for n in "mn"]
    edits = edits_for(dict.fromkeys(knobs, 5))
    verify_edits(source, edits)
    assert apply(source, edits).decode() == f"{after}\n".replace("\n", newline)
