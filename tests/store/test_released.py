"""What release 0.1.0 stored opens whole, and still counts."""

import json
import lzma
import os
import shutil
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import pytest
from harness import InProcess
from workspaces import workspace_of

from flakyfix.core.edits import Edit
from flakyfix.core.trials import Case, Trial
from flakyfix.run.interpreter import Interpreter
from flakyfix.store.connection import VERSION
from flakyfix.store.database import Store

DATA = Path(__file__).parent / "data" / "0.1.0"
TEST = "test_walk.py::test_error"
SOURCE = (DATA / "test_walk.py.txt").read_bytes()
EXECUTED = [("walk.py", 6), ("test_walk.py", 5)]


def candidate(steps):
    edit = Edit("test_walk.py", SOURCE.index(b"2000"), b"2000", b"%d" % steps)
    return Trial(Case(TEST, TEST), (edit,), 0, "confirm", 1.0)


def rows(project, query):
    with closing(sqlite3.connect(project.root / ".flakyfix/store.sqlite")) as store:
        return store.execute(query).fetchall()


@pytest.fixture
def released(project):
    """The project as that release left it."""
    library = (DATA / "walk.py.txt").read_bytes()
    project.commit({"test_walk.py": SOURCE, "walk.py": library})
    store = lzma.decompress((DATA / "store.sqlite.xz").read_bytes())
    project.write({".flakyfix/store.sqlite": store, ".flakyfix/.gitignore": "*"})
    shutil.copy(DATA / "confirmed-1.jsonl", project.root / ".flakyfix")
    return InProcess(project.root)


@pytest.fixture
def its_environment(monkeypatch):
    """The interpreter and the variables that the release saw."""
    described = json.loads((DATA / "interpreter.json").read_text())
    monkeypatch.setattr(
        Interpreter, "describe", lambda python: Interpreter(python, **described)
    )
    for name in list(os.environ):
        if name != "PATH" and not name.startswith("GIT_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PYTHONPATH", "")


def test_every_row_opens(released):
    tables = ("runs", "attempts", "notes")
    before = {table: rows(released, f"SELECT * FROM {table}") for table in tables}
    assert [len(found) for found in before.values()] == [633, 2, 5]
    said = []
    with closing(Store(released.root / ".flakyfix", said.append)) as store:
        for subject, seed, mode, failure, packed in before["runs"]:
            written = json.loads(zlib.decompress(packed))
            outcome = store.outcome(subject, int(seed), mode)
            assert outcome.status == written["status"]
            assert outcome.seconds == written["seconds"]
            assert len(outcome.checks) == len(written["checks"])
            assert not failure or int(seed) in store.failing_seeds(subject)
        for key, packed in before["notes"]:
            assert store.recall(key) == json.loads(zlib.decompress(packed))
    assert said == []
    assert rows(released, "PRAGMA user_version") == [(VERSION,)]
    assert before == {name: rows(released, f"SELECT * FROM {name}") for name in tables}


def test_the_last_report_is_shown(released):
    (result,) = released.json("report")["tests"]
    assert (result["id"], result["verdict"], result["runs"]) == (TEST, "faster", 263)
    assert result["changes"][0]["new"] == 200


@pytest.mark.parametrize(("steps", "is_flagged"), [(200, False), (100, True)])
def test_check_knows_the_confirmed_values(released, steps, is_flagged):
    released.write({"test_walk.py": SOURCE.replace(b"2000", b"%d" % steps)})
    done = released.flakyfix("check", "--strict")
    assert ("work-cut" in done.stdout + done.stderr) == is_flagged


@pytest.mark.usefixtures("its_environment")
def test_failures_and_attempts_still_count(released):
    with workspace_of(released) as workspace:
        ledger = workspace.ledger
        numbers = [ledger.peek(TEST, candidate(steps)) for steps in (300, 200, 500)]
        assert numbers == [0, 1, 2]
        assert ledger.failing_seeds(candidate(167)) == [1086, 1088]
        assert ledger.failing_seeds(candidate(300)) == []
        assert ledger.spend(TEST, candidate(200), EXECUTED) == 1
        assert ledger.peek(TEST, candidate(300)) == 0


@pytest.mark.usefixtures("its_environment")
def test_its_attempts_last_until_the_code_changes(released):
    with workspace_of(released):
        pass
    with workspace_of(released.write({"README": "new"})) as workspace:
        assert workspace.ledger.spend(TEST, candidate(500), EXECUTED) == 2
    library = (released.root / "walk.py").read_bytes().replace(b"0.06", b"0.05")
    with workspace_of(released.write({"walk.py": library})) as workspace:
        assert workspace.ledger.peek(TEST, candidate(500)) == 0
