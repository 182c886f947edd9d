import pytest

from flakyfix.core.edits import Edit
from flakyfix.scan.foreign_edits import adds_no_code

CASES = '@mark.parametrize("algo", ["a", "b"])\ndef test_it(algo):\n n = 9\n fit(n)'
COLUMN = (
    '@mark.parametrize("algo, n", [("a", 3), ("b", 9)])\n'
    "def test_it(algo, n: int):\n fit(n)"
)


@pytest.mark.parametrize(
    ("before", "after", "is_admitted"),
    [
        ("fit(10**4, int(5e6))", "fit(300, int(2e3))", True),
        ("run('train --epochs 10')", "run('train --epochs 2')", True),
        ("fit(X)", "fit(\n    X[:300],\n    steps=5,\n)", True),
        ("X, y = load()", "X, y = load()\nX, y = X[:30], y[:30]", True),
        ("fit(self.n, self.n)", "n = 5\nfit(n, n)", True),
        ("fit(STEPS // 2)", "fit(100 // 2)", True),
        (CASES, COLUMN, True),
        ("fit(9)", "fit(print())", False),
        ("fit(X)", "fit(X[print()])", False),
        ("fit(9)", "import os\nfit(9)", False),
        ("fit('a')", "fit = print\nfit('a')", False),
        ("fit(X)", "fit(X.secret)", False),
        ("run('train')", "run('other')", False),
        ("assert fit() < 1", "fit() < 1", False),
        ("assert fit() < 1", "assert fit() > 1", False),
        ("fit(9)", "fit(9", False),
    ],
)
def test_only_numbers_names_and_brackets_are_admitted(before, after, is_admitted):
    edit = Edit("test_it.py", 0, before.encode(), after.encode())
    assert adds_no_code(before.encode(), [edit]) is is_admitted
