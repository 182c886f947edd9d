"""What a cut does in a test's child processes counts as it would in the test."""

import pytest
from harness import bench

from flakyfix.proof.guards import sensitivity
from flakyfix.proof.prove import IN_ONE_RUN, apply, first_failure

TEST = """
    import multiprocessing
    import warnings

    def work(steps):
        for step in range(steps):
            if step == 300:
                assert step < steps
        if steps < 1000:
            warnings.warn("It did not converge.")

    def test_it():
        with multiprocessing.get_context("{method}").Pool(1) as pool:
            steps = 4000
            pool.apply(work, (steps,))
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_lost_assertion_or_a_new_warning_in_a_child_is_a_witness(project, method):
    with bench(project.commit({"test_it.py": TEST.format(method=method)})) as opened:
        changes = (opened.change("test_it", steps=n) for n in (2000, 400, 200))
        sound, warning, lost = (first_failure(each, IN_ONE_RUN) for each in changes)
    assert sound is None
    assert warning.finding.reason == "new-warning"
    assert lost.finding.reason == "assertion-lost"
    assert lost.finding.remark.facts["assertion"].endswith("step < steps")


MEAN = """
    def mean(samples):
        return sum(0.5 for _ in range(samples)) / samples
"""
BOUND_IN_CHILD = """
    import multiprocessing
    import numerics

    def work(samples):
        assert abs(numerics.mean(samples) - 0.5) < {tolerance}

    def test_it():
        samples = 4000
        child = multiprocessing.get_context("fork").Process(target=work, args=[samples])
        child.start()
        child.join()
        assert child.exitcode == 0
"""


@pytest.mark.parametrize(
    "tolerance, reason", [("0.01", None), ("40 / samples", "looser-tolerance")]
)
def test_a_bias_shows_whether_a_bound_in_a_child_gets_looser(
    project, tolerance, reason
):
    test = BOUND_IN_CHILD.format(tolerance=tolerance)
    with bench(project.commit({"numerics.py": MEAN, "test_it.py": test})) as opened:
        (result,) = apply(sensitivity.UNREAD, opened.change("test_it", samples=400))
    assert result.finding.reason == reason
