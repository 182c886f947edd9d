import os
import sys
from functools import cache

import pytest
from hypothesis import settings
from projects import Project

from flakyfix.run import interpreter

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# The developer's git settings and virtual environment must not reach the projects.
os.environ.update(
    GIT_CONFIG_GLOBAL=os.devnull,
    GIT_CONFIG_NOSYSTEM="1",
    GIT_AUTHOR_NAME="flakyfix tests",
    GIT_AUTHOR_EMAIL="tests@example.invalid",
    GIT_COMMITTER_NAME="flakyfix tests",
    GIT_COMMITTER_EMAIL="tests@example.invalid",
)
for name in (
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYTHONDONTWRITEBYTECODE",
    "GITHUB_ACTIONS",
):
    os.environ.pop(name, None)


@pytest.fixture(scope="session", autouse=True)
def _without_our_plugins():
    """They would triple the start-up of every pytest that a test starts."""
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"


@pytest.fixture(scope="session", autouse=True)
def _our_packages_are_listed_once():
    """Each workspace asks its interpreter anew, and ours gives the same answer."""
    ask, ask_once = interpreter._ask, cache(interpreter._ask)

    def answer(executable):
        is_ours = executable == sys.executable and "PYTHONPATH" not in os.environ
        return (ask_once if is_ours else ask)(executable)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(interpreter, "_ask", answer)
        yield


@pytest.fixture
def project(tmp_path):
    """An empty git repository."""
    return Project.create(tmp_path / "project")
