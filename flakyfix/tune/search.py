"""What a pass sees of the loop."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import Protocol

from flakyfix.core.knobs import Knob, Number, Values
from flakyfix.tune.workbench import Tried as Tried
from flakyfix.tune.workbench import Workbench


class Result(Enum):
    ACCEPTED = auto()
    REJECTED = auto()  # it would pay, but something speaks against it
    NO_GAIN = auto()


class History:
    """The settings that have been run, in that order."""

    def __init__(self) -> None:
        self._tried: dict[frozenset[tuple[Knob, Number]], Tried] = {}

    def __iter__(self) -> Iterator[Tried]:
        return iter(list(self._tried.values()))

    def __getitem__(self, values: Values) -> Tried:
        return self._tried[frozenset(values.items())]

    def get(self, values: Values) -> Tried | None:
        return self._tried.get(frozenset(values.items()))

    def put(self, tried: Tried) -> None:
        self._tried[frozenset(tried.values.items())] = tried


class Search(Protocol):
    bench: Workbench
    is_cure: bool
    best: Tried
    tried: History

    @property
    def step(self) -> float:
        """The seconds that a further edit or a deeper cut has to save."""

    def consider(self, values: Values) -> Result:
        """Make `values` the best change, if it pays and nothing speaks against it."""

    def would_gain(self, values: Values) -> bool: ...

    def has_searched_enough(self) -> bool:
        """Whether no further setting will be run."""

    def restart_from(self, values: Values) -> None:
        """Give up the best change, and consider `values` in its place."""
