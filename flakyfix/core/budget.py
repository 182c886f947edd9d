"""The wall time that one test may take."""

import math
import time
from collections.abc import Callable


class Budget:
    def __init__(
        self, seconds: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.seconds = seconds
        self._clock = clock
        self._started = clock()
        self.deadline = self._started + seconds

    @property
    def spent(self) -> float:
        return self._clock() - self._started

    @property
    def left(self) -> float:
        return max(0.0, self.deadline - self._clock())

    @property
    def was_interrupted(self) -> bool:
        return self.deadline == -math.inf

    def interrupt(self) -> None:
        """End it now, so that the stages stop as they do when time runs out."""
        self.deadline = -math.inf
