"""torch, JAX, Keras, numba and subinterpreters, each in a real project.

They run with the interpreter that FLAKYFIX_TEST_PYTHON names, or else with this one,
and are skipped if it lacks the package.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest
from harness import bench
from projects import Project

from flakyfix.probe.seeds.findings import Findings
from flakyfix.probe.seeds.reports import Report, ReportFolder
from flakyfix.run.jobs import Warmth

PYTHON = os.environ.get("FLAKYFIX_TEST_PYTHON", sys.executable)

TORCH_TESTS = """
    import torch

    def first(generator=None):
        return torch.rand(1, generator=generator).item()

    def test_draws():
        assert first() < 2
        torch.manual_seed(1)
        expected = first()
        assert expected < 2
        torch.manual_seed(torch.tensor(1))
        assert first() == expected
        torch.default_generator.manual_seed(1)
        assert first() == expected
        assert first(torch.Generator().manual_seed(1)) == expected
        torch.manual_seed(torch.initial_seed())
        assert first() == expected
        assert first(torch.Generator()) < 2
        torch.seed()
        assert first() < 2
        assert isinstance(torch.default_generator, torch.Generator)

    def test_only_seeds():
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            torch.cuda.manual_seed_all(0)
            assert (torch.ones(9, 9) @ torch.ones(9)).sum() < 99
"""
JAX_TESTS = """
    import jax
    import jax.numpy as jnp
    from jax.experimental.random import stateful_rng

    def number(seed):
        return jax.random.key_data(jax.random.key(seed))[1] / 2.0**32

    def test_keys():
        expected = float(number(1))
        assert expected < 2
        assert float(jax.random.PRNGKey(2)[1] / 2.0**32) < 2
        assert float(jax.jit(lambda: number(3))()) < 2
        assert bool(number(jnp.array(1)) == expected)
        assert bool(jax.jit(number)(1) == expected)
        assert bool(jax.vmap(number)(jnp.arange(2, dtype="uint32"))[1] == expected)
        assert float(stateful_rng(1).random()) < 2

    def test_narrow_seed():
        assert float(jax.jit(lambda each: jax.random.PRNGKey(each)[1])(jnp.int8(1))) < 2
"""
KERAS_TESTS = """
    import os
    os.environ["KERAS_BACKEND"] = "jax"
    import keras

    def first(seed):
        return float(keras.random.uniform((), seed=seed))

    def test_draws():
        generator = keras.random.SeedGenerator(5)
        expected = first(generator)
        assert expected < 2
        assert first(5) == expected
        assert generator.get_config()["seed"] == 5
        keras.utils.set_random_seed(3)
        assert first(None) < 2
"""
INTERPRETER_TESTS = """
    from concurrent import futures, interpreters

    def test_pool():
        with futures.InterpreterPoolExecutor(1) as pool:
            code = "__import__('random').Random(1).random()"
            assert pool.submit(eval, code, {}).result() < 2

    def test_left_open():
        global kept
        kept = interpreters.create()
"""
NUMBA_TESTS = """
    import random
    import numba

    @numba.njit
    def draw():
        return random.random()

    @numba.njit
    def half():
        return 0.5

    def test_draws():
        assert draw() < 2

    def test_no_draws():
        assert half() < 2
"""


@contextmanager
def project_using(package: str, project: Project, tests: str) -> Iterator[Any]:
    find = f"import importlib.util as u; exit(u.find_spec({package!r}) is None)"
    if subprocess.run([PYTHON, "-c", find]).returncode != 0:
        pytest.skip(f"{PYTHON} has no {package}")
    project.python = PYTHON
    with bench(project.write({"test_it.py": tests})) as opened:
        yield opened


def assert_all_bounded_values_differ(runs: list[Any], count: int) -> None:
    """Each check against the bound 2 is of a random number."""
    assert [(run.error, run.drawn, run.unvaried) for run in runs] == [
        ("", True, ())
    ] * 2
    first, second = (
        [check.value for check in run.checks if check.bound == 2] for run in runs
    )
    assert len(first) == count
    assert set(first).isdisjoint(second)


def test_torch(project: Project) -> None:
    with project_using("torch", project, TORCH_TESTS) as opened:
        assert opened.warm("test_draws").warmth == Warmth.COLLECTED
        assert_all_bounded_values_differ(opened.run("test_draws", [1, 2]), 4)
        (run,) = opened.run("test_only_seeds")
    assert (run.error, run.drawn, run.unvaried) == ("", False, ())
    assert (run.unused_seeds, set(run.hidden) - {"device"}) == ((), set())


def test_jax(project: Project) -> None:
    with project_using("jax", project, JAX_TESTS) as opened:
        assert_all_bounded_values_differ(opened.run("test_keys", [1, 2]), 4)
        (run,) = opened.run("test_narrow_seed")
    assert (run.error, run.drawn, run.hidden) == ("", False, ())
    assert run.unvaried == ("a traced JAX value at test_it.py:19",)


def test_keras(project: Project) -> None:
    with project_using("keras", project, KERAS_TESTS) as opened:
        assert_all_bounded_values_differ(opened.run("test_draws", [1, 2]), 2)


def test_subinterpreters(project: Project) -> None:
    with project_using("concurrent.interpreters", project, INTERPRETER_TESTS) as opened:
        runs = opened.run("test_pool", [1, 2])
        (left_open,) = opened.run("test_left_open")
    assert_all_bounded_values_differ(runs, 1)
    assert (runs[0].hidden, left_open.hidden) == ((), ("child-process",))


def test_a_child_behind_the_launcher_of_windows_is_heard(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    folder, report = ReportFolder(str(tmp_path)), Report(Findings(drawn=True), True)
    with monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        windows.setattr(sys, "prefix", "venv")
        folder.write(report)
    assert folder.read() == {os.getpid(): report, os.getppid(): report}


def test_numba_is_hidden_only_if_it_draws(project: Project) -> None:
    with project_using("numba", project, NUMBA_TESTS) as opened:
        assert opened.warm("test_no_draws").warmth == Warmth.COLLECTED
        (drawing,) = opened.run("test_draws")
        (other,) = opened.run("test_no_draws")
    assert (drawing.error, drawing.hidden) == ("", ("compiled-code",))
    assert (other.error, other.drawn, other.hidden) == ("", False, ())
