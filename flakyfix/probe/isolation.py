"""A pytest plugin that every run loads through PYTEST_PLUGINS."""

from __future__ import annotations

import os
from functools import cache

import pytest

# Workers share JAX's cache, so one may read an entry that another is still writing.
# JAX then warns and compiles, which must not fail a test under `-W error`.
_CACHE_WARNING = "ignore:Error (reading|writing) persistent compilation cache"


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    """Put `tmp_path` in the worker's own folder, under a short name.

    pytest's usual `pytest-of-USER/pytest-N` would make it too long for a Unix socket.
    """
    # A pytest that the test starts must not load this: it would empty our folder.
    plugins = os.environ.pop("PYTEST_PLUGINS", "").split(",")
    others = [name for name in plugins if name and name != __name__]
    if others:
        os.environ["PYTEST_PLUGINS"] = ",".join(others)
    basetemp = os.environ.pop("FLAKYFIX_BASETEMP", None)
    if basetemp:
        config.option.basetemp = basetemp
    config.addinivalue_line("filterwarnings", _CACHE_WARNING)


def pytest_collectstart(collector: pytest.Collector) -> None:
    """List each folder once.

    pytest 8 and later list it anew for each of its files that is an argument, which
    takes 20 s for 500 files.
    """
    is_folder = isinstance(collector, getattr(pytest, "Directory", ()))
    if is_folder and "collect" not in vars(collector):
        collect = collector.collect
        vars(collector)["collect"] = cache(lambda: list(collect()))
