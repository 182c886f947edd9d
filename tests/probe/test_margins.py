import pytest
from harness import bench
from projects import Project

# statement -> (value, bound, whether the bound is an upper one), for each check that it makes
CASES = {
    "assert x < 2": [(0.5, 2, True)],
    "assert 2 > x": [(0.5, 2, True)],
    "assert x >= 0.25": [(0.5, 0.25, False)],
    "assert 0.1 < x <= 3": [(0.5, 0.1, False), (0.5, 3, True)],
    "assert x < 2 and x > -1": [(0.5, 2, True), (0.5, -1, False)],
    "assert not x > 2": [(0.5, 2, True)],
    "assert all(r > 0.1 for r in (0.9, 0.3, 0.7))": [(0.3, 0.1, False)],
    "assert not any(r > 1.5 for r in (0.9, 0.3))": [(0.9, 1.5, True)],
    "assert np.all(v < 4)": [(3, 4, True)],
    "assert (v > 0.5).all()": [(1, 0.5, False)],
    "assert np.all((v < 4) & (v > 0.5))": [(3, 4, True), (1, 0.5, False)],
    "assert x == pytest.approx(0.6, abs=0.4)": [(0.1, 0.4, True)],
    "assert pytest.approx([1, 2.5, 3], rel=0.5) == list(v)": [(0.5, 1.25, True)],
    "assert {'a': x} == pytest.approx({'a': 0.75}, abs=1)": [(0.25, 1, True)],
    "assert math.isclose(x, 1, rel_tol=0.8)": [(0.5, 0.8, True)],
    "assert np.isclose(x, 1, atol=0.5, rtol=0.25)": [(0.5, 0.75, True)],
    "assert np.allclose(v, v + 0.25, 0, 0.5)": [(0.25, 0.5, True)],
    "np.testing.assert_allclose(v, 2, rtol=1)": [(1, 2, True)],
    "renamed_assert(x, 0.55, decimal=1)": [(0.05, 0.15, True)],
    "np.testing.assert_approx_equal(123.0, 124.0, significant=2)": [(1, 10, True)],
    "np.testing.assert_array_less(v, 5)": [(3, 5, True)],
    "case.assertLess(x, 1.5)": [(0.5, 1.5, True)],
    "case.assertGreater(1.5, x)": [(0.5, 1.5, True)],
    "case.assertAlmostEqual(x, 0.52, places=1)": [(0.02, 0.05, True)],
    "case.assertAlmostEqual(x, 0.7, delta=0.3)": [(0.2, 0.3, True)],
    "case.assertTrue(x < 0.75)": [(0.5, 0.75, True)],
    "check(x)": [(0.5, 0.9, True)],
    "assert next(once) < next(once) < 9": [(2, 1, False), (2, 9, True)],
    "assert x > 2 or x < 1": [],
    "assert 'a' < 'b' and {1} <= {1, 2}": [],
    "assert len(v) <= len(v)": [],
    "with pytest.raises(AssertionError): check(x + 1)": [],
}
HEAD = '''"""A docstring and a future import have to stay first."""
from __future__ import annotations
import math, unittest
import numpy as np, pytest
from numpy.testing import assert_almost_equal as renamed_assert
from helpers import check
x, v, case, once = 0.5, np.array([1.0, 2, 3]), unittest.TestCase(), iter([1.0, 2.0])
'''


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("margins"))
    body = "".join(
        f"    if n == {n}:\n        {statement}\n"
        for n, statement in enumerate([*CASES, "assert x * math.nan < 1"])
    )
    tests = f"{HEAD}@pytest.mark.parametrize('n', range({len(CASES) + 1}))\ndef test_it(n):\n{body}"
    helpers = "def check(error):\n    assert error < 0.9\n"
    project.write(
        {
            "tests/test_it.py": tests,
            "tests/helpers.py": helpers,
            "pytest.ini": "[pytest]\nfilterwarnings=error",
        }
    )
    with bench(project) as opened:
        opened.warm("test_it[0]")
        return [opened.run(name)[0] for name in opened.cases]


@pytest.mark.parametrize(("number", "statement"), list(enumerate(CASES)))
def test_reads_the_value_and_its_bound(runs, number, statement):
    assert runs[number].status == "passed", runs[number].error
    read = [(check.value, check.bound, check.upper) for check in runs[number].checks]
    assert read == [
        (pytest.approx(value), pytest.approx(bound), upper)
        for value, bound, upper in CASES[statement]
    ]


def test_nan_is_a_failure_far_past_the_bound(runs):
    assert runs[-1].status == "failed"
    assert runs[-1].checks[0].slack < -1e20
    assert "assert x * math.nan < 1" in runs[-1].error
