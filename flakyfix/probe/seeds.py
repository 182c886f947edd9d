"""Varies every seed that a test sets, by one shift for the whole run: equal seeds stay equal, others stay apart."""

from __future__ import annotations

import hashlib
import numbers
import os
import pickle
import sys
import sysconfig
from types import FrameType
from typing import Any, Callable, TypedDict

from . import generators

_RANGE = 2**31  # what every library takes
_MAX_WATCHED = 64
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
ALL_SITES = "*"


def _hash(*parts: object) -> int:
    return (
        int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8], "big")
        % _RANGE
    )


class RandomnessSummary(TypedDict):
    """The fields of an `Outcome` that tell of a run's randomness."""

    drawn: bool
    seed_sites: list[str]
    unused_seeds: list[int]
    hidden: list[str]
    unvaried: list[str]


class Seeder:
    def __init__(self) -> None:
        self.sites: dict[
            str, None
        ] = {}  # the lines of test code from which a seed was set
        self._loader: Any = None
        self._seed: int | None = None
        self._held: list[str] = []
        self._literals: list[int] = []
        self._pid = 0
        self._globals: dict[
            str, tuple[Callable[[int], object], Callable[[], object]]
        ] = {}
        self._held_globals: set[str] = set()
        self._watched: dict[object, tuple[Callable[[], object], bytes]] = {}
        self._phase, self._requests = "", 0
        self._issued: set[int] = set()
        self._given: set[int] = set()
        self._written: set[int] = set()
        self._drawn = self._made = self._outside = False

    def install(self, loader: Any) -> None:
        if self._loader is None:
            self._loader = loader
            generators.patch_all(self, loader.when_imported)

    def begin(
        self, phase: str, seed: int, held: list[str], literals: list[int]
    ) -> None:
        """Start a phase of a run: the imports, the collection or the test."""
        self._drawn, self._outside = self.drawn(), False
        self._seed, self._held, self._literals, self._pid = (
            seed,
            held,
            literals,
            os.getpid(),
        )
        self._phase, self._requests = phase, 0
        for name in self._globals.keys() - self._held_globals:
            self._reseed(name)

    def forget_draws(self) -> None:
        """What installed packages draw while they are imported is not the test's randomness."""
        self._drawn = self._made = False
        self._watched.clear()
        for name in self._globals:
            self._reseed(name)

    def add_global(
        self, name: str, set_seed: Callable[[int], object], state: Callable[[], object]
    ) -> None:
        self._globals[name] = set_seed, state
        if self._seed is not None:
            self._reseed(name)

    def _reseed(self, name: str) -> None:
        set_seed, state = self._globals[name]
        set_seed(_hash(self._seed, self._phase, name))
        self._watched[name] = state, pickle.dumps(state())

    def drawn(self) -> bool:
        """Whether any varied generator has been used."""
        return self._drawn or any(
            pickle.dumps(state()) != mark for state, mark in self._watched.values()
        )

    def summary(self) -> RandomnessSummary:
        return {
            "drawn": self.drawn(),
            "seed_sites": list(self.sites)[:50],
            "unused_seeds": self.unused_literals(),
            "hidden": ["child-process"] if self.may_hide_draws() else [],
            "unvaried": [],
        }

    def note_outside_source(self) -> None:
        self._outside = True

    def may_hide_draws(self) -> bool:
        """Child processes, the system's entropy, compiled code and devices give numbers that we do not see."""
        torch = sys.modules.get("torch")
        on_device = hasattr(torch, "backends") and generators.torch_uses_device(torch)
        return (
            self._outside
            or on_device
            or not {"cupy", "numba", "tensorflow"}.isdisjoint(sys.modules)
        )

    def holds_randomness(self) -> bool:
        """Whether a fork of this process would repeat what should vary."""
        return self._made or self.drawn()

    def unused_literals(self) -> list[int]:
        """Seeds in the source that reached no generator of ours: a native library or the project's own took them."""
        return sorted(self._written - self._given)

    def literal(self, value: int) -> int:
        self._written.add(value)
        if value not in self._literals or self._seed is None:
            return value
        varied, changed = self._vary(value, sys._getframe(1))
        self._drawn |= changed
        return int(varied)

    def seeded(
        self,
        value: Any,
        apply: Callable[[Any], Any],
        state: Callable[[Any], object] | None,
        name: str,
    ) -> Any:
        """Call `apply` with the varied seed. `name` is that of a global generator, or empty for a new one."""
        if name and name in self._watched and not self._drawn:
            getter, mark = self._watched[name]
            self._drawn = pickle.dumps(getter()) != mark
        varied, changed = self._vary(value, sys._getframe(1))
        result = apply(varied)
        if name:
            self._watched.pop(name, None)
            (self._held_globals.discard if changed else self._held_globals.add)(name)
        if changed:
            self._made |= not name
            if state is None or len(self._watched) > _MAX_WATCHED:
                self._drawn = True
            elif not self._drawn:
                self._watched[name or object()] = (
                    (lambda: state(result)),
                    pickle.dumps(state(result)),
                )
        return result

    def _vary(self, value: Any, frame: FrameType | None) -> tuple[Any, bool]:
        site = self._site(frame)
        if site is None or self._seed is None:
            return value, False
        if value is None:
            if (
                os.getpid() != self._pid
            ):  # the test's own children must not share a stream
                return None, False
            self._requests += 1
            return _hash(self._seed, self._phase, self._requests), True
        varied = self._shift(value)
        if varied is None:
            return value, False
        self.sites[site] = None
        return (
            (value, False)
            if site in self._held or ALL_SITES in self._held
            else (varied, True)
        )

    def _shift(self, value: Any) -> Any:
        if (
            getattr(value, "dtype", None) is not None
            and type(value).__module__ == "numpy"
        ):
            value = value.tolist()
        if isinstance(value, numbers.Integral):
            number = int(value)
            self._given.add(number)
            if (
                number not in self._issued
            ):  # a seed that comes back to us, as from initial_seed(), is varied already
                number += (number + _hash(self._seed)) % _RANGE - number % _RANGE
                self._issued.add(number)
            return number
        if isinstance(value, (list, tuple)) and all(
            isinstance(item, numbers.Integral) for item in value
        ):
            return [self._shift(item) for item in value]
        return (
            _hash(self._seed, value) if isinstance(value, (str, bytes, float)) else None
        )

    def _site(self, frame: FrameType | None) -> str | None:
        """The innermost line of test code on the stack. None for seeds that are not the project's business."""
        while frame and frame.f_globals.get("__name__", "").partition(".")[0] in (
            __package__,
            "random",
        ):
            frame = frame.f_back
        caller = frame.f_code.co_filename if frame else ""
        if caller.startswith(_STANDARD_LIBRARY) and "-packages" not in caller:
            return None
        library = None
        while frame:
            filename = frame.f_code.co_filename
            if filename.startswith("<frozen importlib"):
                return library
            path = self._loader.relative(filename)
            if path in self._loader.test_code:
                return f"{path}:{frame.f_lineno}"
            library = library or (path and f"{path}:{frame.f_lineno}")
            frame = frame.f_back
        return library or os.path.basename(caller)


SEEDER = Seeder()
