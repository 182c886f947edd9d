"""The confidence that has been spent on each test.

Every candidate that goes to confirmation is an attempt. Its number picks its seeds and
its share of the 5%, and the shares of distinct numbers add up to no more than that. An
attempt holds its number until a function that it executed has changed.
"""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count

from flakyfix.core.trials import OldFailures, Trial
from flakyfix.store import old_rows
from flakyfix.store.connection import pack, unpack
from flakyfix.store.database import Store
from flakyfix.store.functions import ExecutedFunction, Functions
from flakyfix.store.identity import Identity, digest

_ATTEMPTS = (
    "SELECT subject, number, functions FROM ledger WHERE test = ? OR position = ?"
)
_IS_NAMED = "SELECT 1 FROM ledger WHERE subject = ? LIMIT 1"
_INSERT = "INSERT OR IGNORE INTO ledger VALUES (?, ?, ?, ?, ?)"


@dataclass(frozen=True)
class _Attempt:
    subject: str
    number: int
    functions: tuple[ExecutedFunction, ...] = ()  # none if they are not known


class Ledger:
    """`test` is a case id, or a function id where its cases share one bound."""

    def __init__(self, store: Store, identity: Identity, functions: Functions) -> None:
        self._store = store
        self._identity = identity
        self._functions = functions

    def peek(self, test: str, trial: Trial) -> int:
        """The number that this candidate has, or would get now. Spends nothing."""

        def read(connection: sqlite3.Connection) -> int:
            attempts = _attempts(connection, test, trial)
            attempts += self._from_format1(connection, trial, attempts)
            return self._number(attempts, trial)

        return self._store.database.use(read)

    def spend(
        self, test: str, trial: Trial, executed: Iterable[tuple[str, int]]
    ) -> int:
        """Take the candidate's number for good. A resumed candidate keeps its own.

        `executed` holds the paths and lines of the project's code that the test runs.
        """
        functions = self._functions.holding(executed)
        packed = pack([(f.path, f.name, f.in_tests, f.digest) for f in functions])

        def take(connection: sqlite3.Connection) -> int:
            attempts = _attempts(connection, test, trial)
            inherited = self._from_format1(connection, trial, attempts)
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
        """The seeds on which this very candidate has failed."""
        return self._store.failing_seeds(self._identity.subject(trial))

    def old_failures(self, test: str, trial: Trial) -> OldFailures:
        """What formats 1 and 2 hold against any candidate for this test."""

        def read(connection: sqlite3.Connection) -> OldFailures:
            if not old_rows.exist(connection):
                return OldFailures()
            attempts = _attempts(connection, test, trial)
            own = {attempt.subject for attempt in attempts}
            attempts += self._from_format1(connection, trial, attempts)
            failures = old_rows.failures(connection, self._names(trial), own)
            held = [
                attempt
                for attempt in attempts
                if old_rows.is_old(attempt.subject) and self._is_held(attempt)
            ]
            counted = sum(_is_part_of(connection, each, held) for each in failures)
            return OldFailures(old_rows.telling_seeds(failures), counted)

        return self._store.database.use(read)

    def _from_format1(
        self, connection: sqlite3.Connection, trial: Trial, known: list[_Attempt]
    ) -> list[_Attempt]:
        """The attempts of format 1 that this test has not taken over yet."""
        if not old_rows.exist(connection):
            return []
        taken_over = {attempt.subject for attempt in known}
        numbers = old_rows.format1_attempts(connection, self._names(trial))
        return [
            _Attempt(subject, number)
            for subject, number in numbers.items()
            if subject not in taken_over
        ]

    def _names(self, trial: Trial) -> set[str]:
        """The test functions whose assertions a run of this case may reach."""
        own = trial.case.function.rpartition("::")[2]
        return {own, *self._functions.tests_used_in(trial.case.path)}

    def _is_held(self, attempt: _Attempt) -> bool:
        return not any(map(self._functions.has_changed, attempt.functions))

    def _number(self, attempts: list[_Attempt], trial: Trial) -> int:
        subject = self._identity.subject(trial)
        held = set()
        for attempt in attempts:
            if attempt.subject == subject:
                return attempt.number
            if self._is_held(attempt):
                held.add(attempt.number)
        return next(number for number in count() if number not in held)


def _is_part_of(
    connection: sqlite3.Connection, failure: old_rows.Failure, attempts: list[_Attempt]
) -> bool:
    """Whether a failure came in the confirmation of one of `attempts`."""
    if failure.attempt is None:
        return False
    if any(attempt.subject == failure.subject for attempt in attempts):
        return True
    # Cases that share one bound ran under subjects that the ledger does not name, but
    # on the seeds of their attempt.
    return (
        any(attempt.number == failure.attempt for attempt in attempts)
        and not connection.execute(_IS_NAMED, [failure.subject]).fetchall()
    )


def _keys(test: str, trial: Trial) -> tuple[str, str]:
    """The test's id, and its position: a patch to a parameter changes the id."""
    position = trial.case.position if test == trial.case.id else None
    return digest(test), digest(trial.case.function, position)


def _attempts(
    connection: sqlite3.Connection, test: str, trial: Trial
) -> list[_Attempt]:
    attempts = []
    rows = connection.execute(_ATTEMPTS, _keys(test, trial)).fetchall()
    for subject, number, packed in rows:
        functions: tuple[ExecutedFunction, ...] = ()
        if packed is not None:  # None in a row rescued from a damaged store
            functions = tuple(
                ExecutedFunction(path=path, name=name, in_tests=in_tests, digest=code)
                for path, name, in_tests, code in unpack(packed)
            )
        attempts.append(_Attempt(str(subject), int(number), functions))
    return attempts
