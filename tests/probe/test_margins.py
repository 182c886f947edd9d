"""What instrumented test code reports. Most of it runs in this process."""

import math
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any

import pytest
from harness import bench
from projects import Project

from flakyfix.core.trials import Outcome
from flakyfix.probe.checks.assertion_record import MAX_CHECKS, RECORD, AssertionSummary
from flakyfix.probe.instrument import instrument

UNDER, OVER = True, False
Reading = tuple[float, float, bool]  # value, bound, and whether that is an upper one

# It stands for an installed package, and is never instrumented.
LIBRARY = """
def converged(value, tol): return value < tol
def assert_converged(value, tol=1.0): assert value < tol
def assert_good_fit(value): assert value < 1
def assert_same_keys(one, other): assert one.keys() == other.keys()
def check_gradient(value, rtol): assert value < rtol
def check_input(value, name): return value
def solve(value): return 1 / value
def count_outliers(values, tol): return 0
def items(): return [1, 2]
def applies(function, value): return function(value) and value < 7
def jit(function): return function
"""
HEAD = '''
"""A docstring and a future import have to stay first."""
from __future__ import annotations
import datetime, decimal, functools, math, operator, time, unittest
from unittest import mock
import numpy as np, pytest
from numpy import all as every, isclose as near
from numpy.testing import assert_almost_equal as same
from pytest import approx, fail

def check(error):
    assert error < 0.9
def assert_small(error):
    assert error < 0.9
def is_close(a, b, tol=1.0):
    return abs(a - b) < tol
def is_far(a, b):
    far = abs(a - b) > 4
    return far
def agrees(a, b):
    return is_close(a, b, 2.0)
def all_small(values, tol):
    for value in values:
        if abs(value) > tol:
            return False
    return True
def passes(value):
    try:
        library.solve(value)
    except ArithmeticError:
        return False
    return True
def outliers(values, tol):
    return [value for value in values if abs(value) > tol]
@library.jit
def compiled(value):
    assert value < 1
@library.jit
def compiled_exact(value):
    assert value == 0.5
def uses_compiled():
    compiled(0.5)

def test(x=0.5, n=400, v=np.array([1.0, 2, 3]), case=unittest.TestCase()):
    tol = 80 / n**0.5
'''

