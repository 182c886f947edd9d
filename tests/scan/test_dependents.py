"""Which test modules could use a number, judged from the source alone."""

import textwrap
from pathlib import Path

import pytest

from flakyfix.config.pytest_names import PytestNames
from flakyfix.config.settings import Settings
from flakyfix.core.knobs import Knob
from flakyfix.edits.literal import LiteralSite
from flakyfix.scan import scan

HELPERS = """
    import pytest

    STEPS = 4000

    def train():
        return fit(STEPS)

    def unrelated():
        return 1

    @pytest.fixture
    def model():
        return train()

    class Checks:
        def check(self):
            train()
"""
BYSTANDER = """
    from suite import helpers
    from suite.helpers import *
    from suite.helpers import unrelated

    def test_other(tmp_path):
        assert helpers.unrelated() == unrelated()
"""
FIXTURE = "import pytest\n@pytest.fixture{}\ndef data():\n    return draw(4000)\n"


def affected(files: dict[str, str], names: PytestNames | None = None) -> list[str]:
    """For a knob at the first 4000 in `files`."""
    sources = {path: textwrap.dedent(text) for path, text in files.items()}
    path = next(path for path in sources if "4000" in sources[path])
    offset = sources[path].index("4000")
    line = sources[path].count("\n", 0, offset) + 1
    knob = Knob((LiteralSite(path, line, 1, offset, "4000", 4000),), "n", "work", 4000)
    contents = {path: text.encode() for path, text in sources.items()}
    settings = Settings(pytest_names=names or PytestNames(), test_paths=("*",))
    return scan(Path(), [], settings, replaced=contents).affected_files([knob])


@pytest.mark.parametrize(
    "user",
    [
        "from suite.helpers import train as go\ndef test(): go()",
        "from .helpers import *\ndef test(): train()",
        "import suite.helpers\ndef test(): suite.helpers.train()",
        "from . import helpers as h\nfitted = h.model\ndef test(fitted): pass",
        "from .helpers import model\ndef test(model): pass",
        "from .helpers import Checks\nTestIt = type('TestIt', (Checks,), {})",
        "from . import helpers\ndef test(name): getattr(helpers, name)()",
        "def test():\n    from .helpers import STEPS\n    assert STEPS",
        "def test(): importlib.import_module('suite.helpers').train()",
        "def test(name): importlib.import_module(f'suite.{name}').train()",
        "from .helpers import *\ndef test(request): request.getfixturevalue('model')",
        "from .helpers import *\ndef test(): exec('x = train()')",
        "from .helpers import *\ndef f():\n    '>>> train()'",
        "from .middle import again\ndef test(): again()",
        "from . import middle\ndef test(): middle.helpers.train()",
        "from .helpers import train\ndef test(: newer syntax",
    ],
)
def test_a_user_of_a_helper_is_found_and_a_bystander_is_not(user: str) -> None:
    files = {
        "suite/__init__.py": "",
        "suite/helpers.py": HELPERS,
        "suite/middle.py": "from . import helpers\nagain = helpers.train",
        "suite/test_user.py": user,
        "suite/test_bystander.py": BYSTANDER,
    }
    assert affected(files) == ["suite/test_user.py"]


@pytest.mark.parametrize(
    ("conftest", "expected"),
    [
        (FIXTURE.format(""), ["asks", "marked"]),
        (FIXTURE.format("(name='other')"), ["idle"]),
        (FIXTURE.format("(autouse=True)"), ["asks", "idle", "marked"]),
        (
            "def pytest_generate_tests(metafunc): metafunc.parametrize('n', [4000])",
            ["asks", "idle", "marked"],
        ),
        ("import lib\nlib.config.steps = 4000", ["asks", "idle", "marked"]),
        ("data = make_fixture(4000)", ["asks", "marked"]),
        (
            "N = 4000\nif N:\n    lib.config.steps = N",
            ["asks", "idle", "marked"],
        ),
        (
            "N = {}\ndef fill(): N['n'] = 4000\n@fixture\ndef data(): return N",
            ["asks", "marked"],
        ),
        ("def unused(): return 4000", []),
    ],
)
def test_a_conftest_reaches_its_own_folder(conftest: str, expected: list[str]) -> None:
    files = {
        "a/conftest.py": conftest,
        "a/test_asks.py": "def test(data): pass",
        "a/test_idle.py": "def test(other): pass",
        "a/test_marked.py": "pytestmark = pytest.mark.usefixtures('data')",
        "b/test_outside.py": "def test(data): pass",
    }
    found = set(affected(files))
    assert found >= {f"a/test_{name}.py" for name in expected}
    assert "b/test_outside.py" not in found
    assert ("a/test_idle.py" in found) == ("idle" in expected)


def test_an_override_reaches_through_a_fixture_of_the_parent_folder() -> None:
    files = {
        "conftest.py": "@fixture\ndef model(data): return fit(data)",
        "a/conftest.py": FIXTURE.format(""),
        "a/test_model.py": "def test(model): pass",
        "a/test_idle.py": "def test(): pass",
    }
    assert affected(files) == ["a/test_model.py"]


def test_an_autouse_fixture_of_a_plugin_reaches_every_module() -> None:
    files = {
        "a/conftest.py": "pytest_plugins = ['a.plugin']",
        "a/plugin.py": FIXTURE.format("(autouse=True)"),
        "b/test_far.py": "def test(): pass",
    }
    assert affected(files) == ["b/test_far.py"]


@pytest.mark.parametrize(
    "helper",
    [
        "def train(): fit(train.n)\ndef prepare(): train.n = 4000",
        "def train(): fit(N)\ndef prepare():\n    global N\n    N = 4000",
        "for n in [4000]:\n    train = partial(fit, n)",
    ],
)
def test_a_number_that_is_set_from_elsewhere(helper: str) -> None:
    files = {
        "zoo.py": helper,
        "test_user.py": "from zoo import train\ndef test(): train()",
        "test_idle.py": "def test(): pass",
    }
    assert affected(files) == ["test_user.py"]


def test_a_registry_carries_the_number() -> None:
    registry = """
        MODELS = []
        def register(model): MODELS.append(model)
        @register
        def big(): return fit(4000)
    """
    files = {
        "zoo.py": registry,
        "test_all.py": "from zoo import MODELS\ndef test(): [m() for m in MODELS]",
    }
    assert affected(files) == ["test_all.py"]


def test_inherited_tests_are_found_in_files_with_the_projects_own_names() -> None:
    files = {
        "check_base.py": "class Base(TestCase):\n    def test(self): fit(4000)",
        "check_star.py": "from check_base import *",
        "script.py": "from check_base import Base",
    }
    names = PytestNames(python_files=("check_*.py",))
    assert affected(files, names) == ["check_base.py", "check_star.py"]
