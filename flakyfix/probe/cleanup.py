"""Runs exit handlers in the process that registered them, and in no other.

A forked run inherits its parent's handlers. If it ran them, it would free what the
parent keeps for later runs.
"""

from __future__ import annotations

import atexit
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any


class ExitHandlerWatch:
    """Notices when the project's own code registers an exit handler.

    Such a handler may free what a test takes later, and a parent never learns what
    its forks took. So runs must not fork from a process that has one.
    """

    seen = False

    def install(self, is_project_file: Callable[[str], object]) -> None:
        register = atexit.register

        def noting_register(function: Any, /, *args: Any, **kwargs: Any) -> Any:
            if is_project_file(sys._getframe(1).f_code.co_filename):
                self.seen = True
            return register(function, *args, **kwargs)

        atexit.register = noting_register


def forget_inherited_handlers() -> None:
    """Call this in a forked child."""
    atexit._clear()
    # `weakref.finalize` has a list of its own, behind one handler that it registers
    # on first use. `TemporaryDirectory` is cleaned up that way.
    finalize: Any = weakref.finalize
    for finalizer in list(finalize._registry):
        finalizer.atexit = False
    finalize._registered_with_atexit = False


def run_exit_handlers() -> None:
    """Do what the interpreter does at exit, but for the slow unloading of modules."""
    atexit._run_exitfuncs()
    # A fork has forgotten multiprocessing's handler. Its finalizers free semaphores
    # and managers, and each runs only in the process that made it.
    multiprocessing_util = sys.modules.get("multiprocessing.util")
    if multiprocessing_util is not None:
        multiprocessing_util._run_finalizers()
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):  # the test may have closed or replaced it
            stream.flush()