READ: dict[str, list[Reading]] = {
    # Comparisons.
    "assert x < 2": [(0.5, 2, UNDER)],
    "assert 2 > x": [(0.5, 2, UNDER)],
    "assert 80 / n**0.5 > abs(x)": [(0.5, 4, UNDER)],
    "assert x >= 0.25": [(0.5, 0.25, OVER)],
    "assert 0.1 < x <= 3": [(0.5, 0.1, OVER), (0.5, 3, UNDER)],
    "i = iter([1.0, 2.0])\nassert next(i) < next(i) < 9": [(2, 1, OVER), (2, 9, UNDER)],
    "assert x < 2 and x > -1": [(0.5, 2, UNDER), (0.5, -1, OVER)],
    "assert not x > 2": [(0.5, 2, UNDER)],
    "assert decimal.Decimal('0.5') < 2": [(0.5, 2, UNDER)],
    "assert (x < 2) == True": [(0.5, 2, UNDER)],
    "assert (x > 2) is False": [(0.5, 2, UNDER)],
    "assert (x < 2) is not False": [(0.5, 2, UNDER)],
    "misses = 3\nassert misses <= n // 100 + 1": [(3, 5, UNDER)],
    "assert len(v) <= n // 100": [(3, 4, UNDER)],
    "wins, losses = 7, 2\nassert wins > losses": [(7, 2, OVER)],
    # Many elements.
    "assert all(r > 0.1 for r in (0.9, 0.3, 0.7))": [(0.3, 0.1, OVER)],
    "assert not any(r > 1.5 for r in (0.9, 0.3))": [(0.9, 1.5, UNDER)],
    "assert every(v < 4)": [(3, 4, UNDER)],
    "assert (v > 0.5).all(0)": [(1, 0.5, OVER)],
    "assert not (v > 4).any()": [(3, 4, UNDER)],
    "assert np.all((v < 4) & (v > 0.5))": [(3, 4, UNDER), (1, 0.5, OVER)],
    "assert np.logical_and(v < 4, ~(v < 0.5)).all()": [(3, 4, UNDER), (1, 0.5, OVER)],
    "assert np.less(v, 4).all()": [(3, 4, UNDER)],
    "assert operator.ge(x, 0.25)": [(0.5, 0.25, OVER)],
    "assert np.all(v < [np.inf, 8, np.inf])": [(2, 8, UNDER)],
    "assert (np.ma.array(v, mask=[0, 0, 1]) < 2.5).all()": [(2, 2.5, UNDER)],
    "assert (abs(v) > tol).sum() == 0": [(3, 4, UNDER)],
    "assert np.count_nonzero(v < 0.5) == 0": [(1, 0.5, OVER)],
    "assert sum(abs(e) > tol for e in v) == 0": [(3, 4, UNDER)],
    # Alternatives.
    "assert x > 2 or x < 1": [(0.5, 1, UNDER)],
    "assert x is None or x < tol": [(0.5, 4, UNDER)],
    "assert np.any(v < 1.5)": [(1, 1.5, UNDER)],
    "assert not np.allclose(v, [1, 2, 5], 0, 0.5)": [(2, 0.5, OVER)],
    # Closeness.
    "assert x == pytest.approx(0.6, abs=0.4)": [(0.1, 0.4, UNDER)],
    "assert approx([1, 2.5, 3], rel=0.5) == list(v)": [(0.5, 1.25, UNDER)],
    "assert {'a': x} == approx({'a': 0.75}, abs=1)": [(0.25, 1, UNDER)],
    "assert (x, 1) == approx((0.75, 1), abs=1)": [(0.25, 1, UNDER)],
    "assert {'a': ['s', x]} == {'a': ['s', approx(1, abs=2)]}": [(0.5, 2, UNDER)],
    "assert [x, math.nan] == approx([0, math.nan], abs=2, nan_ok=True)": [
        (0.5, 2, UNDER)
    ],
    "case.assertEqual(x, approx(1, abs=2))": [(0.5, 2, UNDER)],
    "assert math.isclose(x, 1, rel_tol=0.8)": [(0.5, 0.8, UNDER)],
    "assert near(x, 1, atol=0.5, rtol=0.25)": [(0.5, 0.75, UNDER)],
    "assert np.allclose(v, v + 0.25, 0, 0.5)": [(0.25, 0.5, UNDER)],
    "np.testing.assert_allclose(v, 2, rtol=1)": [(1, 2, UNDER)],
    "np.testing.assert_allclose([[1, 2], [1, 3]], [[1, 2]] * 2, 0, 4)": [(1, 4, UNDER)],
    "np.testing.assert_allclose([0, x], [0, 1], rtol=0.75)": [(0.5, 0.75, UNDER)],
    "np.testing.assert_allclose([np.nan, np.inf, x], [np.nan, np.inf, 0], atol=2)": [
        (0.5, 2, UNDER)
    ],
    "assert np.ma.allclose(np.ma.array(v, mask=[0, 0, 1]), 1, rtol=0, atol=1.5)": [
        (1, 1.5, UNDER)
    ],
    "same(x, 0.55, decimal=1)": [(0.05, 0.15, UNDER)],
    "np.testing.assert_approx_equal(123.0, 124.0, significant=2)": [(1, 10, UNDER)],
    "np.testing.assert_array_less(v, 5)": [(3, 5, UNDER)],
    "functools.partial(np.testing.assert_allclose, atol=2)(x, 0)": [(0.5, 2, UNDER)],
    "f = functools.partial(np.testing.assert_allclose, atol=2)\nf(x, 0)": [
        (0.5, 2, UNDER)
    ],
    "f = functools.partial(math.isclose, abs_tol=2)\nassert f(x, 0)": [(0.5, 2, UNDER)],
    "case.assertLess(x, 1.5)": [(0.5, 1.5, UNDER)],
    "case.assertGreater(1.5, x)": [(0.5, 1.5, UNDER)],
    "case.assertAlmostEqual(x, 0.52, places=1)": [(0.02, 0.05, UNDER)],
    "case.assertAlmostEqual(x, 0.7, delta=0.3)": [(0.2, 0.3, UNDER)],
    "case.assertNotAlmostEqual(x, 0.9, delta=0.3)": [(0.4, 0.3, OVER)],
    "case.assertTrue(x < 0.75)": [(0.5, 0.75, UNDER)],
    "case.assertFalse(x > 0.75)": [(0.5, 0.75, UNDER)],
    "case.assertEqual(x < 0.75, True)": [(0.5, 0.75, UNDER)],
    "np.testing.assert_array_equal(v > 4, False)": [(3, 4, UNDER)],
    # Named first.
    "close = abs(x) < tol\nassert close": [(0.5, 4, UNDER)],
    "a = x < 1\nb = a and x > 0.25\nc = b\nassert c": [
        (0.5, 1, True),
        (0.5, 0.25, OVER),
    ],
    "bad = v > tol\nassert not bad.any()": [(3, 4, UNDER)],
    "close = v < tol\nv += 10\nassert close[1:].all()\nv -= 10": [(3, 4, UNDER)],
    "for e in (9, 2):\n done = e < tol\n if done: break\nassert done": [(2, 4, UNDER)],
    "ok = True\nfor e in v: ok &= e < tol\nassert ok": [(3, 4, UNDER)],
    "ok = True\nfor e in v: ok = ok and e < tol\nassert ok": [(3, 4, UNDER)],
    "ok = np.ones(3, bool)\nok &= v < tol\nassert ok.all()": [(3, 4, UNDER)],
    "oks = []\nfor e in v: oks.append(e < tol)\nassert all(oks)": [(3, 4, UNDER)],
    "oks = {}\nfor e in v: oks[e] = e < tol\nassert all(oks.values())": [(3, 4, UNDER)],
    "oks = [e < tol for e in v]\ncase.assertTrue(all(oks))": [(3, 4, UNDER)],
    "ok = True\nfor e in v:\n if e > tol: ok = False\nassert ok": [(3, 4, UNDER)],
    "if x < tol: ok = True\nelse: ok = False\nassert ok": [(0.5, 4, UNDER)],
    # Made in a helper.
    "check(x)": [(0.5, 0.9, UNDER)],
    "assert_small(x)\nassert_small(x / 2)": [(0.5, 0.9, UNDER), (0.25, 0.9, UNDER)],
    "assert is_close(x, 1)": [(0.5, 1, UNDER)],
    "assert is_close(x, 1) and is_close(x, 1, 8)": [(0.5, 1, UNDER), (0.5, 8, UNDER)],
    "is_close(x, 9)\nassert not is_far(x, 1)": [(0.5, 4, UNDER)],
    "ok = agrees(x, 1)\nassert ok": [(0.5, 2, UNDER)],
    "assert all_small(v, tol)": [(3, 4, UNDER)],
    "small = lambda e: e < tol\nassert all(small(e) for e in v)": [(3, 4, UNDER)],
    "assert all(map(lambda e: e < tol, v))": [(3, 4, UNDER)],
    "assert functools.partial(is_close, tol=3)(x, 1)": [(0.5, 3, UNDER)],
    # An `if` that leads to a failure.
    "if x > tol: raise AssertionError('far')": [(0.5, 4, UNDER)],
    "if not x < tol: pytest.fail('far')": [(0.5, 4, UNDER)],
    "if x < tol: pass\nelse: case.fail()": [(0.5, 4, UNDER)],
    "if abs(x) > tol: raise ValueError": [(0.5, 4, UNDER)],
    "for e in (9, 2):\n if e < tol: break\nelse: fail('never')": [(2, 4, UNDER)],
    "if x < tol: return\nassert False": [(0.5, 4, UNDER)],
}
EXACT = [
    "assert x == 0.5 and x != 1 and x is not None and x in (0.5, 1)",
    "assert 'a' < 'b' and {1} <= {1, 2} and (1, 2) < (1, 3)",
    "assert len(v) <= n and v.shape == (3,)",
    "steps = 3\nassert len(v) >= steps",
    "assert x < math.inf",
    "assert isinstance(x, float) and not math.isnan(x) and 'ab'.startswith('a')",
    "assert np.isfinite(v).all() and np.array_equal(v, v)",
    "finite = np.isfinite(v)\nassert finite.all()",
    "assert round(x, 2) == 0.5",
    "assert (v > 1.5).sum() == 2",
    "found = library.items()\nassert found and n and not []",
    "assert np.all(v)",
    "case.assertEqual(x, 0.5)\ncase.assertIn(1, [1])\ncase.assertIsNotNone(x)",
    "case.assertTrue(x is not None)\ncase.assertFalse(mock.Mock().called)",
    "m = mock.Mock()\nm(1)\nm.assert_called_once_with(1)",
    "with case.assertRaises(KeyError): {}[1]",
    "np.testing.assert_array_equal(v, v)\nnp.testing.assert_equal(1, 1)",
    "library.assert_same_keys({}, {})\nlibrary.check_input(x, 'x')",
    "with pytest.raises(AssertionError): check(x + 1)",
    "assert library.count_outliers(v, tol=0.1) == 0",
    "compiled_exact(x)",
]
UNREAD = [
    "assert library.converged(x, tol)",
    "assert library.converged(x, tol) is True",
    "ok = library.converged(x, tol)\ncase.assertTrue(ok)",
    "assert library.applies(lambda e: e < tol, x)",
    "library.assert_converged(x)",
    "library.assert_good_fit(x)",
    "library.check_gradient(x, tol)",
    "np.testing.assert_array_max_ulp(v, v, n)",
    "ok, _ = x < tol, 1\nassert ok",
    "case.ok = x < tol\nassert case.ok",
    "for ok in [x < tol]: assert ok",
    "oks = (e < tol for e in v)\nassert all(oks)",
    "ok = False\ndef f():\n nonlocal ok\n ok = x < tol\nf()\nassert ok",
    "ok = True\nfor e in v:\n if e < tol: continue\n ok = False\nassert ok",
    "assert passes(x)",
    "assert x < 1 or library.converged(x, tol)",
    "assert x < 1 or x < tol",
    "assert x > tol or x < 1",
    "assert round(x, n // 100) == 0.5",
    "case.assertEqual(v.round(n // 100)[0], 1)",
    "assert (abs(v) < tol).sum() == 3",
    "assert np.mean(abs(v) < tol) > 0.9",
    "bad = []\nfor e in v:\n if e > tol: bad.append(e)\nassert not bad",
    "assert not [e for e in v if e > tol]",
    "assert len(outliers(v, tol)) == 0",
    "assert datetime.timedelta(1) < datetime.timedelta(n)",
    "assert library.count_outliers(v, tol) == 0",
    "uses_compiled()",
]


