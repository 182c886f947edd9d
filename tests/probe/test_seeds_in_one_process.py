"""Several tests in one process, as when they share a module's fixtures."""

import json
import subprocess
import sys
from typing import Any

from projects import Project

# Leads the seeder through a whole pytest session, and prints each test's summary.
DRIVER = """
    import json, os, sys
    from flakyfix.probe.seeds.callers import ProjectFiles
    from flakyfix.probe.seeds.seeder import SEEDER

    def relative(filename):
        folder, name = os.path.split(filename)
        return name if folder == os.getcwd() and name != "driver.py" else None

    SEEDER.install(os.getcwd(), ProjectFiles(relative, {"test_it.py"}))
    SEEDER.begin("import", 1, [], [])
    import pytest

    summaries = {}

    class Plugin:
        def pytest_runtest_logstart(self):
            SEEDER.begin("run", 1, [], [])

        def pytest_runtest_logfinish(self, nodeid):
            summaries[nodeid.partition("::")[2]] = SEEDER.summary()

    status = pytest.main(["test_it.py"], plugins=[Plugin()])
    print(json.dumps(summaries))
    sys.exit(status)
"""
TESTS = """
    import random, subprocess, sys
    import pytest

    FIRST_DRAWS = []

    @pytest.fixture(scope="module")
    def data():
        return random.Random(0).random()

    @pytest.fixture(scope="module")
    def generator():
        return random.Random(0)

    def test_draws():
        FIRST_DRAWS.append(random.random())
        subprocess.run([sys.executable, "-c", "import random; random.random()"])
        subprocess.run(["true"])

    def test_after_draws(): pass
    def test_first_with_data(data): pass
    def test_between(): pass
    def test_second_with_data(data): pass
    def test_idle_generator(generator): pass
    def test_used_generator(generator): generator.random()
    def test_same_numbers_as_alone(): assert [random.random()] == FIRST_DRAWS
"""


def summaries_of(project: Project, tests: str) -> dict[str, Any]:
    project.write({"driver.py": DRIVER, "test_it.py": tests})
    with_own_temporary_folder = ["env", f"TMPDIR={project.root.parent}"]
    done = subprocess.run(
        [*with_own_temporary_folder, sys.executable, "driver.py"],
        cwd=project.root,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    summaries: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
    return summaries


def test_each_test_gets_its_own_findings_and_those_of_its_fixtures(
    project: Project,
) -> None:
    found = {
        name: (summary["drawn"], summary["hidden"], summary["seed_sites"])
        for name, summary in summaries_of(project, TESTS).items()
    }
    assert found == {
        "test_draws": (True, ["child-process"], []),
        "test_after_draws": (False, [], []),
        "test_first_with_data": (True, [], ["test_it.py:8"]),
        "test_between": (False, [], []),
        "test_second_with_data": (True, [], ["test_it.py:8"]),
        "test_idle_generator": (False, [], ["test_it.py:12"]),
        "test_used_generator": (True, [], ["test_it.py:12"]),
        "test_same_numbers_as_alone": (True, [], []),
    }


def test_a_draw_at_collection_counts_for_every_test(project: Project) -> None:
    tests = "import random\nrandom.random()\ndef test_a(): pass\ndef test_b(): pass"
    summaries = summaries_of(project, tests)
    assert [summary["drawn"] for summary in summaries.values()] == [True, True]
