"""Which test files have to run together because a conftest.py seeds once."""

import pytest

from flakyfix.config.settings import Settings
from flakyfix.scan.shared_generators import files_sharing_a_generator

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
