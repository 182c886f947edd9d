"""A cut that crosses a constant, a size or a position that the old number was above."""

import textwrap

import pytest
from harness import LENIENT, InProcess, bench
from projects import Project

from flakyfix.proof.guards import regime
from flakyfix.report.remarks import words

LIBRARY = """
    import time

    TILE = 512

    def tiles(values):
        time.sleep(len(values) * 3e-5)
        count = -(-len(values) // TILE)
        return count, sum(values)

    def pages(values, page):
        return len(values) // page

    def head(values):
        return values[: min(len(values), 300)]

    def table(rows, columns):
        return len(rows) * len(columns)

    def same(values):
        return values

    def bump(n, at, **unused):
        return same([1 / (1 + abs(place - at)) for place in range(n)])
"""
TESTS = """
    import random

    import numpy as np

    from arrays import bump, head, pages, same, table, tiles

    def test_tiles():
        n_samples = 8000
        values = [1] * n_samples
        assert tiles(values)[1] == len(values)

    def test_pages():
        n_samples = 1000
        assert pages([0] * n_samples, 3)

    def test_head():
        n_samples = 2000
        assert head([0] * n_samples)

    def test_table():
        n_samples, n_draws = 900, 200
        assert table([0] * n_samples, [0] * n_draws)

    def test_positions():
        n_samples = 700
        values = same([0] * n_samples)
        assert not any(values[at : at + 1] == [1] for at in range(50, 700, 200))

    def test_bump():
        n_samples = 600
        assert bump(n_samples, at=70, max_iter=500, seed=400)

    def test_one_letter():
        n_samples = 600
        assert bump(n_samples, at=5, m=30)

    def test_named_centre():
        n_samples, unused = 500, random.randint(0, 300)
        centre = 60
        assert bump(n_samples, centre)

    def test_grid():
        n_samples = 400
        grid = np.arange(n_samples).astype(float)
        assert same(np.exp(-abs(grid - 90)) + np.linspace(0, 300, n_samples)).any()

    def test_answered():
        n_samples = 8000  # flakyfix: tune 10..8000
        assert tiles([1] * n_samples)
"""


@pytest.fixture(scope="module")
def arrays(tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("regime") / "project")
    with bench(project.commit({"arrays.py": LIBRARY, "test_it.py": TESTS})) as opened:
        yield opened


@pytest.mark.parametrize(
    ("test", "crosses", "keeps", "question"),
    [
        ("test_tiles", 1000, 1500, "divides 8000 into blocks of 512"),
        ("test_pages", 300, 200, "300 leaves none"),
        ("test_head", 300, 400, "compares 2000 with 300"),
        ("test_table", 200, 250, "no longer above n_draws"),
        ("test_positions", 600, 680, "uses 650"),
        ("test_bump", 60, 80, "uses 70"),
        ("test_one_letter", 20, 40, "uses 30"),
        ("test_named_centre", 50, 70, "uses 60"),
        ("test_grid", 40, 100, "uses 90"),
    ],
)
def test_a_crossing_is_a_question_and_a_milder_cut_is_none(
    arrays, test, crosses, keeps, question
):
    crossing, *_ = regime.crossings(arrays.change(test, n_samples=crosses))
    assert question in words(crossing.question)
    assert not list(regime.crossings(arrays.change(test, n_samples=keeps)))


def test_sizes_that_fall_together_keep_their_order(arrays):
    change = arrays.change("test_table", n_samples=90, n_draws=20)
    assert not list(regime.crossings(change))


def test_a_directive_answers(arrays):
    assert not list(regime.crossings(arrays.change("test_answered", n_samples=100)))


def test_tune_takes_the_deepest_cut_that_keeps_the_regime(tmp_path):
    only_tiles = textwrap.dedent(TESTS).partition("def test_pages")[0]
    project = InProcess.create(tmp_path / "project")
    project.commit({"arrays.py": LIBRARY, "test_it.py": only_tiles})
    (result,) = project.json("tune", "test_it.py", *LENIENT)["tests"]
    assert [change["new"] for change in result["changes"]] == [1500]
