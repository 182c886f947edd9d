"""Signs in the source that a number is the point of its test."""

import pytest
from harness import BRIEF, InProcess, bench
from projects import Project

from flakyfix.core.reasons import Reason
from flakyfix.proof.guards import purpose
from flakyfix.report.remarks import words

LIBRARY = """
    import time

    def settle(start, n_steps=3000):
        time.sleep(n_steps * 1e-4)
        return start * 0.9**n_steps

    def bell(s):
        return sum(2.0 ** -((place / s) ** 2) for place in range(50))

    def walk(s):
        taken = 0
        while taken < s:
            taken += 1
        return taken

    def peak(s):
        return total([1 for place in range(500) if place < 4 * s + 3])

    def ramp(s):
        return total([1 for place in range(500) if place < 4 * s])

    def total(values):
        return sum(values)

    def pad(s):
        return "-" * s
"""
TESTS = """
    import random
    import time

    from physics import bell, pad, peak, ramp, settle, walk

    def test_width():
        assert bell(s=40)

    def test_rough_length():
        assert peak(s=40)

    def test_exact_length():
        assert ramp(s=40)

    def test_length_of_a_loop():
        assert walk(s=40)

    def test_whole_number_only():
        assert pad(s=40)

    def make_case():
        return random.random()

    def test_counter_overflow():
        assert settle(1, n_steps=1000) < 1

    def test_commented():
        # Needs more than one buffer.
        assert settle(1, n_steps=1000) < 1

    def test_unround():
        assert settle(1, n_steps=1031) < 1

    def test_distinct():
        n_draws = 1000
        tokens = [random.random() for _ in range(n_draws)]
        assert len(set(tokens)) == len(tokens)

    def test_timed():
        start = time.perf_counter()
        settle(1, n_steps=1000)
        assert time.perf_counter() - start < 600

    def test_hunt():
        n_trials = 1000
        for _ in range(n_trials):
            case = make_case()
            assert settle(case, 1) <= case

    def test_hunt_in_one_line():
        n_trials = 1000
        assert all(abs(random.gauss(0, 1)) < 99 for _ in range(n_trials))

    def test_large_rate():
        # The error falls by at least a tenth.
        assert settle(1, n_steps=1024) < 1  # enough to converge

    def test_training():
        n_steps, value = 1000, random.random()
        for _ in range(n_steps):
            value = abs(value * 0.5)
            assert value < 1

    def test_listed_values():
        for n_steps in [1000]:
            assert settle(random.random(), n_steps=n_steps) < 1

    def test_overflow_answered():
        assert settle(1, n_steps=1031) < 1  # flakyfix: tune 10..1031
"""


@pytest.fixture(scope="module")
def physics(tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("purpose") / "project")
    with bench(project.commit({"physics.py": LIBRARY, "test_it.py": TESTS})) as opened:
        yield opened


@pytest.mark.parametrize(
    ("test", "name", "question"),
    [
        ("test_counter_overflow", "n_steps", "speaks of 'overflow'"),
        ("test_commented", "n_steps", "speaks of 'more than'"),
        ("test_unround", "n_steps", "1031 is not a round number"),
        ("test_distinct", "n_draws", "counts distinct values"),
        ("test_timed", "n_steps", "with perf_counter"),
        ("test_hunt", "n_trials", "checks a fresh input"),
        ("test_hunt_in_one_line", "n_trials", "checks a fresh input"),
    ],
)
def test_a_sign_leaves_one_question(physics, test, name, question):
    ((_, finding),) = purpose.check(physics.change(test, **{name: 100}))
    assert finding.reason is Reason.NEEDS_ANSWER
    assert question in words(finding.remark)


@pytest.mark.parametrize(
    "test",
    [
        "test_large_rate",
        "test_training",
        "test_listed_values",
        "test_overflow_answered",
    ],
)
def test_look_alikes_and_answered_numbers_pass(physics, test):
    ((_, finding),) = purpose.check(physics.change(test, n_steps=100))
    assert finding.reason is None


@pytest.mark.parametrize(
    ("test", "is_asked"),
    [
        ("test_width", True),
        ("test_rough_length", True),
        ("test_exact_length", False),
        ("test_length_of_a_loop", False),
        ("test_whole_number_only", False),
    ],
)
def test_a_number_that_counts_nothing_leaves_a_question(physics, test, is_asked):
    ((_, finding),) = purpose.check(physics.change(test, s=4))
    assert ("passes with s=4.5" in words(finding.remark)) == is_asked


def test_a_question_about_one_number_leaves_the_other_confirmed(tmp_path):
    source = """
        from physics import settle

        def test_both():
            assert abs(settle(1, n_steps=3001)) < 1e-6
            assert abs(settle(2, n_steps=4000)) < 1e-6
    """
    project = InProcess.create(tmp_path / "project")
    project.commit({"physics.py": LIBRARY, "test_it.py": source})
    (result,) = project.json("tune", "test_it.py", *BRIEF)["tests"]
    assert result["verdict"] == "faster"
    assert [change["old"] for change in result["changes"]] == [4000]
    assert any("3001 is not a round number" in note for note in result["notes"])


def test_one_test_keeps_the_default_in_use(tmp_path):
    calls = (
        f"def test_{at}():\n    assert abs(settle({at})) < 1e-6\n" for at in (1, 2)
    )
    source = "\n\n".join(["from physics import settle\n", *calls])
    project = InProcess.create(tmp_path / "project")
    project.commit({"physics.py": LIBRARY, "test_it.py": source})
    results = project.json("tune", "test_it.py", *BRIEF)["tests"]
    assert {(r["verdict"], r["reason"]) for r in results} == {
        ("faster", None),
        ("unconfirmed", "needs-answer"),
    }