def run(body: str, raises: type[BaseException] | None = None) -> AssertionSummary:
    """Runs some statements as the body of an instrumented test."""
    library: dict[str, Any] = {}
    exec(LIBRARY, library)
    source = HEAD + textwrap.indent(body, "    ")
    tree = instrument(source.encode(), "test_it.py")
    namespace: dict[str, Any] = {"library": type("library", (), library)}
    exec(compile(tree, "test_it.py", "exec"), namespace)
    RECORD.reset()
    outcome = pytest.CallInfo.from_call(namespace["test"], "call")
    if outcome.excinfo is None:
        assert raises is None
    elif outcome.excinfo.type is not raises:
        raise outcome.excinfo.value
    return RECORD.summary(passed=raises is None)


def readings(summary: AssertionSummary) -> list[Reading]:
    return [(each["value"], each["bound"], each["upper"]) for each in summary["checks"]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("body", READ)
def test_reads_the_value_and_its_bound(body: str) -> None:
    summary = run(body)
    assert readings(summary) == [pytest.approx(each) for each in READ[body]]
    assert summary["unread"] == []


@pytest.mark.parametrize("body", EXACT)
def test_an_exact_assertion_has_no_bound_to_read(body: str) -> None:
    summary = run(body)
    assert (summary["checks"], summary["unread"]) == ([], [])


@pytest.mark.parametrize("body", UNREAD)
def test_a_bound_that_was_not_read_is_reported(body: str) -> None:
    summary = run(body)
    assert len(summary["unread"]) == 1
    assert summary["unread"][0] in summary["reached"]


def test_checks_beyond_the_limit_are_unread() -> None:
    summary = run("assert x < 1\n" * (MAX_CHECKS + 1))
    assert len(summary["checks"]) == MAX_CHECKS
    assert summary["unread"] == [list(summary["reached"])[-1]]


@pytest.mark.parametrize(
    ("body", "error", "text"),
    [
        ("assert x < 1\nassert x > 1", AssertionError, "x > 1"),
        ("assert not assert_small(1)", AssertionError, "error < 0.9"),
        ("case.assertEqual(x, 1)", AssertionError, "case.assertEqual(x, 1)"),
        ("if x < 1: fail('low')", pytest.fail.Exception, "not x < 1"),
        ("try: assert x > 1\nfinally: assert x < 1", AssertionError, "x > 1"),
        ("assert x < 1\nassert 1 / 0", ZeroDivisionError, None),
        ("case.assertLess(x, None)", TypeError, None),
        ("with pytest.raises(Exception): check(1)\n1 / 0", ZeroDivisionError, None),
        ("try: check(1)\nexcept AssertionError: 1 / 0", ZeroDivisionError, None),
    ],
)
def test_names_the_assertion_that_failed_the_run(
    body: str, error: type[BaseException], text: str | None
) -> None:
    summary = run(body, raises=error)
    if text is None:
        assert summary["failed_at"] == ""
    else:
        assert summary["reached"][summary["failed_at"]].endswith(f": {text}")


@pytest.mark.parametrize(
    ("body", "value"),
    [
        ("assert x * math.nan < 1", math.nan),
        ("assert np.all(v * [0, np.inf, 0] < 1)", math.inf),
        ("np.testing.assert_allclose([0, np.nan], [0, 0], atol=1)", math.nan),
        ("np.testing.assert_allclose(x, np.inf, atol=1)", math.inf),
    ],
)
def test_a_value_that_is_not_finite_is_reported_as_it_is(
    body: str, value: float
) -> None:
    summary = run(body, raises=AssertionError)
    assert readings(summary) == [pytest.approx((value, 1, UNDER), nan_ok=True)]


@pytest.mark.parametrize(
    "template",
    [
        "assert np.isfinite(v * {}).all()",
        "case.assertNotEqual('run {}', '')",
        "np.testing.assert_array_equal(v * {0}, v * {0})",
        "assert {{'a': [{}]}} != {{}}",
        "assert np.iterable(v * {})",
        "assert np.iterable(y=v * {})",
        "assert np.iterable(*[v * {}])",
        "assert all(map(np.iterable, [v * {}]))",
    ],
)
def test_the_fingerprint_follows_the_asserted_values(template: str) -> None:
    prints = [run(template.format(number))["fingerprint"] for number in (1, 1, 2)]
    assert prints[0] == prints[1] != prints[2]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("'<A at 0x7f01>'", "'<A at 0x7e92>'"),
        ("'wrote /var/a1/out'", "'wrote /var/b2/out'"),
        ("['a', 'b']", "['b', 'a']"),
        ("{'a': 1, 'b': 2}", "{'b': 2, 'a': 1}"),
        ("time.perf_counter() - 1", "time.perf_counter() - 2"),
        ("object()", "object()"),
    ],
)
def test_the_fingerprint_ignores_what_a_seed_does_not_decide(
    one: str, other: str
) -> None:
    first, second = (run(f"s = {value}\nassert s != 0") for value in (one, other))
    assert first["fingerprint"] == second["fingerprint"]


