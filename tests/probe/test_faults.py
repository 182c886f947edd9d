"""Faults are switched on in a fork, after the project has been imported."""

import ast

import pytest
from harness import bench
from projects import Project

from flakyfix.core.edits import Edit
from flakyfix.core.requests import Fault, FaultKind
from flakyfix.proof.faults.calls import calls_in
from flakyfix.run.jobs import Warmth

LIBRARY = b"""\
import functools

def plain(): return 11

def _hidden(function):
    return lambda: function()

@_hidden
def decorated(): return 12

class Model:
    @property
    def score(self): return 13

def _make():
    offset = 0
    def inner(): return 14 + offset
    return inner

closure = _make()
registered = {"a": lambda: 15, "b": lambda: 16}

@functools.lru_cache
def cached(): return sum(17 for _ in "a")
"""
LATE = b"def late(): return 18\n"
TESTS = b"""\
import statistics
import numpy as np
from library import *

def test_library():
    from late import late
    found = [plain(), decorated(), Model().score, closure()]
    found += [registered["a"](), registered["b"](), cached(), late()]
    assert sum(found) < 1000

def test_installed():
    first = statistics.mean([1, 3])
    assert first + statistics.mean([10, 30]) < 1000

def test_rows():
    assert "\xc3\xa9" and np.arange(5).sum() < 1000

def test_words():
    assert len(np.array(["a", "b"])) < 1000
"""
FILES = {"library.py": LIBRARY, "late.py": LATE, "test_it.py": TESTS}


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("faults")).write(FILES)
    with bench(project) as opened:
        assert opened.warm("test_library").warmth == Warmth.COLLECTED
        yield opened


def check_of(opened, name, *faults, seed=0):
    (run,) = opened.run(name, [seed], faults=faults)
    assert run.passed, run.error
    return run.checks[0]


def doubled(number):
    path, text = "late.py" if number == 18 else "library.py", b"%d" % number
    splice = Edit(path, FILES[path].index(text), text, b"(%b * 2)" % text)
    return Fault(FaultKind.NUMERIC, None, splice=splice)


def call(callee, ordinal=0):
    calls = calls_in(ast.parse(TESTS), "test_it.py", range(30), ())
    return next(c for c in calls if (c.callee, c.ordinal) == (callee, ordinal))


@pytest.mark.parametrize("number", range(11, 19))
def test_a_fault_reaches_a_function_whoever_holds_it(opened, number):
    assert check_of(opened, "test_library", doubled(number)).value == 116 + number


def test_faults_are_on_together_and_end_with_their_run(opened):
    assert check_of(opened, "test_library", doubled(11), doubled(13)).value == 140
    assert check_of(opened, "test_library", seed=1).value == 116


@pytest.mark.parametrize(
    ("test", "faults", "value"),
    [
        ("test_installed", [call("statistics.mean").plus(0.5)], 22.5),
        ("test_installed", [call("statistics.mean", 1).times(2)], 42),
        ("test_rows", [call("np.arange").shortened()], 6),
        ("test_rows", [call("np.arange").times(2), call(".sum").plus(1)], 21),
    ],
)
def test_a_fault_changes_what_installed_code_returns(opened, test, faults, value):
    check = check_of(opened, test, *faults)
    assert (check.value, check.id) == (value, check_of(opened, test).id)


def test_a_result_that_takes_no_bias_does_not_seem_to_catch_one(opened):
    assert check_of(opened, "test_words", call("np.array").plus(100.0)).value == 2
