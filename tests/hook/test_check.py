"""What `flakyfix check` flags, and what it says."""

import json
import subprocess
import sys
from collections.abc import Callable

import pytest
from projects import Project

from flakyfix.cli import main
from flakyfix.store.confirmed import ConfirmedValue, record_confirmed

Check = Callable[..., tuple[int, str]]
PATH = "tests/test_a.py"
BEFORE = """\
def test_fit():
    fit(steps=1000, lr=0.01, seed=10, width=100)
    main(["--max-epoch", "10"])

def test_huge():
    fit(draws=5_000_000)
"""


@pytest.fixture
def check(
    project: Project,
    monkeypatch: pytest.MonkeyPatch,
    capsys: pytest.CaptureFixture[str],
) -> Check:
    """Runs the command in this process, where libcst is already imported."""
    monkeypatch.chdir(project.root)

    def run(*arguments: str) -> tuple[int, str]:
        status = main(["check", *arguments])
        return status, capsys.readouterr().out

    return run


def slugs(check: Check, *arguments: str) -> tuple[int, list[tuple[str, int]]]:
    status, output = check("--json", *arguments)
    return status, [
        (each["slug"], each["value"]) for each in json.loads(output)["findings"]
    ]


@pytest.mark.parametrize(
    ("old", "new", "status", "found"),
    [
        ("steps=1000", "steps=5000", 1, [("work-raised", 5000)]),
        ("steps=1000", "steps=int(1e4)", 1, [("work-raised", 10000)]),
        ('"10"', '"50"', 1, [("work-raised", 50)]),
        (
            "fit():\n    fit(steps=1000",
            "renamed():\n\n    fit(steps=10**4",
            1,
            [("work-raised", 10000)],
        ),
        (
            "fit(steps=1000,",
            "steps = 8000\n    fit(steps=steps,",
            1,
            [("work-raised", 8000)],
        ),
        ("steps=1000", "steps=500", 0, [("work-cut", 500)]),
        ("steps=1000", "steps=1", 0, [("work-cut", 1)]),
        (
            "def test_huge",
            "def test_new():\n    fit(n_iter=200_000)\ndef test_huge",
            1,
            [("work-outsized", 200000)],
        ),
        (
            "def test_huge",
            "def test_new():\n    fit(steps=20_000)\ndef test_huge",
            1,
            [("work-outsized", 20000)],
        ),
        (
            "def test_huge",
            "def test_new():\n    fit(n_iter=20_000, seed=123456)\ndef test_huge",
            0,
            [],
        ),
        ("steps=1000", "steps=4999", 0, []),
        ("steps=1000", "steps=501", 0, []),
        ("lr=0.01, seed=10, width=100", "lr=0.5, seed=9000, width=9000", 0, []),
        ("1000, lr=0.01, seed=10, width=100)", "9000)  # flakyfix: keep", 0, []),
        ("1000, lr=0.01, seed=10, width=100)", "1)  # flakyfix: keep", 0, []),
        (
            "huge():\n    fit(draws=5_000_000)",
            "renamed():\n    fit(\n        x, draws=5000000,\n    )",
            0,
            [],
        ),
        ("\n", "\r\n", 0, []),
        ("steps=1000,", "steps=(9000,", 0, []),
    ],
)
def test_changes(
    project: Project,
    check: Check,
    old: str,
    new: str,
    status: int,
    found: list[tuple[str, int]],
) -> None:
    project.commit({PATH: BEFORE}).write({PATH: BEFORE.replace(old, new).encode()})
    assert slugs(check, PATH) == (status, found)


def test_message_and_strict(project: Project, check: Check) -> None:
    project.commit({"tests/test a.py": "", "my tests/test_a.py": BEFORE})
    project.write(
        {
            "my tests/test_a.py": BEFORE.replace("=1000", "=6000").replace(
                "5_000_000", "50"
            )
        }
    )
    assert check() == (
        1,
        "my tests/test_a.py:2:15: work-raised steps was raised from 1000 to 6000 "
        "(6 times). "
        "Run `flakyfix tune 'my tests/test_a.py::test_fit'`, "
        "or add `# flakyfix: keep` to the line.\n"
        "my tests/test_a.py:6:15: work-cut draws was cut from 5000000 to 50. "
        "Run `flakyfix verify` to see that its tests stay reliable and strong, "
        "or add `# flakyfix: keep` to the line.\n",
    )
    assert check("tests") == (0, "")
    record_confirmed(
        project.root, [ConfirmedValue("my tests/test_a.py", "steps", 6000)]
    )
    assert slugs(check) == (0, [("work-cut", 50)])
    assert slugs(check, "--strict") == (1, [("work-cut", 50)])


