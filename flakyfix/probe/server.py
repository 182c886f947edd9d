"""A stack of forked processes, driven by one JSON line at a time. Only the newest process listens.

`fork` pushes a process, `import` and `collect` warm the newest one, and `run` or `exit` ends it. Without `fork` the
same requests make a fresh run.
"""

from __future__ import annotations

import gc
import importlib
import json
import os
import random
import sys
import warnings
from contextlib import suppress
from typing import Any, NoReturn

from . import seeds
from .loading import Loader


class Server:
    def __init__(self, layout: dict[str, Any]) -> None:
        self._requests = os.fdopen(os.dup(0), "rb")
        self._replies = os.fdopen(os.dup(1), "wb")
        # The test gets an empty stdin, and its output joins stderr, of which the other side keeps the tail.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._pid = os.getpid()
        self.loader = Loader(layout)

    def reply(self, **fields: object) -> None:
        if os.getpid() != self._pid:  # a test forked, and its child came back here
            os._exit(0)
        self._replies.write(
            json.dumps(
                {"pid": self._pid, "cpu": sum(os.times()[:4]), **fields}
            ).encode()
            + b"\n"
        )
        self._replies.flush()

    def next_request(self) -> dict[str, Any]:
        """Serve `fork`, `import` and `exit`, and return the first request that needs pytest."""
        while True:
            request: dict[str, Any] = json.loads(
                self._requests.readline() or '{"op": "exit"}'
            )
            if request["op"] == "exit":
                self.leave()
            elif request["op"] == "fork":
                self._fork()
            elif request["op"] == "import":
                self.prepare(request)
                _import_quietly(request["modules"])
                if request.get("installed"):
                    seeds.SEEDER.forget_draws()
                self.reply(
                    loaded=self.loader.loaded, frozen=seeds.SEEDER.holds_randomness()
                )
            else:
                return request

    def prepare(self, request: dict[str, Any]) -> None:
        self.loader.instrumenting = request["instrument"]
        if request["seeds"] is not None:
            seeds.SEEDER.install(self.loader)
            seeds.SEEDER.begin(
                "run" if request["op"] == "run" else "import", *request["seeds"]
            )

    def leave(self) -> NoReturn:
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        os._exit(0)

    def _fork(self) -> None:
        gc.freeze()  # or each child's first collection copies every page
        state = random.getstate()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            child = os.fork()
        if child == 0:
            random.setstate(state)  # `random` reseeds itself in a forked child
            self._pid = os.getpid()
            self.reply()
        else:
            self.reply(exited=os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def _import_quietly(modules: list[str]) -> None:
    for name in modules:
        # Whatever cannot be imported ahead is imported by the test itself.
        with suppress(BaseException):
            importlib.import_module(name)


def main() -> None:
    with open(sys.argv.pop(), encoding="utf-8") as file:
        server = Server(json.load(file))
    server.loader.install()
    sys.argv[0] = "pytest"
    server.reply()
    request = server.next_request()
    if request["op"] == "task":
        module = importlib.import_module(f"{__package__}.{request['module']}")
        server.reply(result=module.run(request["request"], server.loader))
        return
    server.prepare(request)
    from .session import (
        Session,  # imports pytest, which has to see the patched generators
    )

    Session(server, request).main()
