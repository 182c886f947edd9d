"""Names runs by all that can change their results, so that no stale one is reused."""

import hashlib
from collections.abc import Callable
from functools import lru_cache

from flakyfix.core.edits import Edit
from flakyfix.core.trials import Trial

SourceKey = Callable[[tuple[Edit, ...]], str]

_DIGEST_DIGITS = 32  # 128 bits, which rules out a collision and keeps rows short
_CACHED_CANDIDATES = 256  # more than one test has in progress at a time


def digest(*parts: object) -> str:
    """A name for `parts`. Their repr has to be the same in every process."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:_DIGEST_DIGITS]


class Identity:
    """`context` names the environment, and `source_key` the source after edits."""

    def __init__(self, context: str, source_key: SourceKey, fork: bool = True) -> None:
        self._context = context
        self._source_key = lru_cache(_CACHED_CANDIDATES)(source_key)
        self._fork = fork

    def key(self, *parts: object) -> str:
        """A key for a note that holds for this source and environment only."""
        return digest(self._context, self._fork, self._source_key(()), *parts)

    def subject(self, trial: Trial) -> str:
        """Names all of a trial but its seed and mode.

        Forking is no part of it, so that failures and attempts outlast `--no-fork`.
        """
        source = self._source_key(trial.edits)
        return digest(self._context, source, trial.case.id, trial.seeding)
