"""Edits from an untrusted source. tests/scan/ holds it to our own rewrites too."""

import pytest

from flakyfix.edits.numbers_only import differ_in_numbers_only

CASES = '@parametrize("algo", [A, B])\ndef test(algo):\n    fit(algo, 500)'


def column(rows="(A, 5), (B, 500)", parameter="n", body="fit(algo, n)"):
    return (
        f'@parametrize("algo, n", [{rows}])\ndef test(algo, {parameter}):\n    {body}'
    )


@pytest.mark.parametrize(
    ("before", "after", "is_allowed"),
    [
        ("fit(500)", "fit(int(5e1) * 2)", True),
        ('run("--steps 500")', 'run("--steps 50")', True),
        ("fit(**more)", "fit(**more, steps=50)", True),
        ("fit(x, y[:9])", "fit(x[:50, :2], y[:9][:5])", True),
        ("fit(self.steps)", "fit(50)", True),
        ("X, y = load()", "X, y = load()\nX, y = X[:30], y[:30]", True),
        ("X = load()", "X = load()\nX = X[:30]", True),
        (CASES, column(), True),
        ("X, y = load()", "X, y = load()\nX, y = y[:30], X[:30]", False),
        ("fit(500)", "fit(run())", False),
        ("fit(500)", "fit(other)", False),
        ("fit(load())", "fit(50)", False),
        ("fit(500)", "fit(500, 50)", False),
        ("fit(500)", "fit(500, shell=True)", False),
        ("fit(500)", "fit(50)  # noqa", False),
        ("fit(500)", "fit(500", False),
        ("fit(x)", "fit(x[: run()])", False),
        ('run("--steps 500")', 'run("--steps 500; ls")', False),
        ("def test():\n    fit(x)", "def test():\n    n = run()\n    fit(n)", False),
        ("def test():\n    fit(x)", "def test():\n    fit = 1\n    fit(x)", False),
        ("def test():\n    fit(x)", "def test():\n    exec(x)\n    del exec", False),
        ("def test():\n    fit(x)", "def test(n):\n    fit(n)", False),
        (CASES, column(rows="(A, run()), (B, 500)"), False),
        (CASES, column(rows="(A, 5)"), False),
        (CASES, column(parameter="n: run()"), False),
        (CASES, column(body="fit(algo, n); run()"), False),
    ],
)
def test_only_numbers_may_change(before, after, is_allowed):
    assert differ_in_numbers_only(before.encode(), after.encode()) is is_allowed
