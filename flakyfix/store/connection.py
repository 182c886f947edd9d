"""The SQLite file: its format, migrations, transactions and recovery from damage."""

import json
import os
import sqlite3
import threading
import zlib
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypeVar

from flakyfix.core.errors import UserError
from flakyfix.store import old_rows

T = TypeVar("T")

FILE = "store.sqlite"
# Entry N holds the statements that turn format N into format N + 1. A new store goes
# through all of them. No step may drop a failure or an attempt.
_MIGRATIONS = (
    (
        "CREATE TABLE runs (subject TEXT, seed TEXT, mode TEXT, failure INTEGER,"
        " outcome BLOB, PRIMARY KEY (subject, seed, mode))",
        "CREATE TABLE attempts (test TEXT, subject TEXT PRIMARY KEY, number INTEGER)",
        "CREATE TABLE notes (key TEXT PRIMARY KEY, value BLOB)",
    ),
    (
        "CREATE TABLE ledger (test TEXT, position TEXT, subject TEXT, number INTEGER,"
        " functions BLOB, PRIMARY KEY (test, subject))",
        "CREATE TABLE format1_subjects (subject TEXT PRIMARY KEY)",
        "CREATE TABLE format1_projects (context TEXT, source TEXT,"
        " PRIMARY KEY (context, source))",
        "INSERT INTO format1_subjects"
        " SELECT subject FROM attempts UNION SELECT subject FROM runs WHERE failure",
    ),
    # `old_rows.attribute` fills it.
    (
        "CREATE TABLE old_subjects (subject TEXT, owner TEXT,"
        " PRIMARY KEY (subject, owner))",
    ),
)
VERSION = len(_MIGRATIONS)

# By table, the rows that are rescued from a damaged store: those whose loss would let
# a bad candidate try again. Packed values stay behind, as the damage may be in them.
_RESCUED = {
    "runs": "SELECT subject, seed, mode, 1, NULL FROM runs"
    " WHERE failure AND seed GLOB '[0-9]*' AND seed NOT GLOB '*[^0-9]*'",
    "attempts": "SELECT test, subject, number + 0 FROM attempts WHERE number >= 0",
    "ledger": "SELECT test, position, subject, number + 0, NULL FROM ledger"
    " WHERE number >= 0",
    "old_subjects": "SELECT subject, owner FROM old_subjects",
}

# Another call holds the lock for milliseconds, but a network disk can stall for long.
_LOCK_SECONDS = 60
# These tell of the machine. Every other error of SQLite's is put down to the file.
_MACHINE_ERRORS = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_INTERRUPT,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_PERM,
}
_PRIMARY_CODE = 0xFF  # the higher bits of an error code only refine it
# ValueError covers an error message that is not UTF-8 and a row that does not
# validate. TypeError comes from a value of the wrong type, such as NULL.
_READ_ERRORS = (sqlite3.Error, zlib.error, ValueError, TypeError, OverflowError)


def pack(value: object) -> bytes:
    """Compressed JSON, with NaN and infinities. zlib's checksum exposes damage."""
    return zlib.compress(json.dumps(value).encode())


def unpack(packed: bytes) -> Any:
    return json.loads(zlib.decompress(packed))


class Database:
    """One connection, shared by threads and opened on first use."""

    def __init__(self, folder: Path, warn: Callable[[str], None]) -> None:
        self._file = folder / FILE
        self._warn = warn
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._inode: int | None = None

    def use(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Do `work`. If it meets damage, set the store aside and do it once more.

        `work` should also decode what it reads, so that a bad row counts as damage.
        """
        with self._lock:
            try:
                return self._use_or_replace(work)
            except (*_READ_ERRORS, OSError) as error:
                raise UserError(
                    "store-failed",
                    f"Cannot use {self._file}: {error}.",
                    "Free some disk space, or run `flakyfix clean`, "
                    "and repeat the command.",
                ) from None

    def transact(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """As `use`, but no other process writes between the reads and the writes."""

        def locked(connection: sqlite3.Connection) -> T:
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                return work(connection)

        return self.use(locked)

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def _use_or_replace(self, work: Callable[[sqlite3.Connection], T]) -> T:
        try:
            return work(self._connect())
        except _READ_ERRORS as error:
            if not self._is_damage(error):
                raise
        self._set_aside()
        return work(self._connect())

    def _is_damage(self, error: Exception) -> bool:
        code = getattr(error, "sqlite_errorcode", 0) & _PRIMARY_CODE
        if code == sqlite3.SQLITE_READONLY:
            # One wrong byte in the header makes a writable file read-only to SQLite.
            return all(
                os.access(path, os.W_OK) for path in (self._file, self._file.parent)
            )
        return code not in _MACHINE_ERRORS

    def _set_aside(self) -> None:
        self._disconnect()
        damaged = self._file.with_suffix(".damaged")
        if not self._file.exists() or self._file.stat().st_ino != self._inode:
            return  # another call has met the same damage and replaced the file
        self._file.replace(damaged)
        self._file.with_name(f"{FILE}-journal").unlink(missing_ok=True)
        _rescue(damaged, self._connect())
        self._warn(
            f"The store was damaged. It is kept as {damaged}; runs are done anew."
        )

    def _connect(self) -> sqlite3.Connection:
        if self._connection is not None:
            return self._connection
        connection = sqlite3.connect(
            self._file,
            timeout=_LOCK_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            self._inode = self._file.stat().st_ino
            # No WAL: it does not work on the network file systems of clusters.
            connection.executescript(
                "PRAGMA synchronous = OFF; PRAGMA journal_mode = TRUNCATE"
            )
            self._migrate(connection)
        except BaseException:
            connection.close()
            raise
        self._connection = connection
        return connection

    def _migrate(self, connection: sqlite3.Connection) -> None:
        if self._version(connection) == VERSION:
            return
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            # Read again: another call may have migrated while we waited for the lock.
            for statements in _MIGRATIONS[self._version(connection) :]:
                for statement in statements:
                    connection.execute(statement)
            old_rows.attribute(connection)
            connection.execute(f"PRAGMA user_version = {VERSION}")

    def _version(self, connection: sqlite3.Connection) -> int:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if version < 0:
            raise ValueError(f"there is no format {version}")
        if version > VERSION:
            raise UserError(
                "store-too-new",
                f"{self._file} has format {version}, from a newer flakyfix; "
                f"this one reads {VERSION}.",
                "Upgrade flakyfix, or run `flakyfix clean`.",
            )
        return version

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None


def _rescue(damaged: Path, target: sqlite3.Connection) -> None:
    """Copy the failures and attempts that can still be read."""
    with closing(sqlite3.connect(damaged)) as source:
        with suppress(*_READ_ERRORS):
            # With this, SQLite skips a table whose definition it cannot parse.
            source.execute("PRAGMA writable_schema = ON")
        for table, query in _RESCUED.items():
            with suppress(*_READ_ERRORS):
                for row in source.execute(query):
                    marks = ", ".join("?" * len(row))
                    insert = f"INSERT OR IGNORE INTO {table} VALUES ({marks})"
                    target.execute(insert, row)
    # The damaged store may have an earlier format, or have lost this table.
    old_rows.attribute(target)
