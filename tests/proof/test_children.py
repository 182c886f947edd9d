"""What a cut does in a test's child processes counts as it would in the test."""

import pytest
from harness import bench

from flakyfix.proof.prove import IN_ONE_RUN, first_failure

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
    assert lost.finding.remark.facts["assertion"].endswith("assert step < steps")
