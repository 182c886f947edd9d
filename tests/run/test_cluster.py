"""Runs on a real Dask cluster, whose workers share no folder with us."""

import json
import subprocess
import tarfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil
import pytest
from harness import DESCENT, DESCENT_TEST, LENIENT, InProcess, bench
from local_cluster import Process, cluster
from processes import eventually, is_running
from projects import Project

from flakyfix.core.errors import UserError
from flakyfix.git.checkout import Checkout
from flakyfix.run.cluster_plugin import pack, unpack
from flakyfix.run.interpreter import Interpreter
from flakyfix.run.snapshot import Snapshot

RUNS_BEFORE_THE_LOSS = 12


def test_a_real_cluster(
    project: Project, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    """One test, because a cluster takes seconds to start and ends up a worker short."""
    project.commit({"descent.py": DESCENT, "test_descent.py": DESCENT_TEST})
    with cluster(tmp_path / "cluster", workers=2) as (address, workers):
        check_tuning(project, address)
        check_losing_a_worker(project, address, workers[0], tmp_path)
        check_other_packages_are_refused(project, address, monkeypatch)


def check_tuning(project: Project, address: str) -> None:
    options = [*LENIENT[:4], "--headroom", "1", "--scheduler", address]
    report = InProcess(project.root).json("tune", "test_descent.py", *options)
    assert report["tests"][0]["verdict"] == "faster"
    assert report["environment"]["jobs"] == "2"


def check_losing_a_worker(
    project: Project, address: str, worker: Process, folder: Path
) -> None:
    log, go_on, last_copy = folder / "log", folder / "go on", folder / "last copy"
    source = f"""
        import os, pathlib, psutil, time
        def test_it():
            assert any("worker" in p.cmdline() for p in psutil.Process().parents())
            pathlib.Path({str(last_copy)!r}).write_text(__file__)
            print(file=open({str(log)!r}, "a"))
            if os.path.getsize({str(log)!r}) > {RUNS_BEFORE_THE_LOSS}:
                while not os.path.exists({str(go_on)!r}):
                    time.sleep(0.05)
    """
    project.commit({"test_waiting.py": source})
    options = ["--runs", "30", "--json", "--scheduler", address]
    command = project.command("measure", "test_waiting.py", *options)
    call = subprocess.Popen(command, cwd=project.root, stdout=subprocess.PIPE)
    eventually(lambda: log.exists() and log.stat().st_size > RUNS_BEFORE_THE_LOSS)

    orphans = psutil.Process(worker.pid).children(recursive=True)
    worker.kill()
    eventually(lambda: not any(map(is_running, orphans)))
    go_on.touch()
    (test,) = json.loads(call.communicate(timeout=120)[0])["tests"]
    assert (test["runs"], test["failures"]) == (30, 0)
    assert not Path(last_copy.read_text()).exists()


def check_other_packages_are_refused(
    project: Project, address: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    real = Interpreter.describe(project.python)
    other = replace(real, packages={**real.packages, "numpy": "0.1"})
    monkeypatch.setattr(Interpreter, "find", lambda *_: other)
    with (
        pytest.raises(UserError, match=r"cluster-mismatch.*numpy"),
        bench(project, scheduler=address),
    ):
        pass


def test_a_snapshot_unpacks_where_tarfile_has_no_filters(
    project: Project, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    (tmp_path / "outside.txt").write_text("not the project's")
    project.write({"data/real.txt": "content"})
    (project.root / "link.txt").symlink_to("data/real.txt")
    (project.root / "outside.txt").symlink_to("../outside.txt")
    snapshot = Snapshot.take(Checkout.find(project.commit().root), tmp_path / "a", {})
    extractall = tarfile.TarFile.extractall

    def old_extractall(archive: tarfile.TarFile, path: Path) -> None:
        """As in Python 3.11.2."""
        options: dict[str, Any] = {}
        if hasattr(tarfile, "fully_trusted_filter"):
            options["filter"] = "fully_trusted"
        extractall(archive, path, **options)

    monkeypatch.delattr(tarfile, "data_filter", raising=False)
    monkeypatch.setattr(tarfile.TarFile, "extractall", old_extractall)
    unpacked = unpack(pack(snapshot), snapshot, tmp_path / "b")
    assert sorted(unpacked.digests) == ["data/real.txt", "link.txt"]
    assert (unpacked.folder / "link.txt").read_text() == "content"
