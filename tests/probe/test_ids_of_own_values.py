"""An assertion keeps its id when its test or case gets an own value."""

import ast
import re

import pytest

from flakyfix.probe.instrument import instrument

CASES = "@parametrize('algo', ROWS)\ndef test(algo{}):\n    {}"


def ids(source):
    return set(re.findall(r"'a\.py::[^']* \d'", ast.dump(instrument(source, "a.py"))))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("assert fit(STEPS) < 1", "assert fit(50) < 1"),
        ("assert fit(n=nlive) < 1", "assert fit(n=50) < 1"),
        ("assert fit(self.n) < 1 / self.n", "n = 10**2; assert fit(n) < 1 / n"),
    ],
)
def test_a_tests_own_value(before, after):
    module = "nlive = 500\ndef test(self):\n    {}".format
    assert ids(module(before).encode()) == ids(module(after).encode()) != set()


@pytest.mark.parametrize(
    "before", ["assert fit(algo, 500) < 1", "n = 500; assert fit(algo, n) < 1"]
)
def test_a_cases_own_value(before):
    after = CASES.format(", n", "assert fit(algo, n) < 1")
    assert ids(CASES.format("", before).encode()) == ids(after.encode()) != set()
