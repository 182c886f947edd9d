"""Names runs by all that can change their results, so that stale ones are not reused."""

import hashlib
from collections.abc import Callable
from functools import lru_cache

from flakyfix.core.edits import Edit
from flakyfix.core.trials import Trial


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


class Identity:
    def __init__(self, context: str, source_key: Callable[[tuple[Edit, ...]], str]):
        self._context = context
        self._source_key = lru_cache(256)(source_key)

    def key(self, *parts: object) -> str:
        """A store key that holds for this source and environment only."""
        return digest(self._context, self._source_key(()), *parts)

    def subject(self, trial: Trial) -> str:
        """Names all of a trial but its seed and mode."""
        return digest(
            self._context, self._source_key(trial.edits), trial.case.id, trial.seeding
        )
