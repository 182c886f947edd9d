"""The project's clean-up runs once for each set-up, in the process that did it."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import bench
from projects import Project

from flakyfix.run import worker
from flakyfix.run.jobs import Warmth

LEDGER = """
    import os

    def note(event, what):
        with open(os.environ["LEDGER"], "a") as file:
            print(event, what, os.getpid(), file=file)
"""


@pytest.fixture
def ledger(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Path]:
    """A file of what was taken and freed, and by which process. It must balance."""
    file = tmp_path / "ledger"
    monkeypatch.setenv("LEDGER", str(file))
    yield file
    assert entries(file, "free") == entries(file, "take")


def entries(ledger: Path, event: str) -> Counter[str]:
    lines = [line.partition(" ") for line in ledger.read_text().splitlines()]
    return Counter(rest for first, _, rest in lines if first == event)


def kinds_taken(ledger: Path) -> set[str]:
    return {entry.split()[0] for entry in entries(ledger, "take")}


def test_a_fork_frees_its_own_and_leaves_its_parents(
    project: Project, ledger: Path
) -> None:
    conftest = """
        import atexit, os, weakref
        import pytest
        from ledger import note

        class Held: pass

        def hold(what):
            note("take", what)
            held = Held()
            weakref.finalize(held, note, "free", what)
            return held

        def pytest_configure(config):
            note("take", "configure")
            config.add_cleanup(lambda: note("free", "configure"))
            config.held = hold("parent-object")
            config.pid = os.getpid()

        @pytest.fixture(scope="session", autouse=True)
        def resources(pytestconfig):
            for what in ("fixture", "atexit", "add_cleanup"):
                note("take", what)
            atexit.register(note, "free", "atexit")
            pytestconfig.add_cleanup(lambda: note("free", "add_cleanup"))
            pytestconfig.run_held = hold("run-object")
            yield
            note("free", "fixture")
    """
    tests = """
        import os, time

        def test_it(pytestconfig):
            with open(os.environ["LEDGER"]) as ledger:
                text = ledger.read()
            for what in ("configure", "parent-object"):
                assert f"free {what} {pytestconfig.pid}\\n" not in text

        def test_hangs(): time.sleep(600)
    """
    project.write({"ledger.py": LEDGER, "conftest.py": conftest, "test_it.py": tests})
    with bench(project) as opened:
        assert opened.warm("test_it").warmth == Warmth.COLLECTED
        assert [run.error for run in opened.run("test_it", [1, 2])] == ["", ""]
        assert opened.run("test_hangs", limit=0.5)[0].status == "timed out"
    assert len(kinds_taken(ledger)) == 6


@pytest.mark.parametrize(
    "hook",
    [
        "def pytest_sessionfinish(): free_all()",
        "def pytest_unconfigure(): free_all()",
        "atexit.register(free_all)",
    ],
)
def test_an_ending_hook_sees_what_its_run_took(
    project: Project, ledger: Path, hook: str
) -> None:
    conftest = f"""
        import atexit
        from ledger import note
        TAKEN = []

        def free_all():
            for what in TAKEN:
                note("free", what)

        def pytest_runtest_call():
            note("take", "bucket")
            TAKEN.append("bucket")

        {hook}
    """
    files = {"conftest.py": conftest, "test_it.py": "def test_it(): pass"}
    with bench(project.write({"ledger.py": LEDGER, **files})) as opened:
        assert opened.warm("test_it").warmth == Warmth.LIBRARY
    assert kinds_taken(ledger) == {"bucket"}


def test_a_hanging_clean_up_is_killed_and_the_pass_stands(
    project: Project, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(worker, "CLEAN_UP_SECONDS", 0.5)
    source = """
        import atexit, time
        def test_it(): atexit.register(time.sleep, 600)
    """
    with bench(project.write({"test_it.py": source})) as opened:
        assert opened.run("test_it")[0].passed
