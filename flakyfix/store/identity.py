"""Names runs by all that can change their results, so that no stale one is reused.

Names are made of values that are listed here one by one, and never of flakyfix's own
code or records. Another name for a subject would forget its failures.
"""

import hashlib
from collections.abc import Callable, Iterable
from functools import lru_cache

from flakyfix.core.edits import Edit
from flakyfix.core.trials import Trial

SourceKey = Callable[[tuple[Edit, ...]], str]

# Raise this when a stored outcome or note changes its meaning or its shape, as when
# the probe reads more. Runs and notes are then made anew. Failures and attempts stay.
OBSERVATION_VERSION = 7
# Tells a subject from those of formats 1 and 2, which are bare digests. It stays as
# it is in later formats.
SUBJECT_PREFIX = "3-"

_DIGEST_DIGITS = 32  # 128 bits, which rules out a collision and keeps rows short
_CACHED_CANDIDATES = 256  # more than one test has in progress at a time
_PLAIN_VALUES = (str, bytes, int, float, bool, type(None))


def digest(*parts: object) -> str:
    """A name for plain data. Anything else raises TypeError."""
    _require_plain(parts)
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:_DIGEST_DIGITS]


def _require_plain(value: object) -> None:
    # Types have to match exactly: an enum or a named tuple has a repr of its own.
    if type(value) is dict:
        _require_plain(list(value.items()))
    elif type(value) is list or type(value) is tuple:
        for item in value:
            _require_plain(item)
    elif type(value) not in _PLAIN_VALUES:
        raise TypeError(f"A key takes plain data, and no {type(value).__name__}.")


def plain_edits(edits: Iterable[Edit]) -> list[tuple[str, int, bytes, bytes]]:
    """Edits as a part of a key. Exports hold digests of this, so it cannot change."""
    return sorted((edit.path, edit.offset, edit.old, edit.new) for edit in edits)


class Identity:
    """`context` names the environment, and `source_key` the source after edits."""

    def __init__(self, context: str, source_key: SourceKey, fork: bool = True) -> None:
        self._context = context
        self._source_key = lru_cache(_CACHED_CANDIDATES)(source_key)
        self._fork = fork

    def key(self, *parts: object) -> str:
        """A key for a note that holds for this source and environment only."""
        source = self._source_key(())
        return digest(OBSERVATION_VERSION, self._context, self._fork, source, *parts)

    def subject(self, trial: Trial) -> str:
        """Names all of a trial but its seed and mode.

        Forking is no part of it, so that failures and attempts outlast `--no-fork`.
        """
        seeding = trial.seeding
        return SUBJECT_PREFIX + digest(
            self._context,
            self._source_key(trial.edits),
            [*plain_edits(trial.faults), *map(tuple, trial.wraps)],
            trial.case.id,
            (seeding.held, seeding.literals, seeding.instrumented),
        )

    def mode(self, name: str) -> str:
        """A key for a way of running. Failures count under any such key."""
        return f"{name}, version {OBSERVATION_VERSION}"
