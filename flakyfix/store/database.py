"""The outcomes of runs, and notes such as collections and the last report."""

import sqlite3
from collections.abc import Callable
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from flakyfix.core.trials import Outcome
from flakyfix.store.connection import Database, pack, unpack

# A failure is never overwritten, or running again would wash it out.
_RECORD = """
INSERT INTO runs VALUES (?, ?, ?, ?, ?)
ON CONFLICT (subject, seed, mode) DO UPDATE
SET failure = excluded.failure, outcome = excluded.outcome WHERE NOT failure
"""
_OUTCOME = """
SELECT outcome FROM runs
WHERE subject = ? AND seed = ? AND mode = ? AND outcome IS NOT NULL
"""


@cache
def _outcome_adapter() -> TypeAdapter[Outcome]:
    return TypeAdapter(Outcome)


class Store:
    """Answers a run that was made before. `Identity` makes the subjects and keys.

    With `fork=False`, outcomes are kept apart from those that may have been forked.
    """

    def __init__(
        self, folder: Path, warn: Callable[[str], None], fork: bool = True
    ) -> None:
        self.database = Database(folder, warn)
        self._fork = fork

    def outcome(self, subject: str, seed: int, mode: str) -> Outcome | None:
        key = (subject, str(seed), self._stored_mode(mode))

        def read(connection: sqlite3.Connection) -> Outcome | None:
            rows = connection.execute(_OUTCOME, key).fetchall()
            if not rows:
                return None
            return _outcome_adapter().validate_python(unpack(rows[0][0]))

        return self.database.use(read)

    def record(
        self, subject: str, seed: int, mode: str, outcome: Outcome, failure: bool
    ) -> None:
        packed = pack(asdict(outcome))
        row = (subject, str(seed), self._stored_mode(mode), failure, packed)
        self.database.use(lambda connection: connection.execute(_RECORD, row))

    def failing_seeds(self, subject: str) -> list[int]:
        """The seeds on which a subject has failed, in any mode, forked or not."""
        query = "SELECT DISTINCT seed FROM runs WHERE subject = ? AND failure"

        def read(connection: sqlite3.Connection) -> list[int]:
            return sorted(int(seed) for (seed,) in connection.execute(query, [subject]))

        return self.database.use(read)

    def recall(self, key: str) -> Any:
        """The note under `key`, or None."""

        def read(connection: sqlite3.Connection) -> Any:
            query = "SELECT value FROM notes WHERE key = ?"
            rows = connection.execute(query, [key]).fetchall()
            return unpack(rows[0][0]) if rows else None

        return self.database.use(read)

    def remember(self, key: str, value: object) -> None:
        """Keep a note. It comes back as JSON would give it: tuples as lists."""
        query = "INSERT OR REPLACE INTO notes VALUES (?, ?)"
        row = (key, pack(value))
        self.database.use(lambda connection: connection.execute(query, row))

    def close(self) -> None:
        self.database.close()

    def _stored_mode(self, mode: str) -> str:
        # A committed run always has a process of its own.
        if self._fork or mode.startswith("committed"):
            return mode
        return f"{mode}, not forked"
