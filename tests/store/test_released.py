"""What the releases stored opens whole, and still counts."""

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
from flakyfix.store import export_files
from flakyfix.store.connection import VERSION
from flakyfix.store.database import Store
from flakyfix.store.exports import setting_name

DATA = Path(__file__).parent / "data"
TEST = "test_walk.py::test_error"
SOURCE = (DATA / "0.1.0" / "test_walk.py.txt").read_bytes()
EXECUTED = [("walk.py", 6), ("test_walk.py", 5)]


def candidate(steps):
    edit = Edit("test_walk.py", SOURCE.index(b"2000"), b"2000", b"%d" % steps)
    return Trial(Case(TEST, TEST), (edit,), 0, "confirm", 1.0)


def rows(project, query):
    with closing(sqlite3.connect(project.root / ".flakyfix/store.sqlite")) as store:
        return store.execute(query).fetchall()


def holds(present, written):
    """Whether all that was written is there. Fields may have been added."""
    if isinstance(written, dict):
        return all(holds(present[key], value) for key, value in written.items())
    if isinstance(written, list):
        return len(present) == len(written) and all(map(holds, present, written))
    return present == written


def left_by(release, project):
    """The project as that release left it."""
    data = DATA / release
    library = (data / "walk.py.txt").read_bytes()
    project.commit({"test_walk.py": SOURCE, "walk.py": library})
    store = lzma.decompress((data / "store.sqlite.xz").read_bytes())
    project.write({".flakyfix/store.sqlite": store, ".flakyfix/.gitignore": "*"})
    shutil.copy(data / "confirmed-1.jsonl", project.root / ".flakyfix")
    return InProcess(project.root)


@pytest.fixture
def its_environment(monkeypatch):
    """The interpreter and the variables that the release saw."""
    described = json.loads((DATA / "0.1.0" / "interpreter.json").read_text())
    monkeypatch.setattr(
        Interpreter, "describe", lambda python: Interpreter(python, **described)
    )
    for name in list(os.environ):
        if name != "PATH" and not name.startswith("GIT_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PYTHONPATH", "")


@pytest.mark.parametrize(
    ("release", "tables"),
    [
        ("0.1.0", {"runs": 633, "attempts": 2, "notes": 5}),
        ("0.2.0", {"runs": 575, "attempts": 0, "ledger": 3, "notes": 11}),
    ],
)
def test_every_row_opens(project, release, tables):
    released = left_by(release, project)
    before = {table: rows(released, f"SELECT * FROM {table}") for table in tables}
    assert {table: len(found) for table, found in before.items()} == tables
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


@pytest.mark.parametrize(
    ("release", "runs", "steps"), [("0.1.0", 263, 200), ("0.2.0", 297, 300)]
)
def test_the_last_report_is_shown(project, release, runs, steps):
    (result,) = left_by(release, project).json("report")["tests"]
    assert (result["id"], result["verdict"], result["runs"]) == (TEST, "faster", runs)
    assert result["changes"][0]["new"] == steps


@pytest.mark.parametrize(
    ("release", "steps", "is_flagged"),
    [
        ("0.1.0", 200, False),
        ("0.1.0", 100, True),
        ("0.2.0", 300, False),
        ("0.2.0", 100, True),
    ],
)
def test_check_knows_the_confirmed_values(project, release, steps, is_flagged):
    released = left_by(release, project)
    released.write({"test_walk.py": SOURCE.replace(b"2000", b"%d" % steps)})
    done = released.flakyfix("check", "--strict")
    assert ("work-cut" in done.stdout + done.stderr) == is_flagged


@pytest.mark.parametrize("name", ["failing", "lucky"])
def test_an_export_opens_whole(name):
    (file,) = export_files.files_in(DATA / "0.2.0" / name)
    again = json.loads(export_files.encode(export_files.read(file)))
    assert holds(again, json.loads(file.read_bytes()))


@pytest.mark.parametrize(
    ("names", "steps"),
    [(["failing"], 300), (["lucky"], 100), (["lucky", "failing"], 300)],
)
def test_merge_gives_the_patch_that_no_failure_rules_out(project, names, steps):
    released = left_by("0.2.0", project)
    report = released.json("merge", *(str(DATA / "0.2.0" / name) for name in names))
    (result,) = report["tests"]
    assert (result["verdict"], result["runs"]) == ("faster", 160)
    released.git("apply", report["patch"])
    patched = (released.root / "test_walk.py").read_bytes()
    assert patched == SOURCE.replace(b"2000", b"%d" % steps)


def test_a_failure_in_an_export_rules_a_setting_out(project, tmp_path):
    """Only the failures are left, so that no rival change or attempt decides."""
    (file,) = export_files.files_in(DATA / "0.2.0" / "failing")
    export = {**json.loads(file.read_bytes()), "proposals": [], "attempts": []}
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / file.name).write_text(json.dumps(export))
    folders = str(DATA / "0.2.0" / "lucky"), str(tmp_path / "out")
    report = left_by("0.2.0", project).json("merge", *folders)
    assert (report["patch"], report["draft_patch"]) == (None, None)
    assert report["tests"][0]["reason"] == "not-reliable"


def test_settings_have_the_names_that_exports_hold():
    (file,) = export_files.files_in(DATA / "0.2.0" / "failing")
    export = export_files.read(file)
    assert export.attempts[0][1].setting == setting_name(candidate(300).edits)
    assert export.failures[0].setting == setting_name(candidate(100).edits)


@pytest.mark.usefixtures("its_environment")
def test_failures_and_attempts_still_count(project):
    released = left_by("0.1.0", project)
    with workspace_of(released) as workspace:
        ledger = workspace.ledger
        numbers = [ledger.peek(TEST, candidate(steps)) for steps in (300, 200, 500)]
        assert numbers == [0, 1, 2]
        assert ledger.failing_seeds(candidate(167)) == [1086, 1088]
        assert ledger.failing_seeds(candidate(300)) == []
        assert ledger.spend(TEST, candidate(200), EXECUTED) == 1
        assert ledger.peek(TEST, candidate(300)) == 0


@pytest.mark.usefixtures("its_environment")
def test_its_attempts_last_until_the_code_changes(project):
    released = left_by("0.1.0", project)
    with workspace_of(released):
        pass
    with workspace_of(released.write({"README": "new"})) as workspace:
        assert workspace.ledger.spend(TEST, candidate(500), EXECUTED) == 2
    library = (released.root / "walk.py").read_bytes().replace(b"0.06", b"0.05")
    with workspace_of(released.write({"walk.py": library})) as workspace:
        assert workspace.ledger.peek(TEST, candidate(500)) == 0
