"""A tolerance inside a library's assertion, which only a bias can measure."""

import pytest
from harness import bench

from flakyfix.core.margins import asks_for_misfit
from flakyfix.core.trials import Check
from flakyfix.proof.guards import other_seeds, sensitivity
from flakyfix.proof.prove import apply, first_failure

LIBRARY = """
    import random

    def estimate(samples):
        return 1.0 + random.gauss(0, 1) / samples**0.5

    def assert_within(value, limit):
        assert abs(value) < limit
"""
TEST = """
    import numerics

    def test_it():
        samples = 10000
        numerics.assert_within(numerics.estimate(samples) - 1.0, {tolerance})
"""


@pytest.mark.parametrize(
    "tolerance, reason", [("0.2", None), ("6 / samples**0.5", "unread-assertion")]
)
def test_a_cut_too_mild_to_measure_is_judged_by_a_deeper_one(
    project, tolerance, reason
):
    files = {"numerics.py": LIBRARY, "test_it.py": TEST.format(tolerance=tolerance)}
    with bench(project.commit(files)) as opened:
        change = opened.change("test_it", samples=8000)
        assert first_failure(change, [other_seeds.SAMPLE]) is None
        (result,) = apply(sensitivity.UNREAD, change)
    assert result.finding.reason == reason


@pytest.mark.parametrize("bound, is_misfit", [(0.1, True), (-0.1, False)])
def test_the_lower_half_of_a_range_asks_for_no_poor_fit(bound, is_misfit):
    check = Check("error", 0.2, bound, upper=False, role="distance")
    assert asks_for_misfit([check]) == is_misfit
