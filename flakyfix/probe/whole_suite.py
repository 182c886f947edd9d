"""What the tasks that run many tests in one pytest have in common."""

from __future__ import annotations

import os
from collections.abc import Sequence

import pytest

from .loading import Loader
from .overrides import Overrides

_QUIET = ["--tb=native", "--color=no", "-qq", "--no-header"]
# These statuses mean that pytest went through all that it could collect.
_COMPLETE = (
    pytest.ExitCode.OK,
    pytest.ExitCode.TESTS_FAILED,
    pytest.ExitCode.NO_TESTS_COLLECTED,
)


def run_pytest(
    arguments: Sequence[str], paths: Sequence[str], loader: Loader, *plugins: object
) -> bool:
    """Run pytest on repository `paths`. False if it stopped before the end."""
    files = [os.path.join(loader.tree, path) for path in paths]
    command = [*arguments, *_QUIET, "--continue-on-collection-errors", *files]
    return pytest.main(command, plugins=[Overrides(), *plugins]) in _COMPLETE


def repository_path(node: pytest.Item | pytest.Collector, loader: Loader) -> str:
    return loader.relative(str(node.path)) or str(node.path)


def case_id(item: pytest.Item, loader: Loader) -> str:
    """The node id, but from the repository's root. pytest's starts at its rootdir."""
    name = item.nodeid.partition("::")[2]
    return f"{repository_path(item, loader)}::{name}"
