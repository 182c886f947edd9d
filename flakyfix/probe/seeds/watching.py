"""Notices draws without slowing them: a generator whose state has changed has drawn."""

from __future__ import annotations

import pickle
from dataclasses import dataclass
from typing import Any, Callable, NamedTuple

# Each watched generator is kept alive, and is read at every check. A test that makes
# more of them than this surely draws from one.
MAX_WATCHED = 64


class GeneratorKind(NamedTuple):
    """How to handle one type of generator, past our own patches."""

    get_state: Callable[[Any], Any]
    set_state: Callable[[Any, Any], object]
    reseed: Callable[[Any, int], object]


@dataclass
class Watch:
    """A generator that holds numbers of this run's own."""

    generator: Any
    kind: GeneratorKind
    # The line that seeded it, if that is reported only once the generator is used.
    site: str | None = None
    mark: int = 0  # the digest of its state when it was last looked at

    def has_moved(self) -> bool:
        """Whether it has drawn since this was last asked."""
        previous = self.mark
        self.mark = state_digest(self.generator, self.kind)
        return self.mark != previous


def state_digest(generator: Any, kind: GeneratorKind) -> int:
    return hash(pickle.dumps(kind.get_state(generator)))
