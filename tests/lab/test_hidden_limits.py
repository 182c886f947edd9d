"""Limits that neither the test nor a signature spells, found on real workers."""

import pytest
from harness import LENIENT, InProcess, bench

from flakyfix.lab import originals

LIBRARY = """
    import time

    LIMIT = 700

    def work(rounds=1):
        time.sleep(0.06)
        return 1.0

    def filled(max_iter=None, axis=None):
        if max_iter is None:
            max_iter = LIMIT
        axis = 4
        return work()

    def renamed(max_iter=None):
        rounds = 300 if max_iter is None else max_iter
        return work(rounds)

    def inner(data, n_steps=900): return work()
    def wrapper(*args, **kwargs): return inner(*args, **kwargs)
    def fixed(**kwargs): return inner(0, n_steps=900, **kwargs)
    def deaf(**kwargs): return inner(0)
    def reads(**options):
        epochs = options.get("epochs", 40)
        return work()

    def enclosed(**kwargs):
        def each(): return filled(**kwargs)
        return each()

    def unused(max_iter=None): return work()

    def sized():
        size = 800
        return work()

    class Folds:
        def __init__(self): self.n_splits, self.shuffle = 5, False

    class Search:
        def __init__(self, cv=None): self.cv = cv
        def fit(self):
            cv = self.cv or Folds()
            return work()

    class Sampler:
        def __init__(self): self.random_state, self.n_seen_ = 209652396, 400

    def bagged(sampler=None):
        sampler = sampler or Sampler()
        return work()
"""
OFFERED = {
    "filled()": {"max_iter": 700},
    "renamed()": {"max_iter": 300},
    "wrapper(0)": {"n_steps": 900},
    "reads()": {"epochs": 40},
    "enclosed()": {"max_iter": 700},
    "Search().fit()": {"cv": 5},
    "helper()": {"n_steps": 900},
    "with pytest.warns(): filled(), warnings.warn('old')": {"max_iter": 700},
    "np.linspace(0, work())": {"num": 50},
    # In these, the keyword would be an error, or do nothing.
    "filled(700)": {},
    "wrapper(0, 900)": {},
    "fixed()": {},
    "deaf()": {},
    "unused()": {},
    "bagged()": {},
    "np.random.RandomState(0).choice(2), sized()": {},
    "with pytest.raises(TypeError): filled() + ''": {},
}
HEADER = """\
import time, warnings
import numpy as np, pytest, solvers
from library import *
def helper(**kwargs): return inner(0, **kwargs)
@pytest.mark.parametrize("slow", [False, True])
def test_cases(slow):
    if slow:
        filled()
@pytest.mark.parametrize("method", ["exact", "iterative"])
def test_grid(method):
    solvers.solve(method)
"""
GRID = {
    "solvers.py": """
        import time, iterative

        def solve(method, **options):
            if method == "iterative":
                return iterative.solve(**options)
            for _ in range(9):
                time.sleep(0.01)
    """,
    "iterative.py": """
        import time

        def solve(max_iter=60):
            for _ in range(max_iter):
                time.sleep(0.001)
    """,
}


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    tests = (f"def test_{at}_():\n    {call}\n" for at, call in enumerate(OFFERED))
    project = InProcess.create(tmp_path_factory.mktemp("project"))
    project.commit(
        {"library.py": LIBRARY, "test_it.py": HEADER + "".join(tests), **GRID}
    )
    with bench(project) as opened:
        yield opened


def offered(opened, *names):
    cases = [opened.cases[name] for name in names]
    originals.look_at(opened.lab, cases)
    return {
        knob.name: knob.value
        for case in originals.watched(opened.lab, cases)
        for knob in opened.suite.discover(case).knobs
    }


@pytest.mark.parametrize("call", OFFERED)
def test_what_is_offered(opened, call):
    assert offered(opened, f"test_{list(OFFERED).index(call)}_") == OFFERED[call]


def test_the_slow_case_is_watched_though_it_is_not_the_first(opened):
    assert offered(opened, "test_cases[False]", "test_cases[True]") == {"max_iter": 700}


def test_a_case_that_is_slow_in_another_file_is_watched_too(opened):
    found = offered(opened, "test_grid[exact]", "test_grid[iterative]")
    assert found == {"max_iter": 60}


SOLVER = """
    import time

    def solve(x, exact=False, max_iter=None):
        if exact:
            if max_iter is None:
                max_iter = 20
        elif max_iter is None:
            max_iter = 1000
        time.sleep(max_iter * 2e-4)
        return x / 2
"""


@pytest.mark.parametrize(
    ("other_call", "verdict"),
    [("solve(4.0)", "faster"), ("solve(4.0, exact=True)", "unconfirmed")],
)
def test_another_test_has_to_take_the_branch_that_fills_in(
    tmp_path, other_call, verdict
):
    source = f"""
        from solver import solve

        def test_it():
            assert solve(1.0) == 0.5

        def test_other():
            assert {other_call} == 2
    """
    project = InProcess.create(tmp_path / "project")
    project.commit({"solver.py": SOLVER, "test_it.py": source})
    (result,) = project.json("tune", "test_it.py::test_it", *LENIENT)["tests"]
    assert result["verdict"] == verdict
    assert ("solver.py:8" in result["detail"]) == (verdict == "unconfirmed")
