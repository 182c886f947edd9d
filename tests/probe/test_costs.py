"""Which kind of cost a stack shows. Each test takes its own sample."""

import subprocess
import sys
import threading
from typing import get_args

import pytest
from hypothesis import given, settings, strategies

from flakyfix.probe.profile.costs import Costs, _Children
from flakyfix.probe.protocol import CostKind
from flakyfix.report.remarks import sentences


def sampled():
    """The costs of the caller's line, by kind, as lines from the caller's first."""
    frame, costs = sys._getframe(1), Costs()
    costs.sample(frame, [("test_it.py", frame.f_lineno, frame.f_code)], 1.0)
    return {
        cost["kind"]: int(cost["where"].split(":")[1]) - frame.f_code.co_firstlineno
        for cost in costs.shares(2.0)
        if cost["share"] == 0.5
    }


@pytest.fixture
def for_each_test():
    return sampled()


@pytest.fixture(scope="module")
def shared():
    return sampled()


def test_only_a_fixture_that_is_built_for_each_test_is_a_cost(for_each_test, shared):
    assert (for_each_test, shared) == ({"fixture": 0}, {})


@settings(max_examples=1, database=None, deadline=None)
@given(strategies.none())
def test_examples_of_hypothesis(_):
    assert sampled() == {"hypothesis": 0}


def test_a_sleep_is_found_by_its_line():
    sleep = dict
    assert sleep(sampled()) == {"sleeping": 2}
    assert sampled() == {}


def test_only_what_follows_a_date_range_counts_for_it():
    before = sampled()
    span = dict(start="2001-01-01", end="2020-12-31")
    assert (before, sampled()) == ({}, {"dates": 2}), span


@pytest.mark.parametrize(
    ("module", "function", "kinds"),
    [
        ("numba.core.dispatcher", "_compile_for_args", ["compiling"]),
        ("multiprocessing.process", "start", ["workers"]),
        ("torch._dynamo.eval_frame", "compile_wrapper", []),
        ("joblib.parallel", "_retrieve", []),  # it waits for work that is being done
    ],
)
def test_a_librarys_frame_tells_the_kind(module, function, kinds):
    library = {"__name__": module}
    exec(f"def {function}(call): return call()", library)
    assert list(library[function](sampled)) == kinds


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts a child's reads")
def test_a_worker_that_answers_has_started():
    script = (
        "import os\nwhile line := os.read(0, 1):\n if line == b'?': os.write(1, b'!')"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-S", "-c", script], **pipes) as child:
        children = _Children()
        children.are_starting()
        child.stdin.write(b".")
        tries = (children.are_starting() for _ in range(10_000))
        assert any(starts or threading.Event().wait(0.001) for starts in tries)
        for _ in range(2):
            child.stdin.write(b"??")
            assert child.stdout.read(1) + child.stdout.read(1) == b"!!"
            assert not children.are_starting()


def test_each_kind_has_its_advice():
    assert sentences()["cost"].keys() == set(get_args(CostKind))
