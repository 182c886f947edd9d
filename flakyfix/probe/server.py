"""The probe's entry point. Its one argument is a JSON file for the `Loader`."""

from __future__ import annotations

import importlib
import json
import sys
import traceback
from typing import TYPE_CHECKING, NoReturn

from . import bytecode

if TYPE_CHECKING:
    from .listener import Listener


def main() -> NoReturn:
    bytecode.keep_what_python_does_not()  # first, so that it covers the probe too
    from .listener import Listener
    from .loading import Loader

    with open(sys.argv.pop(), encoding="utf-8") as file:
        loader = Loader(json.load(file))
    listener = Listener(loader)
    loader.install()
    sys.argv[0] = "pytest"
    exit_code = 1
    try:
        exit_code = _serve(listener)
    except BaseException:
        traceback.print_exc()
    finally:
        listener.leave(exit_code)


def _serve(listener: Listener) -> int:
    listener.reply()
    request = listener.next_work()
    if request["op"] == "task":
        module = importlib.import_module(f"{__package__}.{request['module']}")
        result = module.run(request["arguments"], listener.loader)
        listener.reply_last({"result": result})
    elif request["op"] == "collect":
        listener.prepare(request["setup"], "import")
        # This imports pytest, which has to find the generators patched already.
        from .session import Session

        return Session(listener, request).main()
    return 0
