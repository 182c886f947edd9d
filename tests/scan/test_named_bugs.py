"""The words that name a bug, and the edits that bring it back."""

from pathlib import Path

import pytest
from projects import Project

from flakyfix.core.edits import apply
from flakyfix.core.named_bugs import NamedBug, Problem
from flakyfix.core.trials import Case
from flakyfix.git.checkout import Checkout
from flakyfix.git.moves import functions_in, parse
from flakyfix.scan.bug_cues import cue_in_commit, cue_in_function
from flakyfix.scan.named_bugs import find_named_bug

BUGGY = "def total(xs):\n    start = 0\n    width = 16\n    return start, width\n"
FIXED = BUGGY.replace("16", "64")
OLD_TEST = "def test_old():\n    assert True\n"
PLAIN = "def test_total():\n    assert total(range(9000))\n"
CITING = PLAIN.replace("    assert", "    # See issue 31.\n    assert")


def has_cue(source: str) -> bool:
    (function,) = functions_in("t.py", parse(source.encode())).values()
    return cue_in_function("t.py", source.encode(), function) is not None


@pytest.mark.parametrize(
    ("comment", "is_cue"),
    [
        ("Regression test for the wrapped counter", True),
        ("This is a regression test.", True),
        ("Non-regression check", True),
        ("see gh-1234", True),
        ("Reported in #123.", True),
        ("https://github.com/a/b/issues/7", True),
        ("Long chains used to crash here", True),
        ("The old bug gave a negative count", True),
        ("logistic regression test", False),
        ("Linear regression test for the intercept", False),
        ("Regression test data, with noise", False),
        ("Test for regression with two outputs", False),
        ("This is used to raise the variance", False),
        ("Set debug=True to plot", False),
        ("A sign bug would double the mean", False),
        ("That is by design, not a bug", False),
        ("TODO: tighten once #123 is done", False),
        ("Work around https://github.com/c/d/issues/7", False),
        ("Case #12, drawn in #102030", False),
    ],
)
def test_a_comment_or_a_docstring(comment: str, is_cue: bool) -> None:
    assert has_cue(f"def test():\n    # {comment}\n    pass") == is_cue
    assert has_cue(f"# {comment}\n@slow\ndef test():\n    pass") == is_cue
    assert has_cue(f"def test():\n    '''{comment}'''") == is_cue


@pytest.mark.parametrize(
    ("header", "is_cue"),
    [
        ("def test_issue_12", True),
        ("def test_mean_gh1234", True),
        ("def testOverflowBug", True),
        ("@pytest.mark.issue(12)\ndef test_mean", True),
        ("def test_linear_regression", False),
        ("def test_regression_error", False),
        ("def test_debug_high_12", False),
        ("@pytest.mark.skipif(old, reason='issue 12')\ndef test_mean", False),
    ],
)
def test_a_name_or_a_mark(header: str, is_cue: bool) -> None:
    assert has_cue(f"{header}():\n    pass") == is_cue


@pytest.mark.parametrize(
    ("message", "is_cue"),
    [
        ("Fix overflow in total", True),
        ("BUG: wrong sign (#12)", True),
        ("sampler: fix the burn-in", True),
        ("Add a regression test for #12", True),
        ("Add ridge regression (#12)", False),
        ("Add fixed-point solver", False),
        ("Fixed-point solver", False),
        ("Fix flaky tests", False),
    ],
)
def test_a_commit_message(message: str, is_cue: bool) -> None:
    assert (cue_in_commit(message, "", changes_library=True) is not None) == is_cue


def commit(project: Project, message: str, files: dict[str, str | bytes]) -> str:
    project.write(files).git("add", "-A")
    project.git("commit", "-q", "-m", message)
    return project.git("rev-parse", "HEAD").strip()


def find(root: Path, test: str = "test_it.py::test_total") -> NamedBug | None:
    test_code = {file.name for file in root.glob("test_*.py")}
    return find_named_bug(
        Checkout(root),
        Case(test, test),
        test_code,
        lambda path: (root / path).read_bytes(),
    )


