"""The confidence that has been spent on each test.

Every candidate that goes to confirmation is an attempt. Its number picks its seeds and
its share of the 5%, and the shares of distinct numbers add up to no more than that. An
attempt holds its number until a function that it executed has changed.
"""

import sqlite3
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from itertools import count

from flakyfix.core.trials import Trial
from flakyfix.store.connection import pack, unpack
from flakyfix.store.database import Store
from flakyfix.store.format1 import Format1
from flakyfix.store.functions import Function, Functions
from flakyfix.store.identity import Identity, digest

_ATTEMPTS = (
    "SELECT subject, number, functions FROM ledger WHERE test = ? OR position = ?"
)
_INSERT = "INSERT OR IGNORE INTO ledger VALUES (?, ?, ?, ?, ?)"


@dataclass(frozen=True)
class _Attempt:
    subject: str
    number: int
    functions: tuple[Function, ...] = ()  # none if they are not known


class Ledger:
    """`test` is a case id, or a function id where its cases share one bound."""

    def __init__(
        self, store: Store, identity: Identity, functions: Functions, format1: Format1
    ) -> None:
        self._store = store
        self._identity = identity
        self._functions = functions
        self._format1 = format1

    def peek(self, test: str, trial: Trial) -> int:
        """The number that this candidate has, or would get now. Spends nothing."""

        def read(connection: sqlite3.Connection) -> int:
            attempts = _attempts(connection, test, trial)
            attempts += self._from_format1(connection, test, trial, attempts)
            return self._number(attempts, trial)

        return self._store.database.use(read)

    def spend(
        self, test: str, trial: Trial, executed: Iterable[tuple[str, int]]
    ) -> int:
        """Take the candidate's number for good. A resumed candidate keeps its own.

        `executed` holds the paths and lines of the project's code that the test runs.
        """
        functions = self._functions.holding(executed)
        packed = pack([astuple(function) for function in functions])

        def take(connection: sqlite3.Connection) -> int:
            attempts = _attempts(connection, test, trial)
            inherited = self._from_format1(connection, test, trial, attempts)
            number = self._number(attempts + inherited, trial)
            own = _Attempt(self._identity.subject(trial), number)
            # Format 1 did not record what an attempt executed, so its attempts
            # take the functions of this one.
            for attempt in (*inherited, own):
                row = (*_keys(test, trial), attempt.subject, attempt.number, packed)
                connection.execute(_INSERT, row)
            return number

        return self._store.database.transact(take)

    def failing_seeds(self, trial: Trial) -> list[int]:
        """The seeds on which this candidate has failed, also under format 1."""
        earlier = self._store.database.use(
            lambda connection: self._format1.subjects(connection, trial)
        )
        seeds: set[int] = set()
        for subject in (self._identity.subject(trial), *earlier):
            seeds.update(self._store.failing_seeds(subject))
        return sorted(seeds)

    def _from_format1(
        self,
        connection: sqlite3.Connection,
        test: str,
        trial: Trial,
        known: list[_Attempt],
    ) -> list[_Attempt]:
        """The attempts of format 1 that the ledger has not taken over yet."""
        taken_over = {attempt.subject for attempt in known}
        same_candidate = self._format1.subjects(connection, trial)
        attempts = []
        for subject, number in self._format1.attempts(connection, test):
            if subject in same_candidate:
                attempts.append(_Attempt(self._identity.subject(trial), number))
            if subject not in taken_over:
                attempts.append(_Attempt(subject, number))
        return attempts

    def _number(self, attempts: list[_Attempt], trial: Trial) -> int:
        subject = self._identity.subject(trial)
        held = set()
        for attempt in attempts:
            if attempt.subject == subject:
                return attempt.number
            if not any(map(self._functions.has_changed, attempt.functions)):
                held.add(attempt.number)
        return next(number for number in count() if number not in held)


def _keys(test: str, trial: Trial) -> tuple[str, str]:
    """The test's id, and its position: a patch to a parameter changes the id."""
    position = None
    if test == trial.case.id:
        position = trial.case.position
    return digest(test), digest(trial.case.function, position)


def _attempts(
    connection: sqlite3.Connection, test: str, trial: Trial
) -> list[_Attempt]:
    attempts = []
    rows = connection.execute(_ATTEMPTS, _keys(test, trial)).fetchall()
    for subject, number, packed in rows:
        functions: tuple[Function, ...] = ()
        if packed is not None:  # None in a row rescued from a damaged store
            functions = tuple(Function(*fields) for fields in unpack(packed))
        attempts.append(_Attempt(subject, int(number), functions))
    return attempts
