"""Which test files have to run together because a conftest.py seeds once."""

import pytest
from harness import bench

from flakyfix.config.settings import Settings
from flakyfix.proof.guards.files import GUARD
from flakyfix.proof.prove import first_failure
from flakyfix.scan.shared_generators import files_sharing_a_generator, may_share_draws

INNER = {"a/test_one.py", "a/deep/test_two.py"}
OTHERS = {"ab/test_three.py", "test_four.py"}


def sharing(conftest, source, path="a/test_one.py"):
    files = {**dict.fromkeys([*INNER, *OTHERS, "a/helpers.py"], ""), conftest: source}
    return files_sharing_a_generator(
        [path], files, lambda name: files[name].encode(), Settings().pytest_names
    )


@pytest.mark.parametrize(
    "source",
    [
        "np.random.seed(0)",
        "RNG = np.random.default_rng(0)",
        "@pytest.fixture(scope='session')\ndef rng(): return RandomState(SEED)",
        '@pytest.fixture(scope="package")\ndef seeded(): torch.manual_seed(1)',
        "def pytest_configure(config): random.seed(0)",
        "def pytest_sessionstart(session): set_seed(0)",
        "random.seed(0)\nsyntax of a newer Python",
    ],
)
def test_a_seed_that_is_set_once_joins_the_files_under_it(source):
    assert sharing("a/conftest.py", source) == INNER
    assert sharing("conftest.py", source) == INNER | OTHERS
    assert sharing("a/conftest.py", source, "ab/test_three.py") == set()


@pytest.mark.parametrize(
    "source",
    [
        "@pytest.fixture(autouse=True)\ndef seeded(): np.random.seed(0)",
        "@pytest.fixture(scope='module')\ndef rng(): return default_rng(0)",
        "@pytest.fixture(scope='session')\ndef data(): return load()",
        "RNG = np.random.default_rng()",
        "# np.random.seed(0)",
    ],
)
def test_other_set_up_joins_none(source):
    assert sharing("conftest.py", source) == set()


def test_a_cut_that_moves_the_draws_of_another_file_breaks_it(project):
    cut = """
        import random
        def test_draws():
            n_samples = 4000
            assert sum(random.random() for _ in range(n_samples)) / n_samples < 0.7
    """
    stored = """
        import random
        def test_stored():
            other = random.Random(7)
            assert random.random() == [other.random() for _ in range(4001)][-1]
    """
    conftest = "import random\nrandom.seed(7)"
    project.commit({"conftest.py": conftest, "test_a.py": cut, "test_b.py": stored})
    with bench(project) as opened:
        result = first_failure(opened.change("test_draws", n_samples=400), [GUARD])
    assert result.finding.reason == "file-broken"
    assert result.finding.witness.files == ("test_a.py", "test_b.py")


@pytest.mark.parametrize(
    ("path", "source", "shares"),
    [
        ("a/test_one.py", "def test_it(): np.random.seed(0)", True),
        ("a/test_one.py", "rng = check_random_state(0)", True),
        ("a/test_one.py", "class TestIt:\n    rng = default_rng(0)", True),
        ("a/helpers.py", "RNG = RandomState(0)", True),
        ("conftest.py", "def seeded(): torch.manual_seed(0)", True),
        ("library.py", "def make(seed):\n    np.random.seed(seed)", True),
        ("library.py", "def make():\n    pass\ndef other(): np.random.seed(0)", False),
        ("a/test_one.py", "def test_seeded(): default_rng(0).normal()", False),
        ("a/test_other.py", "np.random.seed(0)", False),
    ],
)
def test_the_tests_of_a_file_share_draws_through_a_lasting_seed(path, source, shares):
    files = {"a/test_one.py": "", "library.py": "", path: source}
    test_code, executed = files.keys() - {"library.py"}, {("library.py", 2)}

    def read(name):
        return files[name].encode()

    names = Settings().pytest_names
    assert (
        may_share_draws(["a/test_one.py"], executed, test_code, read, names) == shares
    )


@pytest.mark.parametrize(
    ("quick", "seeding", "left_out"),
    [(True, "", 1), (False, "", 0), (True, "random.seed(0)", 0)],
)
def test_only_quick_leaves_tests_out_and_only_without_a_shared_seed(
    project, monkeypatch, quick, seeding, left_out
):
    monkeypatch.setattr("flakyfix.run.files.SECONDS_FOR_OTHERS", 0)
    source = f"""
        import random
        {seeding}
        def test_other(): pass
        def test_draws():
            n_samples = 4000
            assert [random.random() for _ in range(n_samples)]
    """
    with bench(project.commit({"test_a.py": source}), quick=quick) as opened:
        ((_, finding),) = GUARD.check(opened.change("test_draws", n_samples=400))
    assert finding.reason is None and finding.remark.facts["left_out"] == left_out
