"""Opens a workspace with nothing of the pipeline around it."""

import sys
from contextlib import AbstractContextManager
from typing import Any

from projects import Project

from flakyfix.config.settings import Settings
from flakyfix.git.checkout import Checkout
from flakyfix.run.workspace import Workspace, open_workspace


def workspace_of(
    project: Project, **settings: Any
) -> AbstractContextManager[Workspace]:
    """Files whose names start with "test" count as test code."""
    return open_workspace(
        Checkout(project.root),
        Settings(python=project.python or sys.executable, jobs=1, **settings),
        ["."],
        lambda files: frozenset(file for file in files if file.startswith("test")),
        print,
        {},
    )
