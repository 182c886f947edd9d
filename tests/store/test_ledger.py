"""Only a real change to executed code gives a test its 5% back."""

import textwrap
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from flakyfix.core.edits import Edit
from flakyfix.core.trials import Case, OldFailures, Outcome, Trial
from flakyfix.run.jobs import Warmth
from flakyfix.run.stored_runs import StoredRuns
from flakyfix.store.database import Store
from flakyfix.store.functions import Functions
from flakyfix.store.identity import Identity, digest, plain_edits
from flakyfix.store.ledger import Ledger

TEST = "test_fit.py::test_fit"
FILES = {
    "model.py": '''\
        class Model:
            def fit(self, data, steps, rate=0.1):
                """Descend."""
                def unused():
                    return 1
                return steps * 0.5

            def predict(self):
                return 2
    ''',
    "test_fit.py": """\
        @mark.parametrize("kind", ["a"])
        def test_fit(kind):
            assert Model().fit(load("--rows 900"), steps=4000) < 3

        def test_other():
            assert Model().predict()
    """,
}
# Line 8 defines `predict`, and so runs at import.
EXECUTED = [("model.py", 4), ("model.py", 6), ("model.py", 8), ("test_fit.py", 3)]


def candidate(value, case=None):
    edit = Edit("test_fit.py", 0, b"", b"%d" % value)
    return Trial(case or Case(TEST, TEST), (edit,), 0, "confirm", 1.0)


@pytest.fixture
def call(tmp_path):
    """Opens the ledger as a new call would, and gives its store and identity too."""
    stores = []

    def open_ledger(files=FILES, context="", fork=True):
        def read(path):
            if path not in files:
                raise FileNotFoundError(path)
            return textwrap.dedent(files[path]).encode()

        def source_key(edits):
            return digest(files, plain_edits(edits))

        store = Store(tmp_path, pytest.fail, fork)
        stores.append(store)
        identity = Identity(context, source_key, fork)
        ledger = Ledger(store, identity, Functions(read, {"test_fit.py"}))
        return ledger, store, identity

    yield open_ledger
    for store in stores:
        store.close()


def test_peeking_spends_nothing_and_a_resumed_candidate_keeps_its_number(call):
    ledger, *_ = call()
    assert [ledger.peek(TEST, candidate(value)) for value in (1, 2)] == [0, 0]
    spent = [call()[0].spend(TEST, candidate(v), EXECUTED) for v in (2, 1, 2, 3)]
    assert spent == [0, 1, 0, 2]
    assert [ledger.peek(TEST, candidate(value)) for value in (1, 4)] == [1, 3]
    other = Case("test_fit.py::test_other", "test_fit.py::test_other")
    assert ledger.peek(other.id, candidate(1, other)) == 0


@pytest.mark.parametrize(
    ("path", "old", "new", "refills"),
    [
        ("model.py", "class Model", "# A model.\n        class Model", False),
        ("model.py", "Descend.", "Go down.", False),
        ("model.py", "steps * 0.5", "(steps*0.50)  # half", False),
        ("model.py", "steps, rate", "steps: int, rate", False),
        ("model.py", "return 1", "return 7", False),
        ("model.py", "return 2", "return 7", False),
        ("model.py", "return 2", "return (", False),
        ("test_fit.py", "Model().predict()", "True", False),
        ("test_fit.py", '["a"]', '["a", "b"]', False),
        ("test_fit.py", "4000", "300", False),
        ("test_fit.py", "4000", "4000, rate=0.3", False),
        ("test_fit.py", "900", "50", False),
        ("test_fit.py", '900")', '900")[:100]', False),
        ("test_fit.py", "(kind):", "(kind):\n            X, y = X[:9], y[:9]", False),
        ("test_fit.py", "(kind):", "(kind):\n            X, y = y[:9], X[:9]", True),
        ("model.py", "steps * 0.5", "steps * 0.6", True),
        ("model.py", "rate=0.1", "rate=0.2", True),
        ("model.py", "def fit", "def train", True),
        ("test_fit.py", "< 3", "> 3", True),
        ("test_fit.py", "steps=4000", "steps=4000, exact=True", True),
    ],
)
def test_what_refills(call, path, old, new, refills):
    call()[0].spend(TEST, candidate(1), EXECUTED)
    assert old in FILES[path]
    ledger, *_ = call({**FILES, path: FILES[path].replace(old, new)})
    assert (ledger.peek(TEST, candidate(1)) == 0) == refills


