"""A total budget that ends before any test has run."""

import math

import pytest
from harness import Recorder
from projects import Project

from flakyfix.config.settings import Settings
from flakyfix.core.budget import Budget
from flakyfix.core.errors import UserError
from flakyfix.git.checkout import Checkout
from flakyfix.lab import project as projects


@pytest.fixture(autouse=True)
def _in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.root)


def opened(project: Project, total: Budget):
    settings = Settings(python=project.python, jobs=1)
    return projects.opened(Checkout(project.root), settings, Recorder(), [], total)


def test_copying_ends_with_the_total(project, monkeypatch):
    monkeypatch.setattr(projects, "_LEAST_PREPARATION", 0)
    project.write({"test_it.py": "def test_it(): pass"})
    with pytest.raises(UserError, match="no test has run"), opened(project, Budget(0)):
        pass


def test_collecting_ends_with_the_total(project):
    project.write({"test_it.py": "import time; time.sleep(600)"})
    with (
        pytest.raises(UserError, match="no test has run"),
        opened(project, Budget(0)) as found,
    ):
        found.preparation.seconds = 0
        found.catalogue.select([])


def test_once_tests_have_run_their_report_may_still_collect(project):
    project.write({"test_it.py": "def test_it(): pass"})
    with opened(project, Budget(0)) as found:
        found.preparation.seconds = 0
        with found.spending(Budget(math.inf)):
            pass
        assert len(found.catalogue.select([])) == 1
