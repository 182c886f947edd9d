"""Notices the processes that a test starts, and the moments at which they report."""

from __future__ import annotations

import atexit
import itertools
import os
import random
import sys
from typing import Any, Callable

from ..imports import ImportWatcher
from ..introspection import PROBE_PACKAGE, belongs_to
from ..patching import Handler
from .children import PLAN_VARIABLE, STARTUP_SCRIPT, Children, with_startup
from .compiled import CompiledGenerators
from .findings import CHILD_PROCESS
from .reports import id_of
from .variation import Variation

# Modules and programs that only describe the machine or the checkout, or compile code.
_HOUSEKEEPING_MODULES = ("platform", "ctypes.util", "uuid", "cpuinfo", "setuptools_scm")
_HOUSEKEEPING_PROGRAMS = frozenset(
    "git hg uname hostname lscpu nproc sysctl getconf ldconfig ldd which nvidia-smi "
    "fc-list cc c++ gcc g++ clang clang++ gfortran nvcc ld".split()
)
# A pool's workers report before each result that they send. They owe no last report,
# as they are often killed, or kept for the next call.
_POOLS = (
    "multiprocessing.pool",
    "multiprocessing.managers",
    "concurrent.futures.process",
    "joblib",
    "loky",
)


class Launches:
    """Patches the ways to start a process or an interpreter."""

    def __init__(
        self,
        variation: Variation,
        children: Children,
        compiled: CompiledGenerators,
        report: Callable[[bool], None],
    ) -> None:
        """`report` sends a child's findings, and is told whether they are final."""
        self._variation = variation
        self._children = children
        self._compiled = compiled
        self._report = report
        self._forks = itertools.count()

    def install(self, imports: ImportWatcher) -> None:
        handlers: dict[str, Handler] = {
            "os:fork": self._fork,
            "os:forkpty": self._fork,
            "os:posix_spawn": self._posix_spawn,
            "os:posix_spawnp": self._posix_spawn,
            "os:system": self._system,
            "os:_exit": self._exit,
            "subprocess:Popen.__init__": self._popen,
            "multiprocessing.process:BaseProcess.start": self._start_process,
            "multiprocessing.connection:_ConnectionBase.send": self._send,
            "multiprocessing.connection:_ConnectionBase.send_bytes": self._send,
            "concurrent.interpreters:create": self._create_interpreter,
        }
        for target, handler in handlers.items():
            # Windows lacks some functions of `os`.
            if not target.startswith("os:") or hasattr(os, target.removeprefix("os:")):
                imports.intercept(target, handler)
        atexit.register(self._report, True)

    def begin(self) -> None:
        self._forks = itertools.count()

    def _create_interpreter(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        """It has generators of its own, and so is treated like a child process."""
        interpreter = original(*args, **kwargs)
        interpreter.exec(f"__import__('runpy').run_path({STARTUP_SCRIPT!r})")
        self._expect_report(id_of(interpreter.id))
        return interpreter

    def _fork(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        frame = sys._getframe(2)  # past the function that `intercept` made
        self._variation.check_draws()
        self._compiled.check()
        if belongs_to(frame, PROBE_PACKAGE):
            return self._fork_next_run(original)
        number = next(self._forks)
        result = original(*args, **kwargs)
        pid = result[0] if isinstance(result, tuple) else result  # as from forkpty
        if pid == 0:
            self._children.enter_fork()
            self._variation.enter_fork(number)
            self._compiled.mark()
            # Of all generators, Python seeds only this one anew in a forked child.
            self._variation.restart(vars(random)["_inst"])
        elif not belongs_to(frame, "multiprocessing"):
            self._expect_report(pid)
        return result

    def _fork_next_run(self, fork: Callable[[], int]) -> int:
        """The probe's own fork. What libraries do to their generators is no draw."""
        state = random.getstate()
        pid = fork()
        if pid == 0:
            with self._variation.inside_library():
                random.setstate(state)
            self._compiled.mark()
        return pid

    def _popen(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        # Tests often copy the environment and set a PYTHONPATH of their own. One that
        # was cleared on purpose is left as it is.
        environment = kwargs.get("env")
        if environment is None and not self._finds_startup():
            environment = os.environ
        if environment is not None and PLAN_VARIABLE in environment:
            python_path = with_startup(os.fsdecode(environment.get("PYTHONPATH", "")))
            kwargs = {**kwargs, "env": {**environment, "PYTHONPATH": python_path}}
        original(*args, **kwargs)
        process = args[0]
        if not _is_housekeeping_command(process.args):
            self._expect_report(process.pid)

    def _finds_startup(self) -> bool:
        python_path = os.environ.get("PYTHONPATH", "")
        return python_path == with_startup(python_path)

    def _posix_spawn(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        pid = original(*args, **kwargs)
        if not self._variation.files.caller().passes_through("subprocess"):
            self._expect_report(pid)
        return pid

    def _system(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        # There is no process id by which to tell whether all that ran has reported.
        is_harmless = bool(args) and _is_housekeeping_command(args[0])
        if not (is_harmless or self._is_housekeeping()):
            self._variation.findings.hidden.add(CHILD_PROCESS)
        return original(*args, **kwargs)

    def _start_process(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        can_report = PLAN_VARIABLE in os.environ and self._finds_startup()
        original(*args, **kwargs)
        caller = self._variation.files.caller()
        if not (can_report and caller.passes_through(*_POOLS)):
            self._expect_report(args[0].pid)

    def _send(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._report(False)
        return original(*args, **kwargs)

    def _exit(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            self._report(True)
        finally:
            original(*args, **kwargs)

    def _expect_report(self, pid: int) -> None:
        if not self._is_housekeeping():
            self._variation.findings.children.add(pid)

    def _is_housekeeping(self) -> bool:
        caller = self._variation.files.caller()
        if self._variation.is_installed_code(caller):
            return True
        return caller.passes_through(*_HOUSEKEEPING_MODULES)


def _is_housekeeping_command(command: Any) -> bool:
    if isinstance(command, (str, bytes, os.PathLike)):
        text = os.fsdecode(command)
        # A shell may run any number of other programs.
        if not set(text).isdisjoint(";&|`$\n"):
            return False
        command = text.split()
    if not isinstance(command, (list, tuple)) or not command:
        return False
    program = os.path.basename(os.fsdecode(command[0]))
    return program.removesuffix(".exe") in _HOUSEKEEPING_PROGRAMS
