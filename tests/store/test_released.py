"""What the releases stored opens whole, and still counts."""

import json
import lzma
import shutil
import sqlite3
import zlib
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from harness import InProcess
from workspaces import workspace_of

from flakyfix.core.edits import Edit
from flakyfix.core.trials import Case, OldFailures, Trial
from flakyfix.store import export_files
from flakyfix.store.connection import VERSION
from flakyfix.store.database import Store
from flakyfix.store.exports import setting_name
from flakyfix.store.functions import Functions
from flakyfix.store.identity import Identity
from flakyfix.store.ledger import Ledger

DATA = Path(__file__).parent / "data"
TEST = "test_walk.py::test_error"
SOURCE = (DATA / "0.1.0" / "test_walk.py.txt").read_bytes()
EXECUTED = [("walk.py", 8), ("test_walk.py", 5)]
# By release, the first free attempt and the failures of its store.
OLD = {
    "0.1.0": (2, OldFailures((1027, 1045, 1066, 1086, 0, 1088, 1, 2), counted=0)),
    "0.2.0": (
        3,
        OldFailures(
            (50000012, 50200048, 30001001, 30000000, 30000001, 30000002), counted=2
        ),
    ),
}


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


@pytest.mark.parametrize("release", OLD)
def test_failures_and_attempts_still_count(project, release):
    number, failures = OLD[release]
    other = Trial(Case(f"{TEST}_too", f"{TEST}_too"), (), 0, "confirm", 1.0)
    with workspace_of(left_by(release, project)) as workspace:
        ledger = workspace.ledger
        assert {ledger.peek(TEST, candidate(n)) for n in (100, 300, 500)} == {number}
        assert ledger.old_failures(TEST, candidate(500)) == failures
        assert ledger.failing_seeds(candidate(100)) == []
        assert ledger.peek(other.case.id, other) == 0
        assert ledger.old_failures(other.case.id, other) == OldFailures()


@pytest.mark.parametrize("release", OLD)
def test_attempts_last_until_the_code_changes(project, release):
    number, failures = OLD[release]
    released = left_by(release, project)
    with workspace_of(released.write({"README": "new"})) as workspace:
        assert workspace.ledger.spend(TEST, candidate(500), EXECUTED) == number
        assert workspace.ledger.peek(TEST, candidate(600)) == number + 1
        assert workspace.ledger.old_failures(TEST, candidate(500)) == failures
    library = (released.root / "walk.py").read_bytes().replace(b"0.9", b"0.8")
    with workspace_of(released.write({"walk.py": library})) as workspace:
        assert workspace.ledger.peek(TEST, candidate(500)) == 0
        left = workspace.ledger.old_failures(TEST, candidate(500))
        assert left == OldFailures(failures.seeds, counted=0)


@pytest.mark.parametrize("release", OLD)
@pytest.mark.parametrize(
    ("is_migrated", "table"),
    [(False, "notes"), (True, "notes"), (True, "old_subjects")],
)
def test_failures_and_attempts_outlast_damage(project, release, is_migrated, table):
    number, failures = OLD[release]
    released = left_by(release, project)
    if is_migrated:
        released.json("report")
    rows(released, f"DROP TABLE {table}")
    if not is_migrated:
        rows(released, "PRAGMA user_version = 0")
    functions = Functions(
        lambda path: (released.root / path).read_bytes(), ["test_walk.py"]
    )
    with closing(Store(released.root / ".flakyfix", print)) as store:
        store.recall("a note")
        ledger = Ledger(store, Identity("", repr), functions)
        assert ledger.old_failures(TEST, candidate(500)) == failures
        assert ledger.peek(TEST, candidate(500)) == number
    assert (released.root / ".flakyfix/store.damaged").exists()


def test_an_old_seed_makes_the_same_setting_fail_again(project):
    with workspace_of(left_by("0.2.0", project)) as workspace:
        seed = workspace.ledger.old_failures(TEST, candidate(100)).seeds[0]
        trials = [replace(candidate(n), seed=seed, limit=60) for n in (100, 300)]
        outcomes = workspace.runner.submit(trials).result()
        assert [outcome.status for outcome in outcomes] == ["failed", "passed"]
        assert workspace.ledger.failing_seeds(candidate(100)) == [seed]