TWO_TESTS = """\
def test_fit():
    fit(steps={})
    refit(steps={})

def test_fit_more():
    fit(steps={})
"""


@pytest.mark.parametrize(
    ("test", "before", "after", "flagged_lines"),
    [
        ("test_fit", (9000, 70, 50), (600, 70, 600), [6]),
        ("test_fit", (600, 70, 50), (600, 70, 600), [6]),  # it was committed since
        ("test_fit", (9000, 70, 50), (600, 600, 50), [3]),
        ("test_fit", (600, 70, 50), (600, 600, 50), [3]),
        ("test_fit", (20, 70, 50), (600, 70, 50), []),  # raised to 9000, then tuned
        ("test_fit", (9000, 9000, 50), (600, 600, 50), []),  # they moved together
        ("test_fit_more", (50, 70, 9000), (600, 70, 600), [2]),
        ("test_fit__with_jit", (9000, 70, 50), (600, 70, 600), [6]),
    ],
)
def test_a_confirmed_value_excuses_no_other_number(
    project, check, test, before, after, flagged_lines
):
    project.commit({PATH: TWO_TESTS.format(*before)})
    project.write({PATH: TWO_TESTS.format(*after)})
    check()  # it makes the state folder
    value = ConfirmedValue(PATH, "steps", 600, f"{PATH}::{test}", old=9000)
    record_confirmed(project.root, [value])
    findings = json.loads(check("--json")[1])["findings"]
    assert [each["line"] for each in findings] == flagged_lines


def test_moved_code_and_the_library_are_not_flagged(
    project: Project, check: Check
) -> None:
    project.commit({PATH: BEFORE, "lib.py": BEFORE})
    project.git("mv", PATH, "tests/test_b.py")
    project.write({"lib.py": BEFORE.replace("=1000", "=9000")})
    assert slugs(check, "tests/test_b.py", "lib.py") == (0, [])


def test_before_the_first_commit(project: Project, check: Check) -> None:
    project.write({PATH: BEFORE})
    assert slugs(check) == (1, [("work-outsized", 5_000_000)])


def test_range_and_merge(
    project: Project, check: Check, monkeypatch: pytest.MonkeyPatch
) -> None:
    project.commit({PATH: BEFORE})
    project.git("switch", "-qc", "topic")
    project.commit({PATH: BEFORE.replace("=1000", "=9000")})
    project.git("switch", "-q", "main")
    project.commit({PATH: BEFORE.replace("5_000_000", "50")})
    project.git("merge", "-q", "--no-commit", "topic")
    assert slugs(check) == (0, [])
    project.git("merge", "--abort")
    monkeypatch.setenv("PRE_COMMIT_FROM_REF", "main")
    monkeypatch.setenv("PRE_COMMIT_TO_REF", "topic")
    assert slugs(check, PATH) == (1, [("work-raised", 9000)])


def test_an_ordinary_change_does_not_import_libcst(project: Project) -> None:
    project.commit({PATH: BEFORE}).write(
        {PATH: BEFORE + "def test_new():\n    fit(steps=300)\n"}
    )
    code = (
        "import sys; from flakyfix.cli import main; "
        "print(main(['check']), 'libcst' in sys.modules)"
    )
    assert (
        subprocess.check_output(
            [sys.executable, "-c", code], cwd=project.root, text=True
        )
        == "0 False\n"
    )


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("sample(X, y)", "sample(X, y, draws=200_000)", []),
        ("sample(X, y)", "sample(X, y, draws=2_000_000)", [("work-outsized", 2000000)]),
        ("sample(X, y)", "sample(X[:100_000], y[:100_000])", []),
        ("640", "64", []),
        ("640", "64_000", []),
    ],
)
def test_keywords_slices_and_sizes(project, check, old, new, found):
    source = (
        "from lib import sample\n"
        "def test_a():\n    sample(X, y)\n    assert len(grid(640)) == 640\n"
    )
    project.commit({"lib.py": "def sample(X, y, draws=1_000_000): ...\n", PATH: source})
    project.write({PATH: source.replace(old, new)})
    assert slugs(check) == (len(found), found)