def test_other_files_and_the_environment_refill_nothing(call):
    call()[0].spend(TEST, candidate(1), EXECUTED)
    assert call({**FILES, "README": ""})[0].peek(TEST, candidate(1)) == 1
    assert call(context="new numpy")[0].peek(TEST, candidate(1)) == 1
    assert call({"test_fit.py": FILES["test_fit.py"]})[0].peek(TEST, candidate(1)) == 0


def test_undoing_a_change_brings_its_attempts_back(call):
    call()[0].spend(TEST, candidate(1), EXECUTED)
    changed = {**FILES, "model.py": FILES["model.py"].replace("0.5", "0.6")}
    assert call(changed)[0].spend(TEST, candidate(1), EXECUTED) == 0
    assert call()[0].peek(TEST, candidate(2)) == 1


def test_a_case_keeps_its_attempts_when_a_patch_changes_its_id(call):
    ledger, *_ = call()
    before, after = Case(f"{TEST}[4000]", TEST, 0), Case(f"{TEST}[300]", TEST, 0)
    sibling = Case(f"{TEST}[9000]", TEST, 1)
    ledger.spend(before.id, candidate(1, before), EXECUTED)
    assert ledger.peek(after.id, candidate(2, after)) == 1
    assert ledger.peek(sibling.id, candidate(2, sibling)) == 0


def test_calls_at_once_get_different_numbers(call):
    ledgers = [call()[0] for _ in range(8)]

    def spend(value):
        return ledgers[value].spend(TEST, candidate(value), EXECUTED)

    with ThreadPoolExecutor(8) as threads:
        assert sorted(threads.map(spend, range(8))) == list(range(8))


def test_no_fork_keeps_failures_and_attempts_but_reuses_no_forked_run(call):
    ledger, store, identity = call()
    subject, passed = identity.subject(candidate(1)), Outcome("passed", 1.0)
    ledger.spend(TEST, candidate(0), EXECUTED)
    store.record(subject, 1, "probed", passed, False)
    store.record(subject, 0, "committed", passed, False)
    store.record(subject, 7, "probed", Outcome("failed", 1.0), True)

    ledger, store, unforked = call(fork=False)
    assert store.outcome(subject, 1, "probed") is None
    assert store.outcome(subject, 0, "committed") == passed
    assert unforked.key("search") != identity.key("search")
    assert ledger.failing_seeds(candidate(1)) == [7]
    assert ledger.peek(TEST, candidate(1)) == 1


def test_a_new_observation_version_loses_no_failure_or_attempt(call, monkeypatch):
    ledger, store, identity = call()
    runs, note = StoredRuns(store, identity), identity.key("search")
    passing, failing = candidate(1), replace(candidate(1), seed=7)
    runs.record(passing, Warmth.FRESH, Outcome("passed", 1.0))
    runs.record(failing, Warmth.FRESH, Outcome("failed", 1.0))
    assert [ledger.spend(TEST, candidate(v), EXECUTED) for v in (0, 1)] == [0, 1]
    assert runs.find(passing, Warmth.FRESH).passed

    monkeypatch.setattr("flakyfix.store.identity.OBSERVATION_VERSION", -1)
    assert runs.find(passing, Warmth.FRESH) is None
    assert identity.key("search") != note
    runs.record(failing, Warmth.FRESH, Outcome("passed", 1.0))
    assert ledger.failing_seeds(candidate(1)) == [7]
    assert [ledger.peek(TEST, candidate(value)) for value in (0, 1, 2)] == [0, 1, 2]
    assert ledger.old_failures(TEST, candidate(1)) == OldFailures()


def test_no_fork_reuses_a_committed_run(call):
    trial, passed = replace(candidate(1), mode="committed"), Outcome("passed", 1.0)
    StoredRuns(*call()[1:]).record(trial, Warmth.FRESH, passed)
    assert StoredRuns(*call(fork=False)[1:]).find(trial, Warmth.FRESH) == passed
