"""A stored run holds only for the same source, environment and outside code."""

import json
import os
import sys
import venv
from dataclasses import replace
from pathlib import Path

import pytest
from harness import bench
from projects import Project
from workspaces import workspace_of

from flakyfix.core.edits import Edit
from flakyfix.core.reasons import Reason
from flakyfix.core.trials import Case, Seeding, Trial
from flakyfix.git.checkout import Checkout
from flakyfix.run.dependencies import LOG, outside_key
from flakyfix.run.interpreter import Distribution, Interpreter
from flakyfix.run.snapshot import Snapshot
from flakyfix.store.identity import Identity, digest

EDIT = Edit("lib.py", 3, b"1", b"2")
TRIAL = Trial(Case("test_it.py::test_it", "test_it.py::test_it"), (), 0, "guard", 1.0)


def key_of(project, **settings):
    with workspace_of(project, **settings) as workspace:
        return workspace.runner.identity.key()


@pytest.mark.parametrize(
    "part", [EDIT, [(Seeding(),)], {EDIT: 1}, {"a": Path()}, {1}, Reason.BUDGET]
)
def test_a_key_takes_only_plain_data(part):
    with pytest.raises(TypeError, match="plain data"):
        digest("note", part)


def test_faults_and_each_part_of_the_seeding_make_another_subject():
    seedings = Seeding(held=("*",)), Seeding(literals=(1,)), Seeding(instrumented=False)
    trials = [TRIAL, replace(TRIAL, faults=(EDIT,))]
    trials += [replace(TRIAL, seeding=seeding) for seeding in seedings]
    assert len(set(map(Identity("", lambda edits: "").subject, trials))) == 5


def test_a_subject_keeps_its_name(project, monkeypatch):
    """Another name would forget every user's failures, and so needs a migration."""
    interpreter = Interpreter(sys.executable, "3.11.0", "Linux", {"pytest": "8.0"})
    monkeypatch.setattr(Interpreter, "describe", lambda python: interpreter)
    for name in list(os.environ):
        if name != "PATH" and not name.startswith("GIT_"):
            monkeypatch.delenv(name)
    project.commit({"lib.py": b"x =1", "test_it.py": b"def test_it(): pass"})
    project.write({f".flakyfix/{LOG}": '"generation"', ".flakyfix/.gitignore": "*"})
    with workspace_of(project) as workspace:
        subject = workspace.runner.identity.subject(replace(TRIAL, edits=(EDIT,)))
    assert subject == "3-65526ea54e1b53a8d0e7a89c8416d512"


@pytest.mark.parametrize("install", ["wheel", "pth", "finder", "target"])
def test_flakyfix_itself_does_not_count(project, tmp_path, monkeypatch, install):
    project.commit({"test_it.py": "def test_it(): pass"})
    source = Project(tmp_path.resolve() / "source")
    is_editable = install in ("pth", "finder")

    def key_with(version):
        files = ["flakyfix/__init__.py", f"flakyfix-{version}.dist-info/METADATA"]
        if is_editable:
            files.append("CHANGELOG.md")
        source.write(dict.fromkeys(files, version))
        own = Distribution(version, ["flakyfix"], str(source.root), is_editable)
        package = {"flakyfix": str(source.root / "flakyfix")}
        interpreter = Interpreter(
            sys.executable,
            "3.11.0",
            "Linux",
            {"flakyfix": version},
            {"flakyfix": own},
            linked=[str(source.root)] if install in ("pth", "target") else [],
            mapped=package if install == "finder" else {},
        )
        monkeypatch.setattr(Interpreter, "describe", lambda python: interpreter)
        return key_of(project)

    assert key_with("0.3.0") == key_with("0.4.0")


