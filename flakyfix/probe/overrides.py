"""A pytest plugin that keeps the project's options and plugins out of a run's way.

Options are overridden, and plugins are never blocked: `-p no:NAME` would break a
project whose addopts use that plugin.
"""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest

# An option that shows a plugin to be present -> the flags that switch the plugin off.
_FLAGS = {
    "numprocesses": ["-n0", "--dist=no"],
    "no_cov": ["--no-cov"],
    "randomly_reorganize": ["--randomly-dont-reorganize"],
}
_NO_RESEEDING = ["--randomly-dont-reset-seed", "--randomly-seed=1"]

# Options that no flag can undo -> their value when they are not given.
_DEFAULTS: dict[str, object] = {
    # These wait for a person.
    "usepdb": False,
    "trace": False,
    "looponfail": False,
    # These choose or order the tests by what an earlier run left behind.
    "lf": False,
    "failedfirst": False,
    "newfirst": False,
    "stepwise": False,
    "stepwise_skip": False,
    "stepwise_reset": False,
    "testmon": False,
    # These stop early, or shuffle the tests.
    "maxfail": 0,
    "random_order_enabled": False,
    # These may write outside the worktree, where they would replace the user's own.
    "basetemp": None,
    "xmlpath": None,
    "htmlpath": None,
    "report_log": None,
    "json_report": False,
    "store_durations": False,
    "pastebin": None,
}


class Overrides:
    """Pass an instance to `pytest.main(plugins=...)`.

    `seeded` says that the probe seeds the generators, so pytest-randomly must not.
    """

    def __init__(self, seeded: bool = False) -> None:
        self._seeded = seeded

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config, args: list[str]
    ) -> Generator[None, Any, None]:
        options = early_config.known_args_namespace
        for option, flags in _FLAGS.items():
            if hasattr(options, option):
                args.extend(flags)
        if self._seeded and hasattr(options, "randomly_reset_seed"):
            args.extend(_NO_RESEEDING)
        if hasattr(options, "no_cov"):
            options.no_cov = True  # pytest-cov starts in this very hook
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, None]:
        # All options are parsed by now, and no plugin has been configured by them.
        for option, default in _DEFAULTS.items():
            if hasattr(config.option, option):
                setattr(config.option, option, default)
        yield
