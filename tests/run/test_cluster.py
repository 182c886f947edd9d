import json
import subprocess
from dataclasses import replace

import psutil
import pytest
from harness import DESCENT, DESCENT_TEST, LENIENT, bench
from local_cluster import cluster
from processes import eventually, is_running

from flakyfix.core.errors import UserError
from flakyfix.run.interpreter import Interpreter


def test_a_real_cluster(project, tmp_path, monkeypatch):
    log, go_on = tmp_path / "log", tmp_path / "go on"
    waiting = f"""
        import os, time
        def test_it():
            assert "worker" in __file__ and "PYTHONHASHSEED" in os.environ
            print(file=open({str(log)!r}, "a"))
            while os.path.getsize({str(log)!r}) > 12 and not os.path.exists({str(go_on)!r}):
                time.sleep(0.05)
    """
    project.commit(
        {
            "descent.py": DESCENT,
            "test_descent.py": DESCENT_TEST,
            "test_waiting.py": waiting,
        }
    )
    with cluster(tmp_path / "cluster", workers=2) as (address, workers):
        report = project.json(
            "tune", "test_descent.py", "--scheduler", address, *LENIENT
        )
        assert (report["tests"][0]["verdict"], report["environment"]["jobs"]) == (
            "faster",
            "2",
        )
        assert not list((tmp_path / "cluster").glob("*/flakyfix-*"))

        command = project.command(
            "measure",
            "test_waiting.py",
            "--runs",
            "30",
            "--json",
            "--scheduler",
            address,
        )
        call = subprocess.Popen(command, cwd=project.root, stdout=subprocess.PIPE)
        eventually(lambda: log.exists() and log.stat().st_size > 12)
        orphans = psutil.Process(workers[0].pid).children(recursive=True)
        workers[0].kill()
        eventually(lambda: not any(map(is_running, orphans)))
        go_on.touch()
        (test,) = json.loads(call.communicate(timeout=120)[0])["tests"]
        assert (test["runs"], test["failures"]) == (30, 0)

        ours = Interpreter.describe(project.python)
        monkeypatch.setattr(
            Interpreter,
            "find",
            lambda *_: replace(ours, packages={**ours.packages, "numpy": "0.1"}),
        )
        with (
            pytest.raises(UserError, match=r"cluster-mismatch.*numpy"),
            bench(project, scheduler=address),
        ):
            pass
