"""Which tests a knob reaches, and the narrowing of a shared default to one of them."""

from pathlib import Path

import pytest
from projects import Project
from scanning import scan

from flakyfix.core.edits import apply
from flakyfix.core.knobs import Number, edits_for
from flakyfix.edits.numbers_only import verify_edits
from flakyfix.scan import Scan


def reach(result: Scan) -> dict[Number, list[str]]:
    return {
        knob.value: [test.removeprefix("tests/") for test in knob.tests]
        for knob in result.knobs
    }


def test_helpers_constants_and_imports(tmp_path: Path) -> None:
    files = {
        "tests/__init__.py": "",
        "tests/util.py": """
            STEPS = 100
            UNUSED_STEPS = 150
            def train(epochs=200):
                return fit(STEPS, epochs)
            if __name__ == "__main__":
                train(epochs=250)
        """,
        "tests/test_a.py": """
            from .util import train as go
            def test_default(): go()
            def test_keyword(): go(epochs=300)
            def test_position(): go(400)
            def test_both(): go(); go(epochs=None)
            def test_passed_on(): pool.map(go, [])
            def test_shadowed(go): go()
        """,
        "tests/deep/test_b.py": """
            import tests.util
            from tests import util
            from tests.util import *
            def test_module(): fit(util.STEPS)
            def test_dotted(): fit(tests.util.STEPS)
            def test_star(): fit(STEPS)
            def test_calls_a_test(): test_star()
            def test_local(): STEPS = None; fit(STEPS)
        """,
    }
    users = [
        f"test_a.py::test_{name}"
        for name in ("both", "default", "keyword", "passed_on", "position")
    ]
    assert reach(scan(tmp_path, files)) == {
        100: [
            f"deep/test_b.py::test_{name}"
            for name in ("calls_a_test", "dotted", "module", "star")
        ]
        + users,
        200: [
            "test_a.py::test_both",
            "test_a.py::test_default",
            "test_a.py::test_passed_on",
        ],
        300: ["test_a.py::test_keyword"],
        400: ["test_a.py::test_position"],
    }


def test_fixtures(tmp_path: Path) -> None:
    files = {
        "tests/conftest.py": """
            @pytest.fixture
            def n_steps(): return 100
            @pytest.fixture(name="model")
            def make_model(n_steps): yield fit(n_steps, epochs=200)
        """,
        "tests/sub/conftest.py": """
            @pytest.fixture(autouse=True)
            def warm(): fit(epochs=300)
            @pytest.fixture
            def n_steps(): return 400
        """,
        "tests/sub/test_b.py": "def test_nearer(model): pass",
        "tests/test_a.py": """
            def test_chain(model): pass
            def test_none(): pass
            @pytest.mark.usefixtures("n_steps")
            def test_marked(): pass
            def test_asked(request): request.getfixturevalue("n_steps")
            @pytest.mark.parametrize("n_steps", [None])
            def test_given(model, n_steps): pass
        """,
    }
    assert reach(scan(tmp_path, files)) == {
        100: [
            "test_a.py::test_asked",
            "test_a.py::test_chain",
            "test_a.py::test_marked",
        ],
        200: [
            "sub/test_b.py::test_nearer",
            "test_a.py::test_chain",
            "test_a.py::test_given",
        ],
        300: ["sub/test_b.py::test_nearer"],
        400: ["sub/test_b.py::test_nearer"],
    }


def test_classes(tmp_path: Path) -> None:
    files = {
        "tests/base.py": """
            class Mixin:
                steps = 100
                def setUp(self): self.draws = 200
                def test_fit(self): self.train()
                def train(self): fit(self.steps, epochs=300)
        """,
        "tests/test_a.py": """
            import unittest
            from base import Mixin
            class Plain(Mixin, unittest.TestCase):
                def test_idle(self): pass
            class TestLonger(Mixin):
                steps = 400
                def train(self): super().train()
                class TestInner:
                    def test_own(self): fit(epochs=500)
        """,
    }
    assert reach(scan(tmp_path, files)) == {
        100: ["test_a.py::Plain::test_fit"],
        200: [
            "test_a.py::Plain::test_fit",
            "test_a.py::Plain::test_idle",
            "test_a.py::TestLonger::test_fit",
        ],
        300: ["test_a.py::Plain::test_fit", "test_a.py::TestLonger::test_fit"],
        400: ["test_a.py::TestLonger::test_fit"],
        500: ["test_a.py::TestLonger::TestInner::test_own"],
    }


@pytest.mark.parametrize(
    ("body", "sees_steps"),
    [
        ("train(replace(CONFIG, max_steps=None))", False),
        ("train({**CONFIG, 'max_steps': None})", False),
        ("train(dict(CONFIG, max_steps=None))", False),
        (
            "config = copy.deepcopy(CONFIG); config.max_steps = None; train(config)",
            False,
        ),
        ("config = CONFIG.copy(); config['max_steps'] = None; train(config)", False),
        ("train(CONFIG)", True),
        ("train(CONFIG); train(replace(CONFIG, max_steps=None))", True),
        (
            (
                "config = copy.copy(CONFIG); train(config); config.max_steps = None; "
                "train(config)"
            ),
            True,
        ),
        (
            (
                "config = copy.copy(CONFIG); config.max_steps = config.max_steps // 2; "
                "train(config)"
            ),
            True,
        ),
        (
            (
                "config = copy.copy(CONFIG)\n    if LENIENT: config.max_steps = None\n"
                "    train(config)"
            ),
            True,
        ),
    ],
)
def test_overridden_field(tmp_path: Path, body: str, sees_steps: bool) -> None:
    source = f"CONFIG = Config(max_steps=3000, lr=0.1)\ndef test_a():\n    {body}\n"
    assert [knob.value for knob in scan(tmp_path, {"test_a.py": source}).knobs] == [
        3000
    ] * sees_steps + [0.1]


