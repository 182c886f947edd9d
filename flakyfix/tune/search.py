"""What a pass sees of the loop."""

from enum import Enum, auto
from typing import Protocol

from flakyfix.core.knobs import Values
from flakyfix.tune.tried import History, Tried
from flakyfix.tune.workbench import Workbench


class Result(Enum):
    ACCEPTED = auto()
    REJECTED = auto()  # it would pay, but something speaks against it
    NO_GAIN = auto()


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

    def most_cost(self, values: Values) -> float:
        """Under this, `values` are better than the best change."""

    def would_gain(self, values: Values) -> bool: ...

    def has_searched_enough(self) -> bool:
        """Whether no further setting will be run."""

    def restart_from(self, values: Values) -> None:
        """Give up the best change, and consider `values` in its place."""