def test_ids_survive_the_edits_that_we_make() -> None:
    before = run("f = lambda v, draws=9: 0.5\nassert f(v) < 10**4")
    after = run("f = lambda v, draws=9: 0.5\n\nassert f(v[:2], draws=5) < 3_000")
    assert list(before["reached"]) == list(after["reached"])
    assert before["checks"][0]["id"] == after["checks"][0]["id"]


def test_instrumented_code_keeps_its_behaviour() -> None:
    body = """
        import weakref
        class Once:
            calls = 0
            def __bool__(self):
                self.calls += 1
                return True
        once = Once()
        assert once
        assert once.calls == 1
        reference = weakref.ref(once)
        del once
        assert reference() is None
        number = x < 1 and 7
        assert number and number == 7
        assert not {"_flakyfix_"} & set(locals())
    """
    assert len(run(textwrap.dedent(body))["reached"]) == 5


@pytest.mark.parametrize(
    ("package", "body", "expected"),
    [
        ("torch", "m.testing.assert_close([t(x)], [t(1.0)], rtol=0, atol=2)", (0.5, 2)),
        ("torch", "m.testing.assert_close({'a': t(0.0)}, {'a': t(0.0)})", (0, 1e-5)),
        ("torch", "assert t(x).allclose(t(1.0), rtol=0, atol=2)", (0.5, 2)),
        ("torch", "assert t(v).lt(4).all().item()", (3, 4)),
        ("pandas", "m.testing.assert_series_equal(t(v), t(v + 1), atol=2)", (1, 2)),
        ("pandas", "assert (m.DataFrame({'a': v}) < 4).all().all()", (3, 4)),
        (
            "pandas",
            "f = lambda a: m.DataFrame({'a': a, 'b': list('xyz')})\n"
            "m.testing.assert_frame_equal(f(v), f(v + 1), atol=2)",
            (1, 2),
        ),
    ],
)
def test_reads_torch_and_pandas(
    package: str, body: str, expected: tuple[float, float]
) -> None:
    pytest.importorskip(package)
    maker = {"torch": "tensor", "pandas": "Series"}[package]
    summary = run(f"import {package} as m\nt = m.{maker}\n{body}")
    assert readings(summary) == [pytest.approx((*expected, UNDER))]
    assert summary["unread"] == []