def undone(project: Project, bug: NamedBug | None) -> dict[str, str]:
    assert bug is not None
    assert bug.problem is None
    (path,) = {edit.path for edit in bug.undo}
    return {path: apply((project.root / path).read_bytes(), bug.undo).decode()}


def problem(bug: NamedBug | None) -> Problem | None:
    assert bug is not None
    assert bug.undo == ()
    return bug.problem


@pytest.fixture
def buggy(project: Project) -> Project:
    return project.commit({"lib.py": BUGGY, "test_it.py": OLD_TEST})


def test_the_fix_is_undone_after_renames_and_later_work(buggy: Project) -> None:
    files: dict[str, str | bytes] = {"lib.py": FIXED, "test_it.py": OLD_TEST + PLAIN}
    fix = commit(buggy, "Fix overflow in total", files)
    buggy.git("mv", "lib.py", "sums.py")
    buggy.git("mv", "test_it.py", "test_sums.py")
    commit(buggy, "Rename", {})
    renamed = OLD_TEST + PLAIN.replace("test_total", "test_sum")
    later = FIXED.replace("start = 0", "start = 1")
    commit(buggy, "Start at one", {"sums.py": later, "test_sums.py": renamed})
    bug = find(buggy.root, "test_sums.py::test_sum")
    assert undone(buggy, bug) == {"sums.py": later.replace("64", "16")}
    assert bug is not None
    assert bug.commit == fix
    assert bug.cue == f'"Fix overflow in total" (commit {fix[:10]})'
    assert find(buggy.root, "test_sums.py::test_old") is None

    buggy.write({"sums.py": later.replace("64", "None")})
    bug = find(buggy.root, "test_sums.py::test_sum")
    assert problem(bug) is Problem.NO_LONGER_REVERTS


def test_a_test_that_came_with_a_feature_names_no_bug(buggy: Project) -> None:
    commit(buggy, "Widen the sum (#31)", {"lib.py": FIXED, "test_it.py": PLAIN})
    assert find(buggy.root) is None


def test_an_uncommitted_test_and_a_fix_committed_apart(buggy: Project) -> None:
    buggy.write({"test_it.py": OLD_TEST + CITING})
    assert problem(find(buggy.root)) is Problem.UNCOMMITTED
    buggy.write({"lib.py": FIXED})
    assert undone(buggy, find(buggy.root)) == {"lib.py": BUGGY}

    commit(buggy, "Add a test", {"lib.py": "# Sums.\n" + BUGGY})
    assert problem(find(buggy.root)) is Problem.NO_LIBRARY_CHANGE
    commit(buggy, "Widen the sum, closes #31", {"lib.py": "# Sums.\n" + FIXED})
    commit(buggy, "Start at one, closes #310", {"other.py": "x = 1\n"})
    assert undone(buggy, find(buggy.root)) == {"lib.py": "# Sums.\n" + BUGGY}


def test_an_inherited_test_in_a_checkout_with_crlf(buggy: Project) -> None:
    base = "class Base:\n    def test_it(self):\n        'Used to hang: gh-31.'\n"
    commit(buggy, "Widen", {"lib.py": FIXED, "test_base.py": base})
    windows = FIXED.replace("\n", "\r\n").encode()
    buggy.write({"test_it.py": "class TestSum(Base): pass\n", "lib.py": windows})
    bug = find(buggy.root, "test_it.py::TestSum::test_it__with_jit")
    assert undone(buggy, bug) == {"lib.py": BUGGY.replace("\n", "\r\n")}


def test_a_history_that_does_not_hold_the_fix(project: Project, tmp_path: Path) -> None:
    project.write({"lib.py": FIXED, "test_it.py": CITING})
    assert problem(find(project.root)) is Problem.NO_HISTORY
    project.commit().commit({"notes.txt": "Later."})
    bug = find(project.root)
    assert problem(bug) is Problem.BULK_IMPORT
    assert bug is not None
    assert bug.cue == '"See issue 31." (test_it.py:2)'
    project.git("clone", "-q", "--depth=1", project.root.as_uri(), str(tmp_path / "c"))
    assert problem(find(tmp_path / "c")) is Problem.NO_HISTORY
