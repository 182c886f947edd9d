"""The probe's end of the pipes, and the requests that need no pytest."""

from __future__ import annotations

import gc
import importlib
import json
import os
import random
import signal
import warnings
from typing import Literal, NoReturn

from . import cleanup
from .branches.counting import CountedLibrary
from .loading import Loader
from .profile.import_time import ImportTimer
from .protocol import (
    INTERRUPT_SIGNAL,
    ImportedModule,
    Message,
    Preloaded,
    PreloadRequest,
    Request,
    Setup,
    WorkRequest,
)
from .seeds.callers import ProjectFiles
from .seeds.seeder import SEEDER


class Listener:
    """Reads requests and writes replies. After a fork, it belongs to the child."""

    def __init__(self, loader: Loader) -> None:
        self.loader = loader
        self.library = CountedLibrary(loader)
        self.pid = os.getpid()
        self.import_timer = ImportTimer(self._is_test_file)
        self._exit_handlers = cleanup.ExitHandlerWatch()
        self._watching = False
        self._interruptible = True

        self._requests = os.fdopen(os.dup(0), "rb")
        self._replies = os.dup(1)
        # The test gets an empty stdin. Its output joins stderr, whose end is kept.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        if hasattr(signal, INTERRUPT_SIGNAL):
            signal.signal(getattr(signal, INTERRUPT_SIGNAL), self._interrupt)

    def reply(self, body: object = None) -> None:
        self._send("answer", body)

    def reply_last(self, body: object) -> None:
        """Reply, and let no late interrupt break the clean-up that follows."""
        self._interruptible = False
        self.reply(body)

    def next_work(self) -> WorkRequest:
        """Serve `fork` and `preload`, and return the first request of another kind."""
        while True:
            line = self._requests.readline()
            if not line:  # the driver is gone
                return {"op": "exit"}
            addressed: tuple[int, Request] = json.loads(line)
            pid, request = addressed
            if pid != self.pid:
                continue  # it was for a child, which ended before reading it
            if request["op"] == "fork":
                self._fork()
            elif request["op"] == "preload":
                self._preload(request)
            else:
                return request

    def prepare(self, setup: Setup, phase: str) -> None:
        """Apply `setup` to what comes next. Each phase has its own random streams."""
        self.loader.instrumenting = setup["instrument"]
        seeds = setup["seeds"]
        if seeds is None:
            return
        if not self._watching:
            self._watching = True
            self.import_timer.install()
            loader = self.loader
            self._exit_handlers.install(loader.relative)
            SEEDER.install(loader.tree, ProjectFiles(loader.relative, loader.test_code))
        SEEDER.begin(phase, seeds["seed"], seeds["held"], seeds["literals"])

    def state(self) -> Preloaded:
        return {
            "loaded": self.loader.loaded,
            "holds_randomness": SEEDER.holds_randomness(),
            "follows_setup": bool(SEEDER.summary()["seed_sites"])
            or not self.loader.test_code.isdisjoint(self.loader.loaded),
            "has_clean_up": self._exit_handlers.seen,
            "plugin_threads": 0,
        }

    def imported_modules(self) -> list[ImportedModule]:
        modules = self.loader.modules()
        return [{"name": n, "path": self.loader.relative(file)} for n, file in modules]

    def leave(self, exit_code: int) -> NoReturn:
        """Clean up what this process set up, and end it."""
        self._interruptible = False
        try:
            if os.getpid() == self.pid:
                cleanup.run_exit_handlers()
                self._send("alive", None)  # for the CPU time of the clean-up
        finally:
            os._exit(exit_code)

    def _send(
        self, kind: Literal["answer", "alive", "child-exit"], body: object
    ) -> None:
        if os.getpid() != self.pid:  # a test forked, and its child came back here
            os._exit(0)
        message: Message = {
            "pid": self.pid,
            "cpu_seconds": sum(os.times()[:4]),
            "kind": kind,
            "body": body,
        }
        # The first newline ends whatever came before: a message that an interrupt
        # cut off, or something that a sitecustomize printed.
        unsent = f"\n{json.dumps(message)}\n".encode()
        while unsent:
            unsent = unsent[os.write(self._replies, unsent) :]

    def _interrupt(self, number: int, frame: object) -> None:
        if self._interruptible:
            self._interruptible = False
            self._send("alive", None)
            raise KeyboardInterrupt  # on which pytest tears its fixtures down

    def _fork(self) -> None:
        self.library.prepare()
        gc.freeze()  # or each child's first collection copies every page
        random_state = random.getstate()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about threads, which the driver checks
            child = os.fork()
        if child == 0:
            random.setstate(random_state)  # `random` reseeds itself in a child
            self.pid = os.getpid()
            cleanup.forget_inherited_handlers()
            self.reply()
        else:
            _, status = os.waitpid(child, 0)
            self._send("child-exit", os.waitstatus_to_exitcode(status))

    def _preload(self, request: PreloadRequest) -> None:
        self.prepare(request["setup"], "import")
        for name in request["modules"]:
            try:
                importlib.import_module(name)
            except KeyboardInterrupt:
                raise
            except BaseException:
                continue  # the test itself imports what cannot be imported ahead
        if request["installed"]:
            SEEDER.forget_draws()
        self.library.compile_ahead()
        self.reply(self.state())

    def _is_test_file(self, filename: str) -> bool:
        return self.loader.relative(filename) in self.loader.test_code
