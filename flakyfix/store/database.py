"""Every run, in SQLite. Losing the store costs time, never a right answer."""

import json
import sqlite3
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from flakyfix.core.errors import UserError
from flakyfix.core.trials import Outcome

VERSION = 1
FILE = "store.sqlite"
_TABLES = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS runs (
    subject TEXT, seed TEXT, mode TEXT, failure INTEGER, outcome BLOB, PRIMARY KEY (subject, seed, mode));
CREATE TABLE IF NOT EXISTS attempts (test TEXT, subject TEXT PRIMARY KEY, number INTEGER);
CREATE TABLE IF NOT EXISTS notes (key TEXT PRIMARY KEY, value BLOB);
PRAGMA user_version = {VERSION};
COMMIT;
"""


@cache
def _outcomes() -> TypeAdapter[Outcome]:
    return TypeAdapter(Outcome)


def _pack(value: object) -> bytes:
    return zlib.compress(
        json.dumps(value).encode()
    )  # zlib's checksum exposes a damaged row


def _unpack(rows: list[Any]) -> Any:
    with suppress(IndexError, TypeError, ValueError, zlib.error):
        return json.loads(zlib.decompress(rows[0][0]))
    return None


class Store:
    """A `subject` is a digest of all that can change a run's result, apart from its seed and mode."""

    def __init__(self, folder: Path, warn: Callable[[str], None]) -> None:
        self._file, self._warn = folder / FILE, warn
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def outcome(self, subject: str, seed: int, mode: str) -> Outcome | None:
        query = "SELECT outcome FROM runs WHERE subject = ? AND seed = ? AND mode = ?"
        fields = _unpack(self._execute(query, subject, str(seed), mode))
        return _outcomes().validate_python(fields) if fields else None

    def record(
        self, subject: str, seed: int, mode: str, outcome: Outcome, failure: bool
    ) -> None:
        self._execute(
            "INSERT INTO runs VALUES (?, ?, ?, ?, ?) ON CONFLICT (subject, seed, mode) DO UPDATE "
            "SET failure = excluded.failure, outcome = excluded.outcome WHERE NOT failure",
            *(subject, str(seed), mode, failure, _pack(asdict(outcome))),
        )

    def failing_seeds(self, subject: str) -> list[int]:
        query = "SELECT DISTINCT seed FROM runs WHERE subject = ? AND failure"
        return sorted(int(seed) for (seed,) in self._execute(query, subject))

    def attempt(self, test: str, subject: str) -> int:
        """Number, from 0, the candidates that have gone to confirmation for a test. A resumed one keeps its number."""
        self._execute(
            "INSERT OR IGNORE INTO attempts SELECT ?, ?, count(*) FROM attempts WHERE test = ?",
            test,
            subject,
            test,
        )
        rows = self._execute("SELECT number FROM attempts WHERE subject = ?", subject)
        return int(rows[0][0]) if rows else self.attempt(test, subject)

    def recall(self, key: str) -> Any:
        return _unpack(self._execute("SELECT value FROM notes WHERE key = ?", key))

    def remember(self, key: str, value: object) -> None:
        self._execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", key, _pack(value))

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _execute(self, query: str, *parameters: object) -> list[Any]:
        with self._lock:
            try:
                try:
                    return self._connect().execute(query, parameters).fetchall()
                except sqlite3.DatabaseError as error:
                    damage = (
                        sqlite3.SQLITE_CORRUPT,
                        sqlite3.SQLITE_NOTADB,
                        sqlite3.SQLITE_ERROR,
                    )
                    if (
                        getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)
                        & 0xFF
                        not in damage
                    ):
                        raise
                    self._set_aside()
                    return self._connect().execute(query, parameters).fetchall()
            except sqlite3.Error as error:
                remedy = "Free some disk space, or run `flakyfix clean`, and repeat the command."
                raise UserError(
                    "store-failed", f"Cannot use {self._file}: {error}.", remedy
                ) from None

    def _set_aside(self) -> None:
        self._disconnect()
        with suppress(FileNotFoundError):
            self._file.replace(self._file.with_suffix(".damaged"))
        self._file.with_name(f"{FILE}-journal").unlink(missing_ok=True)
        self._warn(
            f"The store was damaged. It is kept as {self._file.with_suffix('.damaged')}; runs are done anew."
        )

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = sqlite3.connect(
                self._file, timeout=60, isolation_level=None, check_same_thread=False
            )
            # No WAL: it does not work on the network file systems that hold home folders on clusters.
            self._connection.executescript(
                "PRAGMA synchronous = OFF; PRAGMA journal_mode = TRUNCATE"
            )
            (version,) = self._connection.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                self._disconnect()
                message = f"{self._file} has format {version}, from a newer flakyfix; this one reads {VERSION}."
                raise UserError(
                    "store-too-new",
                    message,
                    "Upgrade flakyfix, or run `flakyfix clean`.",
                )
            if version < VERSION:
                self._connection.executescript(_TABLES)
        return self._connection
