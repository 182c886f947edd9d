"""Counters change nothing that code does, and tell apart what its branches do."""

import sys
import textwrap
from types import SimpleNamespace

import pytest

from flakyfix.probe.branches.counted_code import PLACEHOLDER, steps_of, with_counters


class Counters:
    def __init__(self):
        self.steps = set()

    def __getattr__(self, name):
        return 1

    def hit(self, name):
        self.steps.update(steps_of(name))


def linked(code, counters):
    constants = [
        linked(each, counters)
        if isinstance(each, type(code))
        else (counters if each == PLACEHOLDER else each)
        for each in code.co_consts
    ]
    return code.replace(co_consts=tuple(constants))


def run(source, argument):
    """The steps of `f(argument)`, which has to give what the plain function gives."""
    source, counters, plain, counted = textwrap.dedent(source), Counters(), {}, {}
    exec(source, plain)
    exec(linked(compile(with_counters(source.encode()), "", "exec"), counters), counted)
    assert counted["f"](argument) == plain["f"](argument)
    assert counted["f"].__doc__ == plain["f"].__doc__
    return counters.steps


# With 1, each takes a step that it does not take with 0.
BRANCHING = {
    "body": "def f(x):\n 'Doc.'\n if x:\n  x = 5\n return x",
    "no body": "def f(x):\n if not x:\n  x = 5\n return x",
    "last of elif": "def f(x):\n if x > 1:\n  x = 2\n elif x < 1:\n  x = 3\n return x",
    "round": "def f(x):\n for i in range(x):\n  x += i\n return x",
    "break": "def f(x):\n for i in range(2):\n  if x:\n   break\n return i",
    "no break": "def f(x):\n for i in range(2):\n  if not x:\n   break\n return i",
    "while": "def f(x):\n while x < 2:\n  if not x:\n   break\n  x += 1\n return x",
    "handler": "def f(x):\n try:\n  1 / (1 - x)\n except Exception:\n  pass",
    "no raise": "def f(x):\n try:\n  y = 1 / x\n  y += 1\n except Exception:\n  pass",
    "case": "def f(x):\n match x:\n  case 1:\n   return 3\n  case _:\n   return 4",
    "conditional": "def f(x):\n return (\n  3\n  if x\n  else 4\n )",
    "comprehension": "def f(x):\n return [i for i in range(x) if i]",
    "lambda": "g = lambda y: y\ndef f(x):\n return list(map(g, range(x)))",
    "method": "class C:\n def g(y):\n  yield y\ndef f(x):\n return x and [*C.g(x)]",
    "closure": "def f(x):\n def g():\n  nonlocal x\n  x = 7\n x and g()\n return x",
}


@pytest.mark.parametrize("source", BRANCHING.values(), ids=BRANCHING)
def test_a_branch_has_a_step_of_its_own(source):
    assert run(source, 1) - run(source, 0)


def test_further_rounds_of_a_loop_are_no_new_step():
    assert run(BRANCHING["round"], 50) == run(BRANCHING["round"], 1)


def test_each_line_of_a_statement_counts_and_no_line_moves():
    source = "import sys\ndef f(x):\n return max(\n  x,\n  sys._getframe().f_lineno)"
    assert {end for _, end in run(source, 0)} == {0, 3, 4, 5}


@pytest.mark.parametrize(
    ("package", "disabled", "is_counted"),
    [("numba", "0", False), ("numba", "1", True), ("jax", "0", True)],
)
def test_only_what_numba_compiles_gets_no_counter(
    monkeypatch, package, disabled, is_counted
):
    monkeypatch.setitem(sys.modules, package, SimpleNamespace(jit=lambda f: f))
    monkeypatch.setenv("NUMBA_DISABLE_JIT", disabled)
    source = f"import {package}\n@{package}.jit\ndef f(x):\n return x"
    assert bool(run(source, 1)) == is_counted


@pytest.mark.parametrize("name", ["argparse", "asyncio.tasks", "dataclasses", "typing"])
def test_real_modules_compile(name):
    __import__(name)
    with open(sys.modules[name].__file__, "rb") as file:
        code = compile(with_counters(file.read()), "", "exec")
    assert linked(code, Counters()) != code