def test_cycles_end(tmp_path: Path) -> None:
    files = {
        "tests/test_a.py": (
            "from test_b import *\nclass TestA(B, TestA):\n"
            "    def test_a(self): f()\ndef g(): f()"
        ),
        "tests/test_b.py": (
            "from test_a import *\nclass B(B.C): pass\ndef f(steps=100): g(); f(steps)"
        ),
    }
    assert "test_a.py::TestA::test_a" in reach(scan(tmp_path, files))[100]


SUITE = {
    "tests/util.py": "def train(steps=100):\n    fit(steps)\n",
    "tests/more.py": "from util import (\n    train,\n)\ndef twice():\n    train()\n",
    "tests/test_a.py": (
        "import util\nRATE = 0.5\n\n@mark\ndef test_a():\n    util.train()\n"
        "def test_r(): f(RATE)\n"
    ),
    "tests/test_b.py": (
        "from more import twice\ndef test_b():\n    twice()\n    fit(epochs=20)\n"
    ),
    "tests/test_c.py": "def test_c(:\n",
}


def test_paths_select_knobs_but_not_their_reach(tmp_path: Path) -> None:
    result = scan(tmp_path, SUITE, paths=["tests/test_a.py"])
    assert reach(result) == {100: ["test_a.py::test_a", "test_b.py::test_b"]}
    assert result.errors == []


@pytest.mark.parametrize(
    ("path", "line", "names"),
    [
        ("util", 2, ["test_a", "test_b"]),
        ("test_a", 2, ["test_r"]),
        ("test_a", 3, []),
        ("test_a", 4, ["test_a"]),
    ],
)
def test_tests_touching(tmp_path: Path, path: str, line: int, names: list[str]) -> None:
    touched = scan(tmp_path, SUITE, paths=[f"tests/{path}.py"]).tests_touching(
        {f"tests/{path}.py": {line}}
    )
    assert [test.partition("::")[2] for test in touched] == names


HELPER = (
    "def train(model=None, steps=2_000, lr=0.1, **options):\n"
    "    fit(steps, lr)\ndef test_other():\n    train()\n"
)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("train()", "train(lr=0.2, steps=1_000)"),
        ("train('é')", "train('é', lr=0.2, steps=1_000)"),
        ("train((a or b),)", "train((a or b), lr=0.2, steps=1_000,)"),
        (
            "train(\n        a,  # :)\n    )",
            "train(\n        a,  # :)\n        lr=0.2,\n        steps=1_000,\n    )",
        ),
        ("train(a, **kwargs)", "train(a, lr=0.2, steps=1_000, **kwargs)"),
        ("train((x for x in y))", "train((x for x in y), lr=0.2, steps=1_000)"),
        ("train(x for x in y)", None),
        ("train(*things)", None),
        ("train(**OPTIONS)", None),
        ("kwargs.update(more); train(**kwargs)", None),
        ("train(); train()", None),
        ("pool.map(train, [])", None),
        ("test_other()", None),
        ("train()  # flakyfix: keep", None),
    ],
)
def test_narrow(tmp_path: Path, before: str, after: str | None) -> None:
    source = HELPER + "def test_it(**kwargs):\n    {}\n"
    result = scan(tmp_path, {"test_a.py": source.format(before)})
    knobs = result.knobs
    offered = [result.narrow(knob, "test_a.py::test_it") for knob in knobs]
    narrowed = [knob for knob in offered if knob is not None]
    if after is None:
        assert narrowed == []
        return
    assert [(knob.tests, knob.line) for knob in narrowed] == [
        (("test_a.py::test_it",), 6)
    ] * 2
    original = source.format(before).encode()
    edits = edits_for(dict(zip(narrowed, [1000, 0.2], strict=True)))
    assert apply(original, edits).decode() == source.format(after)
    verify_edits(original, edits)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "pytest.ini",
            (
                "[pytest]\npython_files = check_*.py\npython_classes = *Suite\n"
                "python_functions =\n  it_"
            ),
        ),
        (
            "setup.cfg",
            (
                "[tool:pytest]\npython_files = specs/*_fit.py\npython_classes = Fit\n"
                "python_functions = it_*"
            ),
        ),
        (
            "pyproject.toml",
            '[tool.pytest.ini_options]\npython_files = ["*.py", "check_*.py"]\n'
            'python_classes = "Fit"\n'
            'python_functions = ["it"]',
        ),
    ],
)
def test_the_names_that_pytest_is_told_to_collect(
    project: Project, name: str, text: str
) -> None:
    checks = """
        def train(steps=100): fit(steps)
        def it_learns(): train()
        class FitSuite:
            def it_converges(self): train()
    """
    project.write(
        {
            name: text,
            "specs/check_fit.py": checks,
            "library.py": "def it_runs(): fit(steps=200)",
        }
    )
    (knob,) = project.json("scan")["knobs"]
    assert knob["tests"] == [
        "specs/check_fit.py::FitSuite::it_converges",
        "specs/check_fit.py::it_learns",
    ]
