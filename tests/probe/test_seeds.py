import pytest
from harness import bench
from projects import Project

from flakyfix.run.jobs import Warmth

DRAWS = [
    "random.random()",
    "random.seed(1) or random.random()",
    "random.seed('text') or random.random()",
    "random.Random(1).random()",
    "random.Random().random()",
    "np.random.rand()",
    "np.random.seed(1) or np.random.rand()",
    "np.random.RandomState(seed=1).rand()",
    "(lambda made: made.seed(1) or made.rand())(np.random.RandomState())",
    "default_rng(1).random()",
    "default_rng().random()",
    "default_rng([1, 2]).random()",
    "np.random.Generator(np.random.PCG64(1)).random()",
    "default_rng(np.random.SeedSequence(1).spawn(1)[0]).random()",
    "library.draw(random_state=1)",
]
LIBRARY = """
    import numpy as np

    def draw(random_state):
        return np.random.RandomState(random_state).rand()

    def own_generator(seed):
        return (seed * 48271 % 2147483647) / 2147483647
"""
TESTS = f"""
    import pickle, random
    import numpy as np, pytest
    from numpy.random import default_rng
    import library

    @pytest.mark.parametrize("n", range({len(DRAWS)}))
    def test_draw(n):
        assert eval({DRAWS!r}[n]) < 2

    def test_generators_are_still_themselves():
        np.random.seed(5)
        assert np.random.rand() == library.draw(5) != library.draw(6)
        assert default_rng(5).random() == np.random.Generator(np.random.PCG64(5)).random()
        assert isinstance(np.random.mtrand._rand, np.random.RandomState)
        for made in (np.random.RandomState(3), default_rng(3), random.Random(3)):
            assert pickle.loads(pickle.dumps(made)).random() == made.random()

    def test_own_generator():
        assert library.own_generator(seed=7) < 2

    def test_seeds_without_drawing():
        np.random.seed(0)
        assert 0.5 < 1

    def test_child_process():
        assert __import__("subprocess").call(["true"]) is not None

    def test_system_entropy():
        assert random.SystemRandom().random() is not None

    def test_hard_coded_data():
        data = random.Random(3).random()
        assert data == pytest.approx(0.23796462709189137)
        assert abs(default_rng(3).normal()) < 9
"""


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("seeds"))
    with bench(
        project.write({"test_seeds.py": TESTS, "library.py": LIBRARY})
    ) as opened:
        assert opened.warm("test_draw[9]").warmth == Warmth.COLLECTED
        yield opened


@pytest.mark.parametrize(("number", "draw"), list(enumerate(DRAWS)))
def test_seeds_vary_and_repeat(opened, number, draw):
    name = f"test_draw[{number}]"
    runs = opened.run(name, [1, 2]) + opened.run(name, [1], mode="traced")
    first, second, again = (run.checks[0].value for run in runs)
    assert first == again != second
    assert all(run.drawn for run in runs)


def test_equal_seeds_stay_equal_and_others_apart(opened):
    assert [
        run.error for run in opened.run("test_generators_are_still_themselves", [1, 2])
    ] == ["", ""]


def test_a_seed_that_no_known_generator_takes_is_varied_in_the_source(opened):
    baseline = opened.baseline("test_own_generator")
    assert baseline.seeding.literals == (7,)
    assert len({run.checks[0].value for run in baseline.runs}) == len(baseline.runs) > 2


def test_seeding_alone_is_no_randomness(opened):
    assert not opened.baseline("test_seeds_without_drawing").random


@pytest.mark.parametrize("name", ["test_child_process", "test_system_entropy"])
def test_randomness_out_of_sight_is_assumed_where_no_margin_could_show_it(opened, name):
    assert opened.baseline(name).random


def test_only_the_seed_behind_hard_coded_values_is_held(opened):
    baseline = opened.baseline("test_hard_coded_data")
    assert baseline.seeding.held == ("test_seeds.py:32",)
    assert (baseline.failures, baseline.random) == (0, True)


@pytest.mark.parametrize(
    ("files", "warmth"),
    [
        (
            {
                "test_it.py": "import random\nX = random.Random(0).random()\ndef test_it(): assert X < 2"
            },
            Warmth.LIBRARY,
        ),
        (
            {
                "test_it.py": "import random\nX = random.random()\ndef test_it(): assert X < 2"
            },
            Warmth.LIBRARY,
        ),
        (
            {
                "test_it.py": "from data import X\ndef test_it(): assert X < 2",
                "data.py": "import random\nX = random.random()",
            },
            Warmth.PACKAGES,
        ),
        (
            {"test_it.py": "def test_it(): assert hash('a') % 9973 / 9973 < 2"},
            Warmth.FRESH,
        ),
    ],
)
def test_what_a_fork_would_freeze_still_varies(project, monkeypatch, files, warmth):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    with bench(project.write(files)) as opened:
        assert opened.warm("test_it").warmth == warmth
        assert len({run.checks[0].value for run in opened.run("test_it", [1, 2])}) == 2


def test_draws_on_a_device_are_assumed(project):
    with bench(
        project.write(
            {"cupy.py": "", "test_it.py": "import cupy\ndef test_it(): assert cupy"}
        )
    ) as opened:
        assert opened.baseline("test_it").random
