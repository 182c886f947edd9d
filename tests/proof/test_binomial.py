import pytest

from flakyfix.core import binomial
from flakyfix.core.trials import Outcome
from flakyfix.proof.bound import distinct_runs


def test_all_attempts_together_stay_within_5_percent():
    runs = [binomial.runs_needed(0.01, attempt) for attempt in range(40)]
    assert runs[:3] == [321, 528, 597]
    assert sum(0.99**count for count in runs) <= 0.05


def test_bounds_are_exact():
    assert binomial.upper_bound(0, 299) < 0.01 < binomial.upper_bound(0, 298)
    assert binomial.upper_bound(3, 100) == pytest.approx(0.0757, abs=1e-4)
    assert binomial.interval(3, 100) == pytest.approx((0.00623, 0.08518), abs=1e-5)


@pytest.mark.parametrize(
    ("fingerprints", "seen", "counted"),
    [
        ([1, 1, 1], {"drawn": True}, 3),
        ([1, 1, 1], {"hidden": ("child-process",)}, 1),
        ([1, 2, 1], {"hidden": ("child-process",)}, 2),
        ([1, 1, 1], {"drawn": True, "hidden": ("compiled-code",)}, 1),
        ([1, 2, 1], {"drawn": True, "hidden": ("compiled-code",)}, 3),
        ([1, 1, 1], {"drawn": True, "hidden": ("device",)}, 3),
    ],
)
def test_a_run_counts_only_if_it_differs(fingerprints, seen, counted):
    runs = [Outcome("passed", 1, fingerprint=each, **seen) for each in fingerprints]
    assert distinct_runs(runs) == counted
