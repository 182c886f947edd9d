"""Whole files, run as committed."""

from collections.abc import Iterator

import harness
import pytest
from projects import Project

from flakyfix.core.edits import Edit
from flakyfix.core.file_runs import newly_failing
from flakyfix.run import files
from flakyfix.run.files import run_files
from flakyfix.run.runner import Runner

ENDINGS = """
    import unittest
    import pytest

    @pytest.fixture
    def leaky():
        yield
        raise OSError("left open")

    def test_fails(): assert 1 == 2
    def test_raises(): raise KeyError("\\udc80")
    def test_passes(): pass
    def test_teardown(leaky): pass
    def test_skips(): pytest.skip()

    @pytest.mark.xfail(strict=True)
    def test_expected(): assert False

    @pytest.mark.xfail(strict=True)
    def test_unexpected(): pass

    @pytest.mark.slow
    def test_left_out(): assert False

    class Parts(unittest.TestCase):
        def test_subtest(self):
            with self.subTest():
                self.assertEqual(1, 2)
"""
SHARED = b"""stream = iter(range(100))
def test_first(): assert sum(next(stream) for _ in range(20))
def test_second(): assert next(stream) == 20
"""
LONG = """
    import pytest

    @pytest.fixture(scope="module")
    def shared(): pass

    def test_before(): pass
    def test_focus(shared, tmp_path): pass
    def test_next(): pass
    def test_far(tmp_path): pass
    def test_sharing(shared): pass

    @pytest.mark.xfail(strict=True)
    def test_expected(): assert False
"""
LIMIT = 300.0


@pytest.fixture(scope="module")
def runner(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Runner]:
    project = Project.create(tmp_path_factory.mktemp("files"))
    sources: dict[str, str | bytes] = {
        "sub/pytest.ini": "[pytest]\naddopts = -x --pdb -m 'not slow'\nmarkers = slow",
        "sub/test_endings.py": ENDINGS,
        "sub/test_shared.py": SHARED,
        "sub/test_long.py": LONG,
    }
    with harness.bench(project.commit(sources), cwd="sub") as bench:
        yield bench.runner


def test_every_way_to_end(runner: Runner) -> None:
    breakage = Edit("sub/test_shared.py", 0, b"", b"import nowhere\n")
    paths = ["sub/test_shared.py", "sub/test_endings.py"]
    outcome = run_files(runner, paths, (breakage,), LIMIT)
    assert outcome.finished
    assert list(outcome.statuses.items()) == [
        ("sub/test_endings.py::test_fails", "failed"),
        ("sub/test_endings.py::test_raises", "errored"),
        ("sub/test_endings.py::test_passes", "passed"),
        ("sub/test_endings.py::test_teardown", "errored"),
        ("sub/test_endings.py::test_skips", "skipped"),
        ("sub/test_endings.py::test_expected", "skipped"),
        ("sub/test_endings.py::test_unexpected", "failed"),
        ("sub/test_endings.py::Parts::test_subtest", "failed"),
    ]
    assert "left open" in outcome.errors["sub/test_endings.py::test_teardown"]
    assert "nowhere" in outcome.errors["sub/test_shared.py"]


def test_a_cut_that_breaks_a_later_test_and_is_stored(runner: Runner) -> None:
    paths = ["sub/test_shared.py"]
    cut = (Edit(paths[0], SHARED.index(b"20"), b"20", b"5"),)
    before = run_files(runner, paths, (), LIMIT)
    after = run_files(runner, paths, cut, LIMIT)
    assert newly_failing(before, after) == ["sub/test_shared.py::test_second"]
    runs = runner.runs.total()
    assert run_files(runner, paths, cut, LIMIT) == after
    assert runner.runs.total() == runs
    assert run_files(runner, paths, cut, LIMIT, repetition=1).statuses == after.statuses
    assert runner.runs.total() == runs + 1


@pytest.mark.parametrize("ending", [b"os._exit(3)", b"pytest.exit('stop', 0)"])
def test_a_run_that_stops_early_is_unfinished(runner: Runner, ending: bytes) -> None:
    code = b"import os, pytest\ndef test_stop(): " + ending + b"\n"
    edit = Edit("sub/test_shared.py", 0, b"", code)
    assert not run_files(runner, [edit.path], (edit,), LIMIT).finished


def test_a_folder_is_listed_once_for_all_its_files(project: Project) -> None:
    conftest = """
        offered = []
        def pytest_collect_file(file_path): offered.append(file_path.name)
    """
    test = """
        from conftest import offered
        def test_it(): assert offered.count("test_a.py") == 1
    """
    paths = ["test_a.py", "test_b.py", "test_c.py"]
    project.write({"conftest.py": conftest, **dict.fromkeys(paths, test)})
    with harness.bench(project) as opened:
        outcome = run_files(opened.runner, paths, (), LIMIT)
    assert list(outcome.statuses.values()) == ["passed"] * 3


def test_a_focus_leaves_out_what_shares_nothing_once_time_is_up(runner, monkeypatch):
    paths, focus = ["sub/test_long.py"], ["sub/test_long.py::test_focus"]
    assert run_files(runner, paths, (), LIMIT, 1, focus).left_out == 0
    monkeypatch.setattr(files, "SECONDS_FOR_OTHERS", 0)
    brief = run_files(runner, paths, (), LIMIT, focus=focus)
    names = [test.partition("::test_")[2] for test in brief.statuses]
    assert names == ["focus", "next", "sharing", "expected"]
    assert brief.finished and brief.left_out == 2
    assert len(run_files(runner, paths, (), LIMIT).statuses) == 6
