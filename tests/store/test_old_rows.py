"""Rows that name no setting count for every test that they may belong to."""

import sqlite3
from contextlib import ExitStack, closing
from functools import partial

import pytest

from flakyfix.core.trials import Case, OldFailures, Trial
from flakyfix.store.connection import _MIGRATIONS, FILE, pack
from flakyfix.store.database import Store
from flakyfix.store.functions import Functions
from flakyfix.store.identity import Identity, digest
from flakyfix.store.ledger import Ledger

GUARD, CONFIRM, ATTEMPT = 10_000_000, 20_000_000, 200_000
FIT, OTHER = "test_a.py::test_fit", "test_a.py::test_other"
INHERITED, CALLER = "test_b.py::TestB::test_fit", "test_c.py::test_caller"
FILES = {
    "test_a.py": b"def test_fit(): pass\ndef test_other(): pass",
    "test_b.py": b"class TestB(Base): pass",
    "test_c.py": b"def test_caller(): test_fit()",
}


def trial(test):
    function, _, position = test.removesuffix("]").partition("[")
    return Trial(Case(test, function, int(position or 0)), (), 0, "confirm", 1.0)


class OldStore:
    """A store of format 2 that is being filled."""

    def __init__(self, folder, stack):
        self._folder, self._stack = folder, stack
        connection = sqlite3.connect(folder / FILE, isolation_level=None)
        self.execute = stack.enter_context(closing(connection)).execute
        self.execute("PRAGMA synchronous = OFF")
        for statement in (*_MIGRATIONS[0], *_MIGRATIONS[1], "PRAGMA user_version = 2"):
            self.execute(statement)

    def fail(self, subject, *seeds, scope="test_fit", mode="probed"):
        reached = {f"test_a.py::{scope}: x < # 1": ""} if scope else {}
        outcome = pack({"reached": reached, "checks": []})
        for seed in seeds:
            row = (subject, str(seed), mode, outcome)
            self.execute("INSERT INTO runs VALUES (?, ?, ?, 1, ?)", row)

    def attempt(self, test, subject, number):
        row = (digest(test), subject, number, pack([]))
        self.execute("INSERT INTO ledger VALUES (?, '', ?, ?, ?)", row)

    def migrated(self):
        store = self._stack.enter_context(closing(Store(self._folder, pytest.fail)))
        functions = Functions(FILES.__getitem__, FILES)
        return Ledger(store, Identity("", lambda edits: ""), functions)


@pytest.fixture
def old(tmp_path):
    with ExitStack() as stack:
        yield OldStore(tmp_path, stack)


def failures(ledger, test):
    return ledger.old_failures(test, trial(test))


@pytest.mark.parametrize(
    ("scope", "counts_for_all"),
    [
        ("test_fit", False),
        ("Base.test_fit.inner", False),
        ("check_fit", True),
        ("", True),
        ("damaged", True),
    ],
)
def test_whose_an_attempt_of_format_1_is(old, scope, counts_for_all):
    old.execute("INSERT INTO attempts VALUES ('unknown', 'a', 0)")
    old.fail("a", CONFIRM + 5, scope=scope)
    if scope == "damaged":
        old.execute("UPDATE runs SET outcome = 'text'")
    ledger = old.migrated()
    for test in (FIT, f"{FIT}[2]", INHERITED, CALLER, OTHER):
        counts = test != OTHER or counts_for_all
        assert ledger.spend(test, trial(test), []) == counts
        expected = OldFailures((CONFIRM + 5,), 1) if counts else OldFailures()
        assert failures(ledger, test) == expected


def test_an_attempt_of_format_2_is_counted_for_its_own_case_only(old):
    first, second = f"{FIT}[1]", f"{FIT}[2]"
    old.attempt(first, "a", 0)
    old.attempt(second, "b", 0)
    old.fail("a", 3, CONFIRM + 5)
    old.fail("a", CONFIRM + 5, mode="probed after collected")
    ledger = old.migrated()
    assert failures(ledger, first) == OldFailures((CONFIRM + 5, 3), 1)
    assert failures(ledger, second) == OldFailures((CONFIRM + 5, 3), 0)


def test_the_ledger_outweighs_what_the_outcomes_show(old):
    old.attempt(OTHER, "a", 0)
    old.fail("a", CONFIRM, scope="test_fit")
    assert failures(old.migrated(), OTHER) == OldFailures((CONFIRM,), 1)


def test_a_failure_of_any_case_counts_for_a_shared_bound(old):
    old.attempt(FIT, "first case", 1)
    old.fail("second case", CONFIRM + ATTEMPT + 5)
    old.fail("never spent", CONFIRM + 2 * ATTEMPT)
    found = old.migrated().old_failures(FIT, trial(f"{FIT}[1]"))
    assert found == OldFailures((CONFIRM + ATTEMPT + 5, CONFIRM + 2 * ATTEMPT), 1)


def test_faults_and_the_tests_own_seeds_are_left_out(old):
    old.fail("a", GUARD + 199, GUARD + 200, GUARD + 499, GUARD + 500, 4 * GUARD + 200)
    old.fail("b", 0, mode="committed")
    assert failures(old.migrated(), FIT).seeds == (GUARD + 199, GUARD + 500)


def test_the_seeds_are_bounded_and_the_most_telling_come_first(old):
    unattributed = partial(old.fail, scope="")
    for number in range(100):
        unattributed(f"unknown {number}", 100 + number)
    unattributed("confirmed", CONFIRM)
    old.fail("always", *range(20))
    old.fail("seldom", 1000)
    seeds = failures(old.migrated(), FIT).seeds
    assert (seeds[:6], len(seeds)) == ((CONFIRM, 1000, 0, 1, 2, 100), 40)