def test_reads_lists_in_a_project_without_numpy() -> None:
    script = """
        import sys
        from flakyfix.probe.instrument import instrument
        from flakyfix.probe.checks.assertion_record import RECORD
        source = b"import pytest; assert [1, 2.5] == pytest.approx([1, 2], abs=2)"
        exec(compile(instrument(source, "t.py"), "t.py", "exec"))
        check = RECORD.summary(passed=True)["checks"][0]
        print(check["value"], check["bound"], "numpy" in sys.modules)
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    assert subprocess.check_output(command, text=True).split() == [
        "0.5",
        "2.0",
        "False",
    ]


def test_a_worker_reports_what_was_read(tmp_path: Path) -> None:
    tests = """
        import math
        import unittest
        from helpers import is_small

        def test_helper():
            assert is_small(0.5)
            assert all(eval("[0.5 < 1]"))

        class TestNaN(unittest.TestCase):
            def test_nan(self):
                self.assertLess(math.nan, 1)
    """
    project = Project.create(tmp_path).write(
        {
            "tests/test_it.py": tests,
            "tests/helpers.py": "def is_small(error):\n    return error < 0.9\n",
            "pytest.ini": "[pytest]\nfilterwarnings = error",
        }
    )
    with bench(project) as opened:
        passed: Outcome = opened.run("test_helper")[0]
        failed: Outcome = opened.run("TestNaN::test_nan")[0]
    assert passed.status == "passed", passed.error
    assert [(check.value, check.bound) for check in passed.checks] == [(0.5, 0.9)]
    assert [passed.reached[name] for name in passed.unread] == [
        "tests/test_it.py:7: all(eval('[0.5 < 1]'))"
    ]
    assert math.isnan(failed.checks[0].value)
    assert failed.reached[failed.failed_at].startswith("tests/test_it.py:11: ")
