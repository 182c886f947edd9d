"""The failures and attempts of formats 1 and 2.

Their subjects hash the code of the release that wrote them, so nobody can tell which
setting one stands for. Its outcomes often show the test, and its seeds show the stage.
"""

import json
import re
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

from flakyfix.store.identity import SUBJECT_PREFIX

# How those releases laid their seeds out. It holds for their rows, whatever we do now.
_SEEDS_PER_STAGE = 10_000_000
_SEEDS_PER_ATTEMPT = 200_000
_STAGES = ("search", "guard", "confirm")
_FAULT_INDICES = range(200, 500)  # among the guards' seeds

# Every candidate is run on these, so they cost at most an eighth of a confirmation.
_MOST_SEEDS = 40
# One failure rules a setting out in `tune`, and three do in `verify`.
_MOST_SEEDS_OF_A_SETTING = 3
_OUTCOMES_READ = 8  # of each subject; its runs mostly reach the same assertions
_ANY_TEST = ""
# An assertion's id is "path::Class.function: shape".
_SCOPE = re.compile(r"::([\w.]+): ")

_UNATTRIBUTED = f"""
SELECT subject FROM runs WHERE failure AND subject NOT GLOB '{SUBJECT_PREFIX}*'
UNION SELECT subject FROM attempts
EXCEPT SELECT subject FROM old_subjects
"""
# Passing runs come first, as a failing one may stop in a fixture or a helper.
_OUTCOMES = """
SELECT outcome FROM runs
WHERE subject = ? AND (mode GLOB 'probed*' OR mode GLOB 'traced*')
ORDER BY failure LIMIT ?
"""
_ATTEMPTS = (
    "SELECT subject, number, owner FROM attempts JOIN old_subjects USING (subject)"
)
# A committed run has the test's own seeds, and is made for every candidate anyway.
_FAILING_SEEDS = """
SELECT DISTINCT seed FROM runs WHERE subject = ? AND failure AND mode != 'committed'
"""


@dataclass(frozen=True)
class Failure:
    subject: str
    seed: int
    is_attributed: bool  # False if it may be any test's
    attempt: int | None  # the attempt that has this seed; None outside a confirmation


def attribute(connection: sqlite3.Connection) -> None:
    """Note which test functions each old failure or attempt may belong to."""
    for (subject,) in connection.execute(_UNATTRIBUTED).fetchall():
        names: set[str] = set()
        for (packed,) in connection.execute(_OUTCOMES, (subject, _OUTCOMES_READ)):
            # An outcome that is damaged or was not rescued only shows nothing.
            with suppress(zlib.error, ValueError, TypeError, LookupError):
                names.update(_test_names(packed))
        connection.executemany(
            "INSERT INTO old_subjects VALUES (?, ?)",
            [(subject, name) for name in names or {_ANY_TEST}],
        )


def _test_names(packed: bytes) -> Iterator[str]:
    """The test functions whose assertions a run reached.

    Their files and classes are left out, since a test can be inherited or imported.
    """
    outcome = json.loads(zlib.decompress(packed))
    for each in (*outcome["reached"], *(check["id"] for check in outcome["checks"])):
        if scope := _SCOPE.search(each):
            yield from (name for name in scope[1].split(".") if name.startswith("test"))


def is_old(subject: str) -> bool:
    return not subject.startswith(SUBJECT_PREFIX)


def exist(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("SELECT 1 FROM old_subjects LIMIT 1").fetchall())


def format1_attempts(
    connection: sqlite3.Connection, names: Collection[str]
) -> dict[str, int]:
    """By subject, the numbers of those that may belong to a test with these names."""
    return {
        subject: int(number)
        for subject, number, owner in connection.execute(_ATTEMPTS)
        if owner == _ANY_TEST or owner in names
    }


def failures(
    connection: sqlite3.Connection, names: Collection[str], own: Collection[str]
) -> list[Failure]:
    """Those of the `own` subjects, and of all that a test with `names` may own."""
    is_attributed = {
        subject: owner != _ANY_TEST
        for subject, owner in connection.execute("SELECT * FROM old_subjects")
        if owner == _ANY_TEST or owner in names or subject in own
    }
    found = []
    for subject, attributed in is_attributed.items():
        for (text,) in connection.execute(_FAILING_SEEDS, [subject]):
            seed = int(text)
            place, index = divmod(seed, _SEEDS_PER_STAGE)
            stage = _STAGES[place % len(_STAGES)]
            if stage == "guard" and index in _FAULT_INDICES:
                continue
            attempt = index // _SEEDS_PER_ATTEMPT if stage == "confirm" else None
            found.append(Failure(subject, seed, attributed or subject in own, attempt))
    return found


def telling_seeds(failures: Collection[Failure]) -> tuple[int, ...]:
    """The seeds that are most worth running again, the best first.

    A confirmation's come first, and then those that are known to be this test's. Each
    setting gets one seed before any gets a second. One that seldom failed goes before
    one that often did, which new seeds would catch too.
    """
    by_subject = defaultdict(list)
    for failure in sorted(failures, key=lambda each: (each.attempt is None, each.seed)):
        by_subject[failure.subject].append(failure)
    ranked = sorted(
        (each.attempt is None, not each.is_attributed, turn, len(group), each.seed)
        for group in by_subject.values()
        for turn, each in enumerate(group[:_MOST_SEEDS_OF_A_SETTING])
    )
    return tuple(dict.fromkeys(rank[-1] for rank in ranked))[:_MOST_SEEDS]
