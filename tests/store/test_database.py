"""Stored outcomes, and a store in trouble."""

import math
import random
import sqlite3
from contextlib import closing

import pytest

from flakyfix.core.errors import UserError
from flakyfix.core.trials import Check, Outcome
from flakyfix.store.connection import pack
from flakyfix.store.database import Store

PASSED = Outcome("passed", 1.5)
FAILED = Outcome("failed", 1.5)


@pytest.fixture
def file(tmp_path):
    """A store with a pass on seed 1, a failure on seed 2 and a note."""
    with closing(Store(tmp_path, pytest.fail)) as store:
        store.record("subject", 1, "probed", PASSED, False)
        store.record("subject", 2, "probed", FAILED, True)
        store.remember("key", [1])
    return tmp_path / "store.sqlite"


def alter(file, statement, *values):
    with closing(sqlite3.connect(file, isolation_level=None)) as connection:
        connection.execute(statement, values)


def use(file):
    """Read and write everything once. Returns the warnings and the failing seeds."""
    said = []
    with closing(Store(file.parent, said.append)) as store:
        assert store.outcome("subject", 1, "probed") in (PASSED, None)
        assert store.recall("key") in ([1], None)
        seeds = store.failing_seeds("subject")
        store.record("subject", 3, "probed", PASSED, False)
        store.remember("other", 1)
    return said, seeds


def test_odd_values_come_back(tmp_path):
    checks = (Check("a", math.nan, 1.0), Check("b", math.inf, -math.inf))
    outcome = Outcome("failed", 1.0, "\udc80", checks, reached={"\udc80": "\udc80"})
    with closing(Store(tmp_path, pytest.fail)) as store:
        store.record("subject", 2**70, "probed", outcome, True)
        assert repr(store.outcome("subject", 2**70, "probed")) == repr(outcome)


def test_a_pass_does_not_wash_out_a_failure(file):
    with closing(Store(file.parent, pytest.fail)) as store:
        store.record("subject", 2, "probed", PASSED, False)
        assert store.outcome("subject", 2, "probed") == FAILED


@pytest.mark.parametrize(
    "damage",
    [
        ("DROP TABLE notes",),
        ("ALTER TABLE runs DROP COLUMN outcome",),
        ("UPDATE runs SET outcome = 'text'",),
        ("UPDATE runs SET outcome = ?", b"not zlib"),
        ("UPDATE runs SET outcome = ?", pack({"status": "puzzled"})),
        ("UPDATE notes SET value = NULL",),
        ("INSERT INTO runs VALUES ('subject', 'x', 'probed', 1, NULL)",),
        ("PRAGMA user_version = 0",),
        ("PRAGMA user_version = -5",),
    ],
    ids=lambda damage: damage[0],
)
def test_a_damaged_store_is_set_aside_and_its_failures_are_rescued(file, damage):
    alter(file, *damage)
    (warning,), seeds = use(file)
    assert "damaged" in warning
    assert file.with_suffix(".damaged").exists()
    assert seeds == [2]
    assert use(file) == ([], [2])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"SQLite format", b"garbage......"),
        (b"CREATE TABLE", b"CREATE T\xc1BLE"),
        (b"PRIMARY KEY (subject, seed, mode)", b"PRIMARY KEY (subject, seed, modf)"),
        (b"\x10\x00\x01\x01", b"\x10\x00\x41\x01"),  # to be written by a later SQLite
    ],
)
def test_damaged_bytes(file, old, new):
    file.write_bytes(file.read_bytes().replace(old, new, 1))
    (warning,), _ = use(file)
    assert "damaged" in warning


def test_no_flipped_bit_stops_a_command(file):
    sound = file.read_bytes()
    version_bytes = range(60, 64)  # a flip there reads as a newer format
    places = [at for at, byte in enumerate(sound) if byte and at not in version_bytes]
    generator = random.Random(0)
    set_aside = 0
    for place in generator.sample(places, 150):
        flipped = bytearray(sound)
        flipped[place] ^= 1 << generator.randrange(8)
        file.write_bytes(flipped)
        set_aside += bool(use(file)[0])
    assert set_aside > 30


def test_a_newer_store_is_left_alone(file):
    alter(file, "PRAGMA user_version = 99")
    before = file.read_bytes()
    with pytest.raises(UserError, match="store-too-new"):
        use(file)
    assert file.read_bytes() == before
