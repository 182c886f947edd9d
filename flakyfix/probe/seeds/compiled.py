"""Notices generators in compiled code and on devices, which we cannot vary."""

from __future__ import annotations

import re
import sys
from typing import Any

from ..imports import ImportWatcher
from .findings import COMPILED_CODE, DEVICE
from .libraries import torch_random
from .variation import Variation

# Such as rand, drand48, arc4random and gsl_rng_uniform.
_RANDOM_FUNCTION = re.compile(r"(^|_|arc4)[sdelmnj]?(rand(om|n|48)?|rng)($|_)")
# The size of the C library's own table of state.
_TABLE_BYTES = 128


class CompiledGenerators:
    """Looks for signs that a generator outside Python has been used."""

    def __init__(self, variation: Variation) -> None:
        self._variation = variation
        self._c_table: Any = None
        self._marks: dict[str, object] = {}

    def install(self, imports: ImportWatcher) -> None:
        imports.intercept("ctypes:CDLL.__getitem__", self._look_up)
        imports.when_imported("numba._helperlib", lambda module: self.check())

    def check(self) -> None:
        """Record what has been used since the last check or mark."""
        previous = self._marks
        self.mark()
        hidden = self._variation.findings.hidden
        if any(self._marks[name] != previous[name] for name in previous):
            hidden.add(COMPILED_CODE)

    def mark(self) -> None:
        if self._c_table is not None:
            self._marks = {**self._marks, "c": self._c_table.raw}
        if "numba._helperlib" in sys.modules:
            self._marks = {**self._marks, "numba": _numba_states()}

    def in_use(self) -> set[str]:
        """The sources of which we can tell only that they are there."""
        sources = set()
        if "tensorflow" in sys.modules or _numba_runs_elsewhere():
            sources.add(COMPILED_CODE)
        torch = sys.modules.get("torch")
        if hasattr(torch, "default_generator") and torch_random.uses_device(torch):
            sources.add(DEVICE)
        if "cupy" in sys.modules:
            sources.add(DEVICE)
        return sources

    def watch_c_library(self) -> None:
        """Find the state of C's `rand`, which any extension or library may use.

        It is watched only once a test starts, since libraries use `rand` for their own
        ends while they are loaded.
        """
        if sys.platform != "linux" or self._c_table is not None:
            return
        try:
            import ctypes
        except ImportError:
            return
        library = ctypes.CDLL(None)
        # Only a switch to another table reveals the address of the present one.
        other = ctypes.create_string_buffer(_TABLE_BYTES)
        library.initstate.restype = ctypes.c_void_p
        address = library.initstate(1, other, ctypes.c_size_t(_TABLE_BYTES))
        library.setstate(ctypes.c_void_p(address))
        self._c_table = (ctypes.c_char * _TABLE_BYTES).from_address(address)
        self.mark()

    def _look_up(self, original: Any, library: Any, name: object) -> Any:
        function = original(library, name)
        if (
            _RANDOM_FUNCTION.search(str(name))
            and not self._variation.is_installed_code()
        ):
            # ctypes keeps the function, so later tests do not look it up again.
            self._variation.lasting.hidden.add(COMPILED_CODE)
        return function


def _numba_states() -> object:
    """The states of the two generators that numba keeps for this thread."""
    helpers = sys.modules["numba._helperlib"]
    pointers = (helpers.rnd_get_py_state_ptr(), helpers.rnd_get_np_state_ptr())
    return [helpers.rnd_get_state(pointer) for pointer in pointers]


def _numba_runs_elsewhere() -> bool:
    """Each of numba's threads has its own generators, and so has its CUDA target."""
    parallel = sys.modules.get("numba.np.ufunc.parallel")
    has_threads = getattr(parallel, "_is_initialized", False)
    return has_threads or "numba.cuda.random" in sys.modules
