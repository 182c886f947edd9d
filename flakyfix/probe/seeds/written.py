"""The hooks through which rewritten test code passes its seeds.

A seed that reaches one of our generators is varied there. Any other may go to a native
library or to the project's own generator, and can be varied only where it is written.
The first run finds those, and later runs are told their ids.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass
from types import FrameType
from typing import Any, Callable, Union

from .callers import Caller
from .shift import derive_seed
from .variation import Variation

# An argument's position or keyword, and whether it is written as a constant.
Place = tuple[Union[int, str], bool]


@dataclass(eq=False)
class _Argument:
    """A seed that was passed to a call that has not returned yet."""

    seed_id: int
    value: int
    reached_generator: bool = False


class WrittenSeeds:
    """`key` names a place in a file, in a way that survives edits to its numbers."""

    def __init__(self, variation: Variation) -> None:
        self._variation = variation
        self._open: list[_Argument] = []
        self.on_varied: Callable[[], None] = lambda: None
        variation.on_seed = self._note_generator_seed

    def defined(self, value: int, key: str) -> int:
        """`seed = 1`, or a default. If it is passed on, `passed` deals with it."""
        frame = sys._getframe(1)
        seed_id = self._identify(frame, key)
        self._variation.findings.defined.add((seed_id, value))
        return self._vary(value, seed_id, self._variation.files.line(frame))

    def stored(self, value: Any, key: str) -> Any:
        """`{"seed": value}`. Nothing shows who reads it, so it is varied here."""
        if not _is_seed(value):
            return value
        frame = sys._getframe(1)
        seed_id = self._identify(frame, key)
        self._variation.findings.unused.add(seed_id)
        return self._vary(value, seed_id, self._variation.files.line(frame))

    def passed(self, function: Any, key: str, places: tuple[Place, ...]) -> Any:
        """Wrap the function of a call that has seeds at `places`.

        Only a generator that gets the seed during this very call accounts for it. An
        equal seed somewhere else proves nothing.
        """
        if _is_built_in(function):
            return function
        frame = sys._getframe(1)
        call_id = self._identify(frame, key)
        site = self._variation.files.line(frame)

        def call(*args: Any, **kwargs: Any) -> Any:
            given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
            opened = []
            for number, (place, is_constant) in enumerate(places):
                if not _is_seed(given[place]):
                    continue
                if not is_constant:
                    self._variation.findings.forwarded.add(given[place])
                given[place] = self._vary(given[place], call_id + number, site)
                opened.append(_Argument(call_id + number, given[place]))
            positional = [given.pop(index) for index in range(len(args))]
            self._open.extend(opened)
            try:
                return function(*positional, **given)
            finally:
                self._close(opened)

        return call

    def _close(self, arguments: list[_Argument]) -> None:
        for argument in arguments:
            self._open.remove(argument)
            if not argument.reached_generator:
                self._variation.findings.unused.add(argument.seed_id)

    def _note_generator_seed(self, seed: Any, caller: Caller) -> None:
        if not _is_seed(seed):
            return
        matching = [argument for argument in self._open if argument.value == seed]
        for argument in matching:
            argument.reached_generator = True
        # Code that no call gave this seed has read it, as from a class attribute.
        if not matching and not caller.is_from_test_code:
            self._variation.findings.forwarded.add(seed)

    def _identify(self, frame: FrameType, key: str) -> int:
        return derive_seed(
            self._variation.files.relative(frame.f_code.co_filename), key
        )

    def _vary(self, value: int, seed_id: int, site: str) -> int:
        variation = self._variation
        if seed_id not in variation.plan.literals:
            return value
        variation.findings.sites[site] = None
        if variation.plan.holds(site):
            return int(variation.shift.undo(value))
        # Whatever takes this seed is out of sight, so passing it counts as a draw.
        variation.findings.drawn = True
        varied = int(variation.shift.apply(value))
        if varied in variation.shift.issued:
            self.on_varied()
        return varied


def _is_seed(value: object) -> bool:
    """A negative number mostly stands for "no seed"."""
    return type(value) is int and value >= 0


def _is_built_in(function: object) -> bool:
    """`range(seed)` and `results.append(seed)` use a seed as a plain number."""
    owner = getattr(function, "__self__", None)
    if type(owner) in (list, dict, set, str):
        return True
    return function is not dict and getattr(function, "__module__", "") == "builtins"
