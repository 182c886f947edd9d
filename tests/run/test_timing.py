"""The timed run of a suite."""

import math

import harness
import pytest
from projects import Project

from flakyfix.run.timing import Timer

# The worker ends before the test starts, so no load puts its work on the test's clock.
WITH_A_WORKER = """
    import subprocess, sys
    work = "import time\\nwhile time.process_time() < SECONDS: pass"
    subprocess.run([sys.executable, "-c", work], check=True)

    def test_one(): pass
"""


@pytest.mark.parametrize("seconds", [0, 3])
def test_the_cpu_time_of_workers_is_told_apart_from_that_of_a_start(tmp_path, seconds):
    files = {
        "test_a.py": WITH_A_WORKER.replace("SECONDS", str(seconds)),
        "test_b.py": "def test_other(): pass",
    }
    with harness.bench(Project.create(tmp_path).commit(files), jobs=2) as bench:
        timer = Timer(bench.runner, list(bench.cases.values()))
        timer.run(math.inf, lambda done, total: None)
    assert timer.parallel_seconds == pytest.approx(seconds, abs=1.4)
