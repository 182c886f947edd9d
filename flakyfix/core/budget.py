"""Wall time that may be spent."""

import time
from collections.abc import Callable


class Budget:
    def __init__(
        self, seconds: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.seconds = seconds
        self._clock = clock
        self._started = clock()
        self._is_ended = False
        self._whole: Budget | None = None

    def part(self, seconds: float) -> "Budget":
        """A budget that ends with this one at the latest."""
        part = Budget(min(seconds, self.left), self._clock)
        part._whole = self
        return part

    @property
    def spent(self) -> float:
        return self._clock() - self._started

    @property
    def left(self) -> float:
        return 0.0 if self.was_interrupted else max(0.0, self.seconds - self.spent)

    @property
    def was_interrupted(self) -> bool:
        return self._is_ended or bool(self._whole and self._whole.was_interrupted)

    def interrupt(self) -> None:
        """End it now, so that the work stops as it does when time runs out."""
        self._is_ended = True