def test_source_arguments_and_named_variables_count(project, monkeypatch):
    interpreter = Interpreter(sys.executable, "3.11.0", "Linux", {})
    monkeypatch.setattr(Interpreter, "describe", lambda python: interpreter)
    test = "import os\ndef test_it(): os.getenv('UNLOCK_SEED')"
    first = key_of(project.commit({"test_it.py": test, "data.txt": "a"}))
    outputs = {
        "result.json": '{"schema": 1, "tool": "flakyfix"}',
        "report.log": "x",
        "flakyfix.patch": "x",
        "flakyfix.draft.patch": "x",
    }
    monkeypatch.setenv("UNRELATED", "1")
    assert key_of(project.write(outputs)) == first
    keys = {first, key_of(project, pytest_args=("-x",))}
    monkeypatch.setenv("UNLOCK_SEED", "1")
    keys.add(key_of(project))
    keys.add(key_of(project.write({"data.txt": "b"})))
    assert len(keys) == 4


def test_every_kind_of_link_to_outside_code_counts(project, tmp_path, monkeypatch):
    venv.create(tmp_path / "env", symlinks=True)
    (site,) = (tmp_path / "env").glob("lib/*/site-packages")
    outside = Project(tmp_path.resolve() / "outside")
    kinds = ("path", "pth", "finder", "egg", "url", "symlink")
    outside.write({f"{kind}/lib/__init__.py": "x = 1" for kind in kinds})
    outside.write({"path/lib/table.csv": "1"})
    origin = {"url": (outside.root / "url").as_uri(), "dir_info": {"editable": True}}
    installed = {
        "pytest-8.dist-info/METADATA": "Name: pytest\nVersion: 8.0",
        "dep-1.dist-info/METADATA": "Name: dep\nVersion: 1",
        "dep-1.dist-info/RECORD": "dep.py,sha256=a,1",
        "dep-1.dist-info/direct_url.json": json.dumps(origin),
        "a.pth": f"{outside.root / 'pth'}\nimport __editable___b_finder",
        "__editable___b_finder.py": f"MAPPING = {{'b': '{outside.root}/finder/lib'}}",
        "c.egg-link": f"{outside.root / 'egg'}\n.",
    }
    Project(site).write(installed)
    monkeypatch.setenv("PYTHONPATH", str(outside.root / "path"))
    (project.root / "vendored").symlink_to(outside.root / "symlink")
    checkout = Checkout(project.root)
    snapshot = Snapshot.take(checkout, tmp_path / "snapshot", {})
    python = str(tmp_path / "env/bin/python")
    interpreter = Interpreter.describe(python)

    keys = [outside_key(checkout, snapshot, interpreter)]
    outside.write({"pth/lib/__pycache__/a.pyc": "", "pth/run.log": "", "pth/.swp": ""})
    os.utime(outside.root / "pth/lib/__init__.py", (1, 1))
    assert outside_key(checkout, snapshot, interpreter) == keys[0]
    for file in (*(f"{kind}/lib/__init__.py" for kind in kinds), "path/lib/table.csv"):
        outside.write({file: "x = 2"})
        keys.append(outside_key(checkout, snapshot, interpreter))
    Project(site).write({"dep-1.dist-info/RECORD": "dep.py,sha256=b,1"})
    keys.append(outside_key(checkout, snapshot, Interpreter.describe(python)))
    assert len(set(keys)) == len(keys)


def test_outside_code_that_only_a_run_reveals_counts(project, tmp_path):
    outside = Project(tmp_path)
    files = ("inserted/first.py", "by_ini/second.py", "by_ini/data/table.csv")
    outside.write(dict.fromkeys(files, "1"))
    test = f"""
        import sys
        sys.path.insert(0, {str(tmp_path / "inserted")!r})
        import first, second
        def test_it(): pass
    """
    config = "[pytest]\npythonpath = ../by_ini"
    with bench(project.commit({"test_it.py": test, "pytest.ini": config})) as opened:
        assert list(opened.cases) == ["test_it"]
        first = opened.runner.identity.key()
    assert key_of(project) == first
    log = project.root / ".flakyfix" / LOG
    logged = log.read_bytes()
    for file in map(tmp_path.joinpath, files):
        status = file.stat()
        file.write_text("2")
        os.utime(file, ns=(0, status.st_mtime_ns + 10**9))
        assert key_of(project) != first
        os.utime(file, ns=(0, status.st_mtime_ns))
        log.write_bytes(logged)
    assert key_of(project) == first
