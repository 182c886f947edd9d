"""Starts the seeder, and any tracer, in a Python process that a test has launched.

Python imports this file at start-up, in place of any `sitecustomize` of the user's.
That one is imported from here, so the child sees no difference.
"""

import importlib
import importlib.util
import os
import sys
from contextlib import suppress

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_PROBE_FOLDER = os.path.dirname(os.path.dirname(_FOLDER))


def _start_seeder() -> None:
    parent, package = os.path.split(_PROBE_FOLDER)
    sys.path.insert(0, parent)
    try:
        importlib.import_module(package + ".bytecode").keep_what_python_does_not()
        seeds = importlib.import_module(package + ".seeds.seeder")
        if "FLAKYFIX_TRACING" in os.environ:
            importlib.import_module(package + ".branches.stepping").trace_in_child()
    finally:
        sys.path.remove(parent)
    seeds.SEEDER.install_in_child()


def _import_hidden_sitecustomize() -> None:
    this_module = sys.modules.pop(__name__)
    if importlib.util.find_spec(__name__) is None:
        sys.modules[__name__] = this_module
    else:
        importlib.import_module(__name__)


sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _FOLDER]
# The child may be a Python that is too old for the probe. It then runs as it would
# have, and the missing report tells the parent that its draws were not seen.
with suppress(Exception):
    _start_seeder()
if __name__ == "sitecustomize":  # A subinterpreter runs this file as a script.
    _import_hidden_sitecustomize()
