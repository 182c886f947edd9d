"""What the loop remembers of the settings that it has run."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from flakyfix.core.findings import GuardResult
from flakyfix.core.knobs import Knob, Number, Values
from flakyfix.core.trials import Case
from flakyfix.proof.change import Guard
from flakyfix.proof.prove import STRENGTH_PART


@dataclass(frozen=True)
class Tried:
    """One setting, as the loop first saw it."""

    values: Values
    # Lower is better: the asked tests' seconds for a cut, and the work for a cure.
    cost: float
    savings: Mapping[Case, float] = field(default_factory=dict)  # seconds
    against: GuardResult | None = None
    is_judged: bool = True  # False if it was only timed
    dearer_than: float = 0.0  # its runs were given up for costing more than this
    # None if it keeps the numbers' regime. Else the share of the old value that would.
    crossed_at: float | None = None
    is_rejected: bool = False  # by `against` or by a later witness
    margin: float | None = None  # the largest share of an allowance that a run used
    seconds: float = 0.0  # that its runs took
    runs: int = 0
    failures: int = 0

    def is_open(self, most: float, guards: Sequence[Guard]) -> bool:
        """Whether further runs could still show a gain, or judge one."""
        if self.is_judged or self.dearer_than >= most:
            return False
        return self.cost == math.inf or (self.cost < most and bool(guards))

    @property
    def is_near_miss(self) -> bool:
        """Whether it passes as committed, and lacks only reliability or headroom."""
        is_as_strong = self.against is not None and self.against.part < STRENGTH_PART
        return is_as_strong and not self.failures

    @property
    def fails_on_another_seed(self) -> bool:
        against = self.against if self.is_near_miss else None
        return bool(against and against.part == 1 and against.finding.witness)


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
